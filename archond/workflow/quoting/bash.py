"""References in bash become variables, so bash never parses a value.

The script is rewritten once, whatever the values are. Only arithmetic evaluates what a variable
holds, so a reference there must be an integer.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from archond.model.base import Record
from archond.workflow.quoting.bash_syntax import Script, Spot
from archond.workflow.quoting.heredocs import Heredoc
from archond.workflow.quoting.syntax import Edit, edited, is_escaped, text_of
from archond.workflow.references import Reference, find_in_code

_EVENT_DATA = re.compile(r"\b(?:INPUTS_\w+|ARGUMENTS|USER_MESSAGE)\b")
_RUNS_ITS_ARGUMENT = re.compile(r"eval\s|(?:\S*/)?(?:ba|da|z)?sh\s+(?:-\S+\s+)*-\w*c\s")


class Slot(Record, frozen=True):
    reference: Reference
    variable: str
    integer: bool


class Template(Record, frozen=True):
    code: str
    slots: tuple[Slot, ...] = ()


@lru_cache(maxsize=4096)
def parse(code: str) -> Template:
    references = find_in_code(code)
    if all(_needs_no_help(code, reference) for reference in references):
        return Template(code)
    script = Script(code, references)
    edits: list[Edit] = []
    slots: list[Slot] = []
    variables: dict[str, str] = {}
    heredocs: set[Heredoc] = set()
    for reference in references:
        if (spot := script.spot(reference)) is None:
            continue
        escapes = spot.literal_heredoc is None and spot.opening_quote != "'"
        if escapes and is_escaped(code, reference.start):
            continue
        variable = variables.setdefault(reference.written, f"ARCHON_VALUE_{len(variables)}")
        slots.append(Slot(reference, variable, spot.is_arithmetic))
        edits.append(_expansion(code, reference, spot, variable))
        if spot.literal_heredoc:
            heredocs.add(spot.literal_heredoc)
    starts = {start for start, _, _ in edits}
    for heredoc in heredocs:
        edits += _unquoted(code, heredoc, starts)
    return Template(edited(code, edits), tuple(slots))


def hazards(code: str) -> Iterator[tuple[str, str]]:
    """Where the script itself hands a value to bash as code: each problem, and its fix."""
    references = find_in_code(code)
    values = [reference for reference in references if reference.kind != "variable"]
    values += [Reference("variable", m[0], (), m[0], m.start()) for m in _EVENT_DATA.finditer(code)]
    if not values:
        return
    script = Script(code, references)
    for value in values:
        if (spot := script.spot(value)) is None:
            continue
        is_variable = value.kind == "variable"
        name = f"${value.written}" if is_variable else value.written
        # An inner shell expands a variable in single quotes by itself, which is safe.
        if (runner := _runner_of(value, spot)) and not (is_variable and spot.opening_quote):
            yield f"{name} is run as code by {runner}", "pass it as an argument"
        elif is_variable and spot.is_arithmetic:
            hint = "write $INPUTS.name there, which must be an integer"
            yield f"arithmetic on {name} runs any command that its value holds", hint
        elif not is_variable and any(node.is_error for node in spot.nodes):
            hint = f"start the script with value={name}, and use that"
            yield f"the quoting around {name} can't be made out", hint


def _needs_no_help(code: str, reference: Reference) -> bool:
    """Bash expands a run's variable by itself, unless it may be quoted or have no value."""
    before, after = code[: reference.start], code[reference.end :]
    maybe_quoted = "<<" in before or ("'" in before and "'" in after)
    return reference.kind == "variable" and reference.name != "BASE_BRANCH" and not maybe_quoted


def _expansion(code: str, reference: Reference, spot: Spot, variable: str) -> Edit:
    start, end = reference.start, reference.end
    if spot.opening_quote:
        return start, end, f'\'"${variable}"{spot.opening_quote}'
    if spot.literal_heredoc or spot.is_arithmetic:
        return start, end, f"${{{variable}}}"
    # This form is one unsplit word both inside and outside of double quotes.
    expansion = f'${{{variable}+"${variable}"}}'
    if code[start - 1 : start] == "$" and not is_escaped(code, start - 1):
        return start - 1, end, rf"\${expansion}"
    return start, end, expansion


def _unquoted(code: str, heredoc: Heredoc, references: set[int]) -> Iterator[Edit]:
    """Make a literal heredoc expand our variables, and still nothing else."""
    delimiter = f"ARCHON_END_{heredoc.body.start}"
    yield heredoc.word.start, heredoc.word.stop, delimiter
    if heredoc.terminator.start < len(code):
        yield heredoc.terminator.start, heredoc.terminator.stop, delimiter
    for at in heredoc.body:
        if code[at] in "\\$`" and at not in references:
            yield at, at + 1, "\\" + code[at]


def _runner_of(value: Reference, spot: Spot) -> str | None:
    """The command that runs a value as code: any argument of eval, or the first of `sh -c`."""
    command = next((node for node in spot.nodes if node.type == "command"), None)
    if command is None or not (runner := _RUNS_ITS_ARGUMENT.match(text_of(command))):
        return None
    after = command.start_byte + runner.end()
    first = next((child for child in command.children if child.start_byte >= after), command)
    is_code = runner[0].startswith("eval") or value.start < first.end_byte
    return runner[0].strip() if is_code else None
