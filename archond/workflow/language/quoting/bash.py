"""References in bash become variables, so bash never parses a value.

The script is rewritten once, whatever the values are. Only arithmetic and the declaration of an
array evaluate what a variable holds, so a reference there must be an integer.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from archond.model.base import Record
from archond.workflow.language.quoting.bash_syntax import BashSource, Surroundings
from archond.workflow.language.quoting.heredocs import Heredoc
from archond.workflow.language.quoting.syntax import Edit, edited, is_escaped
from archond.workflow.language.references import Reference, find_in_code

_EVENT_DATA = re.compile(r"\b(?:INPUTS_\w+|ARGUMENTS|USER_MESSAGE)\b")
_RUNS_ALL_ARGUMENTS = re.compile(r"(?:eval|trap)\s")
_RUNS_ITS_INPUT = re.compile(
    r"(?<![\w.-])(?:ssh(?=\s)|(?:(?:ba|da|z)?sh|python[\d.]*|node|perl|ruby)(?=\s*<<|\s+-s?\s))"
)
_RUNS_NEXT_ARGUMENT = re.compile(
    r"\b(?:(?:(?:ba|da|z)?sh|python[\d.]*)\s+(?:-\S+\s+)*-\w*c|(?:node|bun|perl|ruby)\s+-e)\s"
)
_LONGEST_RUNNER = 500
"""How far before a value such a program and its options are looked for."""


class Expansion(Record, frozen=True):
    reference: Reference
    variable: str
    integer: bool


class Template(Record, frozen=True):
    code: str
    expansions: tuple[Expansion, ...] = ()


@lru_cache(maxsize=4096)
def parse(code: str, *, inputs_only: bool = False) -> Template:
    references = [each for each in find_in_code(code) if each.kind == "input" or not inputs_only]
    script = BashSource(code, references)
    edits: list[Edit] = []
    expansions: list[Expansion] = []
    variables: dict[str, str] = {}
    heredocs: set[Heredoc] = set()
    is_plain = _plainness_in(code)
    for reference in references:
        if (
            around := Surroundings([]) if is_plain(reference) else script.around(reference)
        ) is None:
            continue
        escapes = around.literal_heredoc is None and around.opening_quote != "'"
        if escapes and is_escaped(code, reference.start):
            continue
        # A run's variable stays itself, so that the script's own assignment to it holds.
        variable = reference.name
        if reference.kind != "variable":
            variable = variables.setdefault(reference.written, f"ARCHON_VALUE_{len(variables)}")
        expansions.append(Expansion(reference, variable, around.is_arithmetic))
        edits.append(_edit_for(code, reference, around, variable))
        if around.literal_heredoc:
            heredocs.add(around.literal_heredoc)
    starts = {start for start, _, _ in edits}
    for heredoc in heredocs:
        edits += _unquoted(code, heredoc, starts)
    return Template(edited(code, edits), tuple(expansions))


def hazards(code: str) -> Iterator[tuple[str, str]]:
    """Where the script itself hands a value to bash as code: each problem, and its fix."""
    references = find_in_code(code)
    values = [reference for reference in references if reference.kind != "variable"]
    values += [Reference("variable", m[0], (), m[0], m.start()) for m in _EVENT_DATA.finditer(code)]
    if not values:
        return
    script = BashSource(code, references)
    for value in values:
        if (around := script.around(value)) is None:
            continue
        is_variable = value.kind == "variable"
        name = f"${value.written}" if is_variable else value.written
        runner = _reader_of(code, script.heredoc_at(value.start)) or _runner_of(code, value, around)
        if runner and (not is_variable or _is_expanded(code, value, around)):
            yield f"{name} is run as code by {runner}", "pass it as an argument"
        elif is_variable and around.is_arithmetic:
            hint = "write $INPUTS.name there, which must be an integer"
            yield f"arithmetic on {name} runs any command that its value holds", hint
        elif not is_variable and any(node.is_error for node in around.nodes):
            hint = f"start the script with value={name}, and use that"
            yield f"the quoting around {name} can't be made out", hint


def _plainness_in(code: str) -> Callable[[Reference], bool]:
    """A variable that always has a value and can't be in quotes spares us loading the grammar."""
    heredoc, first_quote, last_quote = code.find("<<"), code.find("'"), code.rfind("'")

    def is_plain(reference: Reference) -> bool:
        if reference.kind != "variable" or reference.name in ("BASE_BRANCH", "PACK_DIR"):
            return False
        return not (0 <= heredoc < reference.start or first_quote < reference.start < last_quote)

    return is_plain


def _edit_for(code: str, reference: Reference, around: Surroundings, variable: str) -> Edit:
    start, end = reference.start, reference.end
    if around.opening_quote:
        return start, end, f'\'"${variable}"{around.opening_quote}'
    if around.literal_heredoc or around.is_arithmetic:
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


def _is_expanded(code: str, variable: Reference, around: Surroundings) -> bool:
    """If it is not, the inner program reads it from the environment by itself, which is safe."""
    dollar = variable.start - (2 if code.endswith("${", 0, variable.start) else 1)
    quoted = around.opening_quote or around.literal_heredoc or is_escaped(code, max(dollar, 0))
    return code[dollar : dollar + 1] == "$" and not quoted


def _reader_of(code: str, heredoc: Heredoc | None) -> str | None:
    """The program that takes a heredoc as its script."""
    if heredoc is None:
        return None
    line = code.rfind("\n", 0, heredoc.word.start) + 1
    reader = _RUNS_ITS_INPUT.search(code, line, heredoc.word.start)
    return reader[0] if reader else None


def _runner_of(code: str, value: Reference, around: Surroundings) -> str | None:
    """The command that runs a value as code, also behind a wrapper such as sudo or xargs."""
    command = next((node for node in around.nodes if node.type == "command"), None)
    if command is None:
        return None
    if runner := _RUNS_ALL_ARGUMENTS.match(code, command.start_byte):
        return runner[0].strip()
    end = (command.first_child_for_byte(value.start) or command).start_byte
    before = code[max(command.start_byte, end - _LONGEST_RUNNER) : end]
    runners = _RUNS_NEXT_ARGUMENT.finditer(before)
    return next((each[0].strip() for each in runners if not before[each.end() :].strip()), None)
