"""The places where text is not left alone, and how plain it must be to do no harm in each."""

import re
from collections.abc import Collection
from enum import Enum

from archond.model.base import Record

_NUMBER = r"[-+]?[0-9]++(?:[.,][0-9]++)*+(?:[eE][-+]?[0-9]++)?+"


class Plainness(Enum):
    """From the strictest down, each with its description and the texts that have it."""

    NOTHING = "no text", ""
    NUMBER = "only a number", rf"[ \t\n]*+(?:{_NUMBER}(?:[ \t\n]++|\Z))*+"
    NAME = "only a name of letters, digits and _.+-", rf"{_NUMBER}|\w[\w.+-]*+"
    WORD = "only one word of letters, digits and _.,:/@+-", rf"{_NUMBER}|[\w./@][\w.,:/@+-]*+"
    END_OF_WORD = "only letters, digits and _.,:/@+-", r"[\w.,:/@+-]*+"
    PHRASE = "only letters, digits, spaces and _.,:@+-", r"[\w .,:@+-]*+"
    WORDS = "only letters, digits, spaces and _.,:/@+-", r"[\w .,:/@+-]*+"
    QUOTABLE = "only one line of ASCII, or text without apostrophes", r"[ -~]*+|[^']*+"
    LETTER_FIRST = "only text that starts with a letter or digit", r"(?s:[A-Za-z0-9].*)"
    OPERAND = "only text that does not start with -", r"(?s:[^-].*)"

    def allows(self, text: str) -> bool:
        return not text or re.fullmatch(self.value[1], text) is not None


class Hazard(Record, frozen=True):
    plainness: Plainness
    what: str
    fix: str


class Demand(Record, frozen=True):
    """A hazard that the value of one variable can reach."""

    variable: str
    """EVERY_VALUE, where the script can read any variable."""
    line: int
    place: Hazard

    def variables_among(self, known: Collection[str]) -> list[str]:
        if self.variable == EVERY_VALUE:
            return list(known)
        return [self.variable] if self.variable in known else []

    def problem(self, name: str) -> str:
        passes = self.place.plainness.value[0]
        return f"line {self.line}: {name} reaches {self.place.what}, where {passes} will pass"

    @property
    def hint(self) -> str:
        return f"{self.place.fix}; if it is meant to run as code, set `runs_values`"


EVERY_VALUE = "*"

ARITHMETIC = Hazard(
    Plainness.NUMBER,
    "arithmetic",
    'compare as in [ "$n" -gt 5 ], keep only digits as in $(( ${n//[^0-9]/} + 1 )), or end a '
    "filter as in jq '.n | tonumber'",
)
ARRAY_DECLARATION = Hazard(
    Plainness.NUMBER, "the declaration of an array", 'fill the array as in list=("$value")'
)
LOOKED_UP_NAME = Hazard(
    Plainness.WORD, "the name of a variable", "keep such things in an array made by declare -A"
)
ASSIGNED_NAME = Hazard(
    Plainness.NOTHING,
    "an assignment to a variable whose name is not written out",
    "write the name, or use an array made by declare -A",
)
PROMPT = Hazard(Plainness.WORDS, "a prompt expansion", "leave out @P")
DUPLICATION = Hazard(
    Plainness.WORD, "the target of >&, which bash expands twice", "write > FILE 2>&1"
)
COMMAND_NAME = Hazard(
    Plainness.NOTHING,
    "the name of a command or script",
    'choose the command with `case`, or write out how its path starts, as in "./deploy-$name"',
)
PART_OF_COMMAND_NAME = Hazard(
    Plainness.NAME, COMMAND_NAME.what, "make a slug of it, as in ${name//[^a-zA-Z0-9]/-}"
)
AFTER_EMPTY_NAME = Hazard(
    Plainness.NOTHING,
    "the name of a command, if the variable before it is empty",
    "put that variable in double quotes",
)
UNCLEAR_COMMAND = Hazard(
    Plainness.NOTHING,
    "a command that may run it, and is not written out",
    "write the command and its options in place",
)
UNREADABLE = Hazard(
    Plainness.NOTHING, "syntax that archond can't make out", "correct or simplify that line"
)


def unquoted(command: str, plainness: Plainness = Plainness.WORD) -> Hazard:
    return Hazard(plainness, f"{command} without quotes", "put it in double quotes")


def option_of(command: str, plainness: Plainness = Plainness.NUMBER) -> Hazard:
    return Hazard(plainness, f"the options of {command}", "put -- before it")


def code_of(command: str, plainness: Plainness) -> Hazard:
    if plainness is Plainness.NOTHING:
        fix = "write that code out in the script"
    elif plainness is Plainness.QUOTABLE:
        fix = _ON_STDIN
    else:
        fix = _BESIDE_CODE.get(command.rstrip("0123456789."), _AS_ARGUMENT)
    return Hazard(plainness, f"code that {command} runs", fix)


_AS_ARGUMENT = "hand it to that code as an argument, in an environment variable, or on stdin"
_ON_STDIN = """send it on stdin, as in ssh host 'cat > file' <<< "$name\""""
_BESIDE_CODE = {
    command: fix
    for commands, fix in {
        "ssh su runuser watch": "write ${name@Q}, with no quotes of its own around it",
        "sh bash dash ash zsh ksh": """pass it as in sh -c 'echo "$1"' _ "$name\"""",
        "eval trap": """let that code read the variable, as in trap 'echo "$name"' EXIT""",
        "sed gsed": 'replace in bash, as in "${text//old/"$name"}"',
        "awk gawk mawk nawk": """pass it as in awk -v name="$name" '{print name}'""",
        "psql": """pass it as in psql -v name="$name" <<< "select :'name'\"""",
        "sqlite": "write it to a file, and read that with readfile('file')",
        "mysql mariadb": "use a script whose driver takes parameters",
    }.items()
    for command in commands.split()
}
"""How each program can be given a value apart from its code."""
