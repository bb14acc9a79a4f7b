"""The interpreters of other languages: how each is given its code, and what may stand in that."""

import re
from typing import Literal

from archond.model.base import Record
from archond.workflow.language.bash import places
from archond.workflow.language.bash.calls import ShellCall
from archond.workflow.language.bash.places import Plainness
from archond.workflow.language.bash.texts import Expanded


class Language(Record, frozen=True):
    code: str
    """The options that give code."""
    file: str = ""
    """Those that name a file or module of code."""
    settings: str = ""
    """The others that take a value."""
    operands: Literal["script", "code", "database", "data"] = "script"
    """What its first operand is. Code may follow a `database`."""
    reads_options_on: bool = True
    """Whether an argument after the code can still be an option."""
    options_anywhere: bool = False


_PYTHON = Language("-c", "-m", "-W -X", reads_options_on=False)
_NODE = Language("-e -p --eval --print", settings="-r --require --import")
_AWK = Language("-e --source", "-f --file", "-F -v", "code", reads_options_on=False)
_SED = Language("-e --expression", "-f --file", "-l", "code", options_anywhere=True)
_MYSQL = Language("-e --execute", "", "-h -u -P -D", "data", options_anywhere=True)

LANGUAGES = {
    **dict.fromkeys(("python", "pypy"), _PYTHON),
    **dict.fromkeys(("node", "nodejs", "bun"), _NODE),
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), _AWK),
    **dict.fromkeys(("sed", "gsed"), _SED),
    **dict.fromkeys(("mysql", "mariadb"), _MYSQL),
    "perl": Language("-e -E", settings="-I -M -m"),
    "ruby": Language("-e", settings="-I -r -C"),
    "php": Language("-r", "-f", "-d -c"),
    "lua": Language("-e", settings="-l"),
    "Rscript": Language("-e"),
    "osascript": Language("-e", settings="-l -s"),
    "psql": Language("-c --command", "-f --file", "-d -h -p -U -v", "data", options_anywhere=True),
    "sqlite": Language("", operands="database"),
}

_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|#.*|['"].*""")
_FIELD = r"(?:(?!(?P=mark))[^\\\n]|\\.)*+(?P=mark)"
_SED_TEXT = re.compile(
    rf"s(?P<mark>[/|#]){_FIELD}{_FIELD}(?P<flags>\w*)|/(?:[^/\\\n]|\\.)*+/|[aic](?:\\\n?| ).*"
    r"|(?P<command>[ewrWR]).*"
)


def check_code(call: ShellCall, code: Expanded) -> None:
    """Plain words can't leave a string. Anywhere else in code, only a number is harmless."""
    call.stays_one_word(code)
    is_sed = LANGUAGES.get(call.name) is _SED
    allowed: dict[int, Plainness] = {}
    for found in (_SED_TEXT if is_sed else _STRING).finditer(code.shape):
        if plainness := _in_sed(found) if is_sed else _in_string(found[0]):
            holes = re.compile("\0").finditer(code.shape, *found.span())
            allowed |= {hole.start(): plainness for hole in holes}
    line, counted = code.line, 0
    for at, hole in zip(re.finditer("\0", code.shape), code.holes, strict=True):
        line, counted = line + code.shape.count("\n", counted, at.start()), at.start()
        place = places.code_of(call.name, allowed.get(at.start(), Plainness.NUMBER))
        call.shell.flow.require([hole.holder], line, place)


def _in_string(text: str) -> Plainness | None:
    return Plainness.WORDS if text[0] != "#" and text[1:].endswith(text[0]) else None


def _in_sed(found: re.Match[str]) -> Plainness | None:
    if found["command"] or "e" in (found["flags"] or ""):
        return None
    return Plainness.PHRASE if "/" in (found["mark"], found[0][0]) else Plainness.WORDS
