"""The commands and expansions that give plain text, whatever text they are given."""

import re

from archond.workflow.language.bash.calls import ShellCall
from archond.workflow.language.bash.flow import Flow, Holder, as_option, slug
from archond.workflow.language.bash.texts import Expanded

_ONE = r" [^-\s\1][^\s\1]*"
_FLAGS = r"(?: -[EFivwx]+)*"
_PRINTS_NUMBERS = re.compile(
    rf"wc(?: -[lwcm]+)*"
    rf"|grep{_FLAGS} -[EFivwx]*c[EFivwx]*{_FLAGS}(?: --)?{_ONE}(?:{_ONE})?"
    r"|grep (?:-o[EP]?|-[EP]o|-o -[EP]|-[EP] -o) \^?(?:(?:\[0-9\]|\\d)[+*]?)+\$?"
    r"|tr -(?:dc|cd) (?:0-9|\[:digit:\])"
    rf"|date(?: -u)?(?: -d{_ONE})?(?: -u)? \+%s"
    rf"|stat -[cf] ?%[sXYZmz](?: --)?{_ONE}"
    rf"|jq(?: -r)? (?:[^\s\0\1#]*\|_?)?(?:length|tonumber)(?:{_ONE})?"
    rf"|git rev-list --count{_ONE}"
)
_SLUG_CHARACTERS = r"(?:a-z|A-Z|0-9|\[:(?:alnum|alpha|digit|lower|upper):\]|[_.])++-?"
_PRINTS_SLUG = re.compile(
    rf"tr (?:-(?:dc|cd) {_SLUG_CHARACTERS}|-(?:c|cs|sc) {_SLUG_CHARACTERS} [-_])"
)
_LEAVES_DIGITS = re.compile(r"/\[[!^](?:0-9|\[:digit:\])\]/?")
_LEAVES_SLUG = re.compile(rf"/\[[!^]{_SLUG_CHARACTERS}\](?:/[-_]?)?")
_MATCHES_DIGITS = re.compile(r"(?:\[0-9\]|\[\[:digit:\]\]|[\w^$()+*?|/ .-])*+")

_CURL_WITH_VALUE = re.compile(
    r"-[dFHmouwX]|--(?:data(?:-binary|-raw|-urlencode)?|form|header|json|max-time|output|request"
    r"|retry|user|write-out)"
)
_CURL_FLAGS = re.compile(r"-[fIkLsS]+|--(?:fail|head|insecure|location|show-error|silent)")
_CURL_STATUS = re.compile(r"%\{(?:http|response)_code\}(?:\\n)?")
_PLAIN_FILE = re.compile(r"/dev/null|(?!/dev/|/proc/)[\w./][\w./-]*")


def printed_by(call: ShellCall, taken: Holder) -> list[Holder]:
    """What a program's output is made of. `taken` is all that it was given."""
    flow, outline = call.shell.flow, _outline(call)
    if _PRINTS_NUMBERS.fullmatch(outline):
        return []
    if _PRINTS_SLUG.fullmatch(outline):
        return [flow.through([taken], slug())]
    if call.name == "curl" and (url := _url_if_only_status(call.arguments)):
        return [flow.through(url.holders if url.may_start_with("-") else [], as_option())]
    return [taken]


def replaced(flow: Flow, held: list[Holder], operand: str) -> list[Holder] | None:
    """What `${name/OPERAND}` is made of, if that takes out all but plain characters."""
    if _LEAVES_DIGITS.fullmatch(operand):
        return []
    return [flow.through(held, slug())] if _LEAVES_SLUG.fullmatch(operand) else None


def matches_only_digits(pattern: str, unquoted: str) -> bool:
    """Whether `=~` matches nothing but digits and the pattern's own plain characters."""
    return bool(_MATCHES_DIGITS.fullmatch(pattern)) and "." not in unquoted


def _outline(call: ShellCall) -> str:
    """The command in one line. A word's spaces are `_`, and one that may split ends in \\1."""
    words = (re.sub(r"\s", "_", word.shape) + "\1" * word.splits for word in call.arguments)
    return " ".join((call.name, *words))


def _url_if_only_status(arguments: list[Expanded]) -> Expanded | None:
    """The one address of a `curl` that prints only its status. A second's body would be printed."""
    urls, values, words = [], [], iter(arguments)
    if any(word.splits for word in arguments):
        return None
    for word in words:
        option = re.sub(r"^-[fLsS]+(?=[ow]$)", "-", word.shape)
        if _CURL_WITH_VALUE.fullmatch(option):
            values.append((option, next(words, word).shape))
        elif not _CURL_FLAGS.fullmatch(option):
            urls.append(word)
    outputs = [value for option, value in values if option in ("-o", "--output")]
    formats = [value for option, value in values if option in ("-w", "--write-out")]
    match urls, outputs, formats:
        case [url], [output], [form] if not url.prefix.startswith("-"):
            return url if _PLAIN_FILE.fullmatch(output) and _CURL_STATUS.fullmatch(form) else None
    return None
