"""A script with its references turned into variables, and what it demands of their values."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from archond.errors import Invalid
from archond.model.base import Record
from archond.workflow.language.quoting.syntax import Edit, edited
from archond.workflow.language.references import VALUE_VARIABLES, Reference, find_in_code

if TYPE_CHECKING:
    from archond.workflow.language.bash.places import Demand
    from archond.workflow.language.bash.syntax import Command, LiteralHeredoc, MarkFindings, Slot

_VALUE_VARIABLE = re.compile(rf"INPUTS_\w*|{'|'.join(VALUE_VARIABLES)}", re.ASCII)


class Expansion(Record, frozen=True):
    reference: Reference
    variable: str


class Template(Record, frozen=True, dict=True):
    code: str
    expansions: tuple[Expansion, ...] = ()
    demands: "tuple[Demand, ...]" = ()
    """On those variables, and on the values in the environment. The strictest come first."""

    @cached_property
    def references(self) -> dict[str, Reference]:
        """By the variable that stands for each."""
        return {each.variable: each.reference for each in self.expansions}

    def name_of(self, variable: str) -> str:
        """A value as the script's author knows it."""
        if variable in self.references:
            return self.references[variable].written
        return f"${variable}" if variable.isidentifier() else "every value"

    def limits(self) -> "list[Demand]":
        """The strictest demand on each value."""
        strictest = {each.variable: each for each in reversed(self.demands)}
        return sorted(strictest.values(), key=lambda each: (each.line, each.variable))


@lru_cache(maxsize=4096)
def parse(code: str, inputs_only: bool, /) -> Template:
    """The same whatever the values are. A script without any loads none of the machinery."""
    references = [each for each in find_in_code(code) if each.kind == "input" or not inputs_only]
    values = set(_VALUE_VARIABLE.findall(code))
    if not (references or values):
        return Template(code)
    if "\0" in code:
        raise Invalid("the script holds a NUL byte, which bash can't", hint="remove it")
    from archond.workflow.language.bash.commands import read
    from archond.workflow.language.bash.syntax import MarkFindings, Slot, Unreadable, mark

    marked = edited(code, [(each.start, each.end, mark(at)) for at, each in enumerate(references)])
    findings, variables = MarkFindings(), _variables_for(references)
    try:
        body: list[Command] | int = read(marked, findings)
    except Unreadable as unreadable:
        body, rest = unreadable.line, range(max(findings.slots, default=-1) + 1, len(references))
        findings.slots |= {index: Slot(index, "bare") for index in rest}
    live = [index for index, slot in sorted(findings.slots.items()) if slot.after != "\\"]
    used = tuple(Expansion(references[index], variables[index]) for index in live)
    values |= {each.variable for each in used if each.reference.kind != "variable"}
    demands = _demands(body, references, variables, values) if values else ()
    return Template(_rewritten(marked, references, variables, findings), used, demands)


def _variables_for(references: list[Reference]) -> list[str]:
    """A run's variable stays itself, so that the script's own assignment to it holds."""
    known: dict[str, str] = {}
    return [
        each.name
        if each.kind == "variable"
        else known.setdefault(each.written, f"ARCHON_VALUE_{len(known)}")
        for each in references
    ]


def _demands(
    body: "list[Command] | int", references: list[Reference], variables: list[str], values: set[str]
) -> "tuple[Demand, ...]":
    """`body` is a line's number, if the script can't be read from there on."""
    from archond.workflow.language.bash import places
    from archond.workflow.language.bash.flow import variable
    from archond.workflow.language.bash.following import follow_script
    from archond.workflow.language.bash.texts import Expanded, Hole

    def fill(slot: "Slot", line: int) -> Expanded:
        if slot.after == "\\":
            return Expanded([references[slot.index].written], line)
        return Expanded([slot.after, Hole(variable(variables[slot.index]))], line)

    names = sorted(values)
    found = None
    if not isinstance(body, int):
        with suppress(RecursionError):  # Code within code, each as deeply nested as it may be.
            found = follow_script(body, fill, names)
    if found is None:
        line = body if isinstance(body, int) else 1
        names += [places.EVERY_VALUE] if "INPUTS_" in values else []
        return tuple(places.Demand(name, line, places.UNREADABLE) for name in names)
    order = list(places.Plainness)
    wanted = (
        each for each in found if each.variable in values or each.variable == places.EVERY_VALUE
    )
    return tuple(sorted(wanted, key=lambda each: (order.index(each.place.plainness), each.line)))


def _rewritten(
    marked: str, references: list[Reference], variables: list[str], findings: "MarkFindings"
) -> str:
    def expansion(found: re.Match[str]) -> str:
        dollar, index = found[1], int(found[2])
        name, slot = variables[index], findings.slots.get(index)
        if slot is None or slot.after == "\\":
            return dollar + references[index].written
        dollar = "\\$" if slot.after == "$" else dollar
        match slot.quoting:
            case "single" | "ansi":
                opening = "'" if slot.quoting == "single" else "$'"
                return f'{dollar}\'"${name}"{opening}'
            case "document" | "arithmetic":
                return f"{dollar}${{{name}}}"
        # This form is one unsplit word both inside and outside of double quotes.
        return f'{dollar}${{{name}+"${name}"}}'

    edits = (edit for each in findings.heredocs.values() for edit in _unquoted(marked, each))
    return re.sub(r"(\$?)\0(\d+)\0", expansion, edited(marked, edits))


def _unquoted(marked: str, heredoc: "LiteralHeredoc") -> Iterator[Edit]:
    """Make a literal heredoc expand our variables, and still nothing else."""
    delimiter = f"ARCHON_END_{heredoc.body.start}"
    yield heredoc.delimiter.start, heredoc.delimiter.stop, delimiter
    if heredoc.terminator:
        yield heredoc.terminator.start, heredoc.terminator.stop, delimiter
    for at in heredoc.body:
        if marked[at] in "\\$`":
            yield at, at + 1, "\\" + marked[at]
