"""Where a bash script's heredocs are.

tree-sitter misreads many bodies: it ends one at any line that only starts with the delimiter, and
misses substitutions after an indent. All that follows a misread body is misread too. So heredocs
are found here, in one pass, and blanked before the rest of the script is parsed.

`<<` starts a heredoc only where commands are read: not in quotes, a comment, `${ }` or arithmetic.
The pass therefore keeps a stack of what is open, as bash's own reader does. Each of those has its
own set of tokens that matter, and all other text is skipped. A body starts after the next newline
between commands.
"""

import re
from typing import Literal

from archond.model.base import Record
from archond.workflow.language.quoting.syntax import Edit, edited, run_before

_Open = Literal["commands", "case", "backticks", "quotes", "braces", "arithmetic", "brackets"]

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*+"|\\."""
_OPERATOR = re.compile(rf"""<<(-?)[ \t]*((?:{_QUOTED}|[^\s;&|<>()'"\\`])+)""")
_SUBSTITUTION_OR_QUOTE = re.compile(r'(\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`)|"')

_WORD_START = r"(?<![^\s;&|(`])"
_IN_QUOTES = r"""\\.|\$\$|\$\(\(|\$[({\[]|[`"]"""
_IN_WORDS = rf"""{_IN_QUOTES}|'[^']*'?|\$'(?:\\.|[^'\\])*+'?"""
_IN_COMMANDS = (
    rf"{_IN_WORDS}|\(\(|[()\n]|<<<|<<|{_WORD_START}(?:case(?=\s)|esac(?![^\s;&|)<>`]))"
    rf"|{_WORD_START}\w+\[[^\]\[\n]*\]\+?="  # An assignment's index is arithmetic.
)
_TOKENS: dict[_Open, str] = {
    "commands": rf"{_IN_COMMANDS}|(?<![^\s;&|(])#[^\n]*",
    "case": rf"{_IN_COMMANDS}|(?<![^\s;&|()])#[^\n]*",
    "backticks": rf"{_IN_COMMANDS}|{_WORD_START}#[^\n`]*",
    "quotes": _IN_QUOTES,
    "braces": rf"{_IN_WORDS}|\}}",
    "arithmetic": rf"{_IN_WORDS}|[()]",
    "brackets": rf"{_IN_WORDS}|[\[\]]",
}
_OPENED_BY: dict[str, list[_Open]] = {
    '"': ["quotes"],
    "`": ["backticks"],
    "${": ["braces"],
    "$(": ["commands"],
    "(": ["commands"],
    "$((": ["arithmetic", "arithmetic"],
    "((": ["arithmetic", "arithmetic"],
    "$[": ["brackets"],
    "[": ["brackets"],
    "case": ["case"],
}
_CLOSED_BY: dict[_Open, str] = {
    "commands": ")",
    "case": "esac",  # So the `)` after a pattern closes nothing.
    "backticks": "`",
    "quotes": '"',
    "braces": "}",
    "arithmetic": ")",
    "brackets": "]",
}
_BEFORE_A_COMMAND = (*"\n;&|(){!`", "then", "do", "else", "if", "while", "until")


class Heredoc(Record, frozen=True):
    operator: int
    """Where its `<<` is."""
    word: range
    body: range
    terminator: range
    is_literal: bool


def find_heredocs(script: str) -> list[Heredoc]:
    if "<<" not in script:
        return []
    heredocs: list[Heredoc] = []
    without_body: list[re.Match[str]] = []
    stack: list[_Open] = ["commands"]
    position = 0
    while found := re.compile(_TOKENS[stack[-1]], re.DOTALL).search(script, position):
        token, position = found[0], found.end()
        if token in ("case", "esac") and not _starts_command(script, found.start()):
            continue
        if token == _CLOSED_BY[stack[-1]] and len(stack) > 1:
            stack.pop()
        elif token == "(" and stack[-1] == "arithmetic":
            stack.append("arithmetic")
        elif token == "<<" and (operator := _OPERATOR.match(script, found.start())):
            without_body.append(operator)
            position = operator.end()
        elif token == "\n":
            for at, operator in enumerate(without_body):
                heredocs.append(_measure(script, operator, min(position + bool(at), len(script))))
                position = heredocs[-1].terminator.stop
            without_body.clear()
        else:
            stack += _OPENED_BY.get(token, [])
    return heredocs + [_measure(script, operator, len(script)) for operator in without_body]


def without_heredocs(script: str, heredocs: list[Heredoc]) -> str:
    """The script at the same offsets, with each heredoc turned into a redirect from a file."""
    edits: list[Edit] = []
    for heredoc in heredocs:
        start, end = heredoc.operator, heredoc.word.stop
        first, last = heredoc.body.start, heredoc.terminator.stop
        edits += (start, end, "<".ljust(end - start, "u")), (first, last, " " * (last - first))
    return edited(script, edits)


def as_string(script: str, heredoc: Heredoc) -> str:
    """The body in the double quotes that it acts like. The first stands for the newline before."""
    body = script[heredoc.body.start : heredoc.body.stop]
    return '"' + _SUBSTITUTION_OR_QUOTE.sub(lambda found: found[1] or "u", body) + '"'


def _starts_command(script: str, position: int) -> bool:
    end = position - run_before(script, position, " \t")
    return end == 0 or script.endswith(_BEFORE_A_COMMAND, 0, end)


def _measure(script: str, operator: re.Match[str], start: int) -> Heredoc:
    word = operator[2]
    delimiter = re.sub(
        _QUOTED, lambda part: part[0][1:-1] if part[0][0] != "\\" else part[0][1], word
    )
    indent = r"\t*" if operator[1] else ""
    last_line = re.compile(rf"^{indent}{re.escape(delimiter)}(?=\)|$)", re.MULTILINE)
    end = last_line.search(script, start)
    terminator = range(*end.span()) if end else range(len(script), len(script))
    body = range(start, terminator.start)
    return Heredoc(operator.start(), range(*operator.span(2)), body, terminator, delimiter != word)
