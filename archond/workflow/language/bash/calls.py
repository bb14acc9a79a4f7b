"""One command with its arguments, as the rules for builtins and programs see it."""

import re
from collections.abc import Callable, Iterable
from typing import Protocol

from msgspec import Struct

from archond.workflow.language.bash import places
from archond.workflow.language.bash.flow import Flow, Holder
from archond.workflow.language.bash.places import Hazard
from archond.workflow.language.bash.texts import CODE_OPTION, Expanded, contents_of, holders_of
from archond.workflow.language.bash.variables import Variables


class Streams(Struct, frozen=True):
    stdin: Holder
    stdout: Holder
    stderr: Holder
    document: Expanded | None = None
    """The heredoc or here-string that stdin is, if it is one."""


class Parameters(Struct):
    """`$1` and the rest, of the script or of one function."""

    owner: object
    shifts: int = 0
    """How far they can have been shifted up to here, outside of loops."""
    is_shifted_freely: bool = False
    """Whether a `shift` up to here had no such bound."""

    @property
    def all(self) -> Holder:
        return "parameters", self.owner

    @property
    def unplaced(self) -> Holder:
        """Those whose position is not known."""
        return "unplaced", self.owner

    def at(self, position: int) -> Holder:
        return "parameter", self.owner, position

    def give(self, flow: Flow, words: list[Expanded], *, in_order: bool = True) -> None:
        flow.carry(contents_of(words), self.all)
        for position, word in enumerate(words, 1):
            in_order = in_order and not word.splits
            flow.carry(word.contents, self.at(position) if in_order else self.unplaced)


class Shell(Protocol):
    """What a rule may ask of whoever follows the script."""

    flow: Flow
    variables: Variables
    parameters: Parameters

    def run(self, words: list[Expanded], streams: Streams) -> None:
        """Follow a command that another one starts."""

    def run_code(
        self, code: Expanded, call: "ShellCall", parameters: list[Expanded] | None = None
    ) -> None:
        """Follow shell code: in this shell, or with `parameters` in a new one."""

    def shift(self, count: int | None) -> None: ...

    def when(self, source: Holder, reaches: list[Holder], then: Callable[[], None]) -> None:
        """Call `then` later, if `source` turns out to reach any of those."""


class Options(Struct):
    given: list[tuple[str, Expanded | None]]
    operands: list[Expanded]
    are_closed: bool = False
    """Whether `--` came before the operands."""
    after_dashes: int = 0
    """How many operands follow a `--` that ends the options."""

    def has(self, names: str) -> bool:
        return any(name in names.split() for name, _ in self.given)

    def values(self, names: str) -> list[Expanded]:
        return [value for name, value in self.given if value is not None and name in names.split()]


class ShellCall(Struct):
    shell: Shell
    name: str
    arguments: list[Expanded]
    streams: Streams
    line: int

    def require(self, texts: Iterable[Expanded], place: Hazard) -> None:
        for text in texts:
            self.shell.flow.require(text.holders, text.line, place)

    def require_of_stdin(self, place: Hazard) -> None:
        self.shell.flow.require([self.streams.stdin], self.line, place)

    def prints(self, holders: Iterable[Holder]) -> None:
        self.shell.flow.carry(holders, self.streams.stdout)

    def stays_one_word(self, word: Expanded) -> None:
        """For a word whose second half would be taken as an option, or as a command."""
        if word.splits:
            self.require(
                [word], places.UNCLEAR_COMMAND if word.first else places.unquoted(self.name)
            )

    def may_be_option(self, word: Expanded, rest: Iterable[Expanded]) -> None:
        """A variable can hold an option, after which `rest` would be code."""
        if not word.prefix:
            flow, following = self.shell.flow, holders_of(rest)
            self.shell.when(
                CODE_OPTION,
                word.holders,
                lambda: flow.require(following, self.line, places.UNCLEAR_COMMAND),
            )

    def options(self, with_values: str = "", *, anywhere: bool = False) -> Options:
        """Its arguments as getopt reads them. `with_values` lists the options that take one."""
        found, takes_value, words = Options([], []), with_values.split(), iter(self.arguments)
        for word in words:
            if word.literal == "--":
                rest_of_words = list(words)
                found.are_closed, found.after_dashes = not found.operands, len(rest_of_words)
                found.operands += rest_of_words
                break
            if not word.prefix.startswith("-") or word.literal == "-":
                found.operands.append(word)
                if anywhere:
                    continue
                break
            self.stays_one_word(word)
            for name, rest in _options_in(word, takes_value):
                value = rest if rest and rest.pieces else None
                if name in takes_value and value is None and (value := next(words, None)):
                    self.stays_one_word(value)
                found.given.append((name, value))
            if word.holes and not (found.given and found.given[-1][1]):
                self.require([word], places.option_of(self.name))
        found.operands += words
        return found


def _options_in(word: Expanded, takes_value: list[str]) -> Iterable[tuple[str, Expanded | None]]:
    """Each option in one word, with the rest of the word if that is its value."""
    if long := re.match(r"(--[^=]*)(=?)", word.prefix):
        yield long[1], word.after(long.end()) if long[2] else None
        return
    for at, letter in enumerate(word.prefix[1:], 2):
        if f"-{letter}" in takes_value:
            yield f"-{letter}", word.after(at)
            return
        yield f"-{letter}", None
