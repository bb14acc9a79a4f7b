"""What each of bash's expansions does with the text that goes into it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from archond.workflow.language.bash import places
from archond.workflow.language.bash.calls import Parameters, Streams
from archond.workflow.language.bash.filters import replaced
from archond.workflow.language.bash.flow import ALL_VARIABLES, Flow, Holder
from archond.workflow.language.bash.syntax import (
    Arithmetic,
    Characters,
    Command,
    Parameter,
    Part,
    Simple,
    Slot,
    Substitution,
    Word,
)
from archond.workflow.language.bash.texts import Expanded, Hole
from archond.workflow.language.bash.variables import Variables, first_word

Filling = Callable[[Slot, int], Expanded]
"""What a slot stands for, given its line."""

_MAX_SHIFTS = 9
_MULTIPLIES = re.compile(r"[*?]|\{[^{]*?(?:,|\.\.)")
"""A wildcard or a brace expansion, in the parts of a word that are outside of quotes."""


class Expander(ABC):
    def __init__(
        self, flow: Flow, variables: Variables, parameters: Parameters, fill: Filling
    ) -> None:
        self.flow, self.variables, self.parameters, self.fill = flow, variables, parameters, fill
        self.in_loop = False
        """Whether what comes later in the text may run before this."""

    @abstractmethod
    def follow(self, body: list[Command], streams: Streams) -> None: ...

    def expand(self, word: Word, streams: Streams) -> Expanded:
        parts = [self._part(part, word.line, streams) for part in word.parts]
        splits = any(part.splits for part in parts) or bool(_MULTIPLIES.search(unquoted_part(word)))
        text = Expanded([piece for part in parts for piece in part.pieces], word.line, splits)
        if lists := [part for part in parts if part.first]:
            text.first = lists[0].first if len(parts) == 1 else self.flow.joined(text.holders)
        text.outlet = parts[0].outlet if parts else None
        text.if_present = parts[0].if_present if len(parts) == 1 else None
        self.flow.carry(text.holders, streams.stderr)  # In an error, or a trace.
        return text

    def evaluate(self, expression: Word, streams: Streams) -> None:
        self.variables.evaluate(self.expand(expression, streams))

    def shift(self, count: int | None) -> None:
        parameters = self.parameters
        if count is None or self.in_loop or parameters.shifts + count > _MAX_SHIFTS:
            self.flow.carry([parameters.all], ("shifted", parameters.owner))
            parameters.is_shifted_freely = True
        else:
            parameters.shifts += count

    def _part(self, part: Part, line: int, streams: Streams) -> Expanded:
        match part:
            case Characters():
                return Expanded([part.text], line)
            case Slot():
                return self.fill(part, line)
            case Arithmetic():
                self.evaluate(part.expression, streams)
                return Expanded(["0"], line)
            case Substitution():
                return self._substitution(part, line, streams)
            case Parameter():
                return self._parameter(part, line, streams)

    def _substitution(self, part: Substitution, line: int, streams: Streams) -> Expanded:
        pipe = object()
        if part.opener == ">(":
            self.follow(part.body, Streams(pipe, streams.stdout, streams.stderr))
            return Expanded([Hole(object())], line, outlet=pipe)
        self.follow(part.body, Streams(streams.stdin, pipe, streams.stderr))
        is_escaped = part.opener == "$(" and part.is_quoted and _only_escapes(part.body)
        return Expanded([Hole(pipe, is_escaped)], line, splits=not part.is_quoted)

    def _parameter(self, part: Parameter, line: int, streams: Streams) -> Expanded:
        name, variables = part.name, self.variables
        subscript = part.subscript and self.expand(part.subscript, streams)
        every = subscript.literal if subscript else name
        if subscript and every not in ("@", "*"):
            variables.index(name, subscript)
        operand = self.expand(part.operand or Word([], line), streams)
        held = self._held_by(name)
        if part.prefix == "!" and subscript and every in ("@", "*") and not part.operator:
            held = [variables.keys_of(name)]
        if every == "*":
            held.append(variables.read("IFS"))
        if part.prefix == "!" and not (subscript and every in ("@", "*")):
            if part.operator in ("@", "*"):
                return Expanded([Hole(object())], line, splits=True)  # The names of variables.
            self.flow.require(held, line, places.LOOKED_UP_NAME)
            held = [ALL_VARIABLES]
        held = self._operate(part, held, operand)
        if part.prefix == "#":
            return Expanded(["0"], line)
        hole = Hole(held[0] if len(held) == 1 else self.flow.joined(held))
        if part.operator == "@Q" and part.is_quoted:
            hole = Hole(hole.holder, is_escaped=True)
        text = Expanded([hole], line, splits=not part.is_quoted)
        if part.operator in ("+", ":+") and part.operand and not part.is_quoted:
            text.if_present = None if re.search(r"\s", unquoted_part(part.operand)) else operand
        if every == "@" or operand.first or (every == "*" and not part.is_quoted):
            text.splits, text.first = True, hole.holder
            if part.is_quoted and not (part.operator or part.prefix):
                text.first = first_word(name) if subscript else self.flow.joined(self._held_by("1"))
        return text

    def _operate(self, part: Parameter, held: list[Holder], operand: Expanded) -> list[Holder]:
        """What the result of `${name OPERATOR operand}` is made of."""
        match part.operator:
            case ":":
                self.variables.evaluate(operand)
            case "+" | ":+":
                return operand.contents
            case "=" | ":=" if part.prefix:
                self.flow.require(operand.holders, operand.line, places.ASSIGNED_NAME)
            case "=" | ":=":
                self.variables.assign(part.name, operand.contents, operand.line)
            case "/" if (plain := replaced(self.flow, held, _pattern(part))) is not None:
                return plain
            case "-" | ":-" | "/":
                return held + operand.contents
            case "@P":
                self.flow.require(held, operand.line, places.PROMPT)
        return held + operand.holders if part.operator.endswith("=") else held

    def _held_by(self, name: str) -> list[Holder]:
        parameters = self.parameters
        if name in ("@", "*"):
            return [parameters.all]
        if not name.isdigit() or name == "0":
            return [self.variables.read(name)]
        first = int(name[:9])
        held = [
            parameters.unplaced,
            *map(parameters.at, range(first, first + parameters.shifts + 1)),
        ]
        if self.in_loop or parameters.is_shifted_freely:
            held.append(("shifted", parameters.owner))
        return held


def unquoted_part(word: Word) -> str:
    """Its characters outside of quotes."""
    return "".join(p.text for p in word.parts if isinstance(p, Characters) and not p.is_quoted)


def _pattern(part: Parameter) -> str:
    """Its operand, if that is written out and none of it is in quotes of its own."""
    operand = part.operand
    return bare if operand and (bare := unquoted_part(operand)) == operand.literal else ""


def _only_escapes(body: list[Command]) -> bool:
    """Whether it is `printf %q WORD`."""
    match body:
        case [Simple([], [Word(literal="printf"), Word(literal="%q" | "%q "), *_], [])]:
            return True
    return False
