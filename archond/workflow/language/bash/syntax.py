"""A bash script as a tree, with only as much detail as tells where its text can go."""

import re
from typing import Literal

from msgspec import Struct

Quoting = Literal["bare", "double", "single", "ansi", "document", "arithmetic", "inner"]
"""`ansi` is `$'...'`, `document` a heredoc's body, and `inner` the word in `"${a:-word}"`."""

MARK = re.compile(r"\0(\d+)\0")
"""Stands in a script for text that is not known yet. No script can hold a NUL of its own."""


def mark(index: int) -> str:
    return f"\0{index}\0"


class Unreadable(Exception):
    """Bash would refuse this line, or might read it otherwise than we do."""

    def __init__(self, line: int) -> None:
        self.line = line


class Characters(Struct):
    text: str
    is_quoted: bool


class Slot(Struct):
    """How a mark stands in the script."""

    index: int
    quoting: Quoting
    after: str = ""
    """A backslash that escapes it, or a `$` that starts nothing."""


class Parameter(Struct):
    """`$name`, or `${name}` with all that it can have."""

    name: str
    is_quoted: bool
    prefix: str = ""
    """`#` for a length, and `!` for an indirection or a list of keys."""
    subscript: "Word | None" = None
    operator: str = ""
    operand: "Word | None" = None


class Substitution(Struct):
    opener: Literal["$(", "<(", ">("]
    body: list["Command"]
    is_quoted: bool


class Arithmetic(Struct):
    """`$(( ))` as part of a word, and `(( ))` as a command."""

    expression: "Word"


Part = Characters | Slot | Parameter | Substitution | Arithmetic


class Word(Struct):
    parts: list[Part]
    line: int

    @property
    def literal(self) -> str | None:
        """Its text, if nothing in it is expanded."""
        texts = [part.text for part in self.parts if isinstance(part, Characters)]
        return "".join(texts) if len(texts) == len(self.parts) else None


class Element(Struct):
    subscript: Word | None
    value: Word


class Assignment(Struct):
    name: str
    subscript: Word | None
    appends: bool
    value: Word | list[Element]
    line: int


class Redirection(Struct):
    descriptor: str
    operator: str
    target: Word
    """For a heredoc, its body."""


class Simple(Struct):
    assignments: list[Assignment]
    words: list[Word | Assignment]
    """Only `declare` and its kin have assignments among these."""
    redirections: list[Redirection]
    line: int


class Block(Struct):
    """Commands that may or may not run: a group, a subshell, a loop, or `if` with its branches."""

    body: list["Command"]
    redirections: list[Redirection] = []
    is_loop: bool = False


class Pipeline(Struct):
    commands: list["Command"]


class Each(Struct):
    """The head of `for` or `select`. Without words, it goes through the parameters."""

    name: str
    words: list[Word] | None
    asks: bool
    """Whether it is `select`, which reads a reply."""
    line: int


class Patterns(Struct):
    """The word of a `case`, or the patterns of one of its branches."""

    words: list[Word]


class Conditional(Struct):
    """`[[ ]]`, with each operator as a word."""

    words: list[Word]


class Function(Struct):
    name: str
    body: "Command"


class Coprocess(Struct):
    body: "Command"


Command = (
    Simple | Block | Pipeline | Each | Patterns | Conditional | Arithmetic | Function | Coprocess
)


class LiteralHeredoc(Struct):
    """Where the parts of a heredoc are whose delimiter is in quotes, and which has marks."""

    delimiter: range
    body: range
    terminator: range


class MarkFindings(Struct):
    """What a reading learns of the marks. One in a comment has no slot."""

    slots: dict[int, Slot] = {}
    heredocs: dict[int, LiteralHeredoc] = {}
    """By where their bodies start."""
