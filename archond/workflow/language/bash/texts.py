"""A word after expansion, as far as it is known before the script runs."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby

from msgspec import Struct

from archond.workflow.language.bash.flow import Holder, expanding, naming

NAMES = re.compile(r"(?<!\w)[A-Za-z_]\w*", re.ASCII)
CODE_OPTION: Holder = ("option",)
"""The script's own text, where it has an option such as the -c of `sh` or the -v of `printf`."""

_EXPANDS = re.compile(r"[$\[`]|\(\(|\blet\b")
_PROSE = re.compile(r"\w\s++\w")
_CODE_OPTION = re.compile(r"(?<!\S)-[a-z]{0,3}[cev](?!\S)")


def command_named(name: str) -> Holder:
    """The script's own text, where it could be the name of a command."""
    return "command", name


class Hole(Struct, frozen=True):
    """Text that is not known yet."""

    holder: Holder
    is_escaped: bool = False
    """Whether `@Q` or `%q` has made it one word of shell code."""


class Expanded(Struct, dict=True):
    pieces: list[str | Hole]
    line: int
    splits: bool = False
    """Whether it may become several words, or none."""
    first: Holder | None = None
    """For a list, such as "$@": what holds its first word."""
    outlet: Holder | None = None
    """For `>(command)`: that command's input."""
    if_present: "Expanded | None" = None
    """For `${name+word}`: that word, which it is unless it is none at all."""

    def __post_init__(self) -> None:
        pieces: list[str | Hole] = []
        for is_known, run in groupby(filter(None, self.pieces), lambda p: isinstance(p, str)):
            alike = list(run)
            pieces += ["".join(map(str, alike))] if is_known else alike
        self.pieces = pieces

    @classmethod
    def joined(cls, words: list["Expanded"], line: int) -> "Expanded":
        return cls([piece for word in words for piece in (" ", *word.pieces)][1:], line)

    @cached_property
    def holes(self) -> list[Hole]:
        return [piece for piece in self.pieces if isinstance(piece, Hole)]

    @property
    def holders(self) -> list[Holder]:
        return [hole.holder for hole in self.holes]

    @property
    def prefix(self) -> str:
        """What it is known to start with."""
        return self.pieces[0] if self.pieces and isinstance(self.pieces[0], str) else ""

    @property
    def literal(self) -> str | None:
        return None if self.holes else self.prefix

    @cached_property
    def shape(self) -> str:
        """Its text, with a NUL for each hole."""
        return "".join(piece if isinstance(piece, str) else "\0" for piece in self.pieces)

    @cached_property
    def before_holes(self) -> list[str]:
        """The known text that leads up to each hole."""
        return self.shape.split("\0")

    @property
    def program(self) -> str | None:
        """The name of the program that it is a path to, if that much is known."""
        name = self.shape.rpartition("/")[2]
        return None if "\0" in name else name

    @property
    def file(self) -> Holder:
        """The file that it names. Files are told apart by how the script spells them."""
        if self.outlet:
            return self.outlet
        rest = self.pieces[1:] if self.prefix else self.pieces
        return "file", self.prefix.removeprefix("./"), *rest

    @cached_property
    def contents(self) -> list[Holder]:
        """What goes wherever this text goes: its holes, and all that its own words may mean."""
        return [*self.holders, *_meanings(self.shape)]

    def after(self, length: int) -> "Expanded":
        """Without so many characters of its prefix."""
        rest = self.pieces[1:] if self.prefix else self.pieces
        return Expanded([self.prefix[length:], *rest], self.line, self.splits, self.first)

    def may_start_with(self, start: str) -> bool:
        return self.prefix.startswith(start) or (bool(self.holes) and start.startswith(self.prefix))


def holders_of(texts: Iterable[Expanded]) -> list[Holder]:
    return [holder for text in texts for holder in text.holders]


def contents_of(texts: Iterable[Expanded]) -> list[Holder]:
    return [holder for text in texts for holder in text.contents]


def _meanings(shape: str) -> Iterator[Holder]:
    if words := shape.split(maxsplit=1):
        name = words[0].rpartition("/")[2]
        yield from map(command_named, {name, name.rstrip("0123456789.")})
    if _CODE_OPTION.search(shape):
        yield CODE_OPTION
    if _EXPANDS.search(shape):
        yield from map(expanding, NAMES.findall(shape))
    elif not _PROSE.search(shape):
        yield from map(naming, NAMES.findall(shape))
