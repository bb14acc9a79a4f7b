"""References in bash become variables, so bash never parses a value.

The script is rewritten once, whatever the values are. Only arithmetic evaluates what a variable
holds, so a reference there must be an integer.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from archond.model.base import Record
from archond.workflow.quoting.syntax import (
    Edit,
    descendants,
    edited,
    is_escaped,
    lineage,
    parse_around,
    text_of,
)
from archond.workflow.references import Reference, find_in_code

if TYPE_CHECKING:
    from tree_sitter import Node

_OPENERS = ("$((", "((", "$[", "$(", "(")
_COMMANDS = ("command_substitution", "process_substitution")
_EVALUATING_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v")
_REOPENING = {"raw_string": "'", "ansi_c_string": "$'"}
_EVENT_DATA = re.compile(r"\$\{?(?:INPUTS_\w+|ARGUMENTS|USER_MESSAGE)\b|\bINPUTS_\w+")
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
    root = parse_around(code, references, "bash")
    edits: list[Edit] = []
    slots: list[Slot] = []
    variables: dict[str, str] = {}
    heredocs: dict[int, Node] = {}
    for reference in references:
        nodes = lineage(root, reference)
        reopen = _REOPENING.get(nodes[0].type)
        heredoc = _quoted_heredoc(nodes)
        is_literal = heredoc is not None or reopen == "'"
        if nodes[0].type == "comment" or (is_escaped(code, reference.start) and not is_literal):
            continue
        start, written = reference.start, reference.written
        variable = variables.setdefault(written, f"ARCHON_VALUE_{len(variables)}")
        integer = heredoc is None and _is_arithmetic(code, start, nodes)
        slots.append(Slot(reference, variable, integer))
        if heredoc is not None:
            heredocs[heredoc.id] = heredoc
            expansion = f"${{{variable}}}"
        elif reopen:
            expansion = f'\'"${variable}"{reopen}'
        else:
            # This form is one unsplit word both inside and outside of double quotes.
            expansion = f"${{{variable}}}" if integer else f'${{{variable}+"${variable}"}}'
            if code[start - 1 : start] == "$" and not is_escaped(code, start - 1):
                start, expansion = start - 1, rf"\${expansion}"
        edits.append((start, reference.end, expansion))
    starts = {start for start, _, _ in edits}
    for heredoc in heredocs.values():
        edits += _unquoted(code, heredoc, starts)
    return Template(edited(code, edits), tuple(slots))


def hazards(code: str) -> Iterator[tuple[str, str]]:
    """Where the script itself hands a value to bash as code: each problem, and its fix."""
    references = find_in_code(code)
    inputs = list(_EVENT_DATA.finditer(code))
    values = [reference for reference in references if reference.kind != "variable"]
    if not values and not inputs:
        return
    root = parse_around(code, references, "bash")
    for value in values + [Reference("variable", m[0], (), m[0], m.start()) for m in inputs]:
        nodes, name = lineage(root, value), value.written.replace("{", "")
        if nodes[0].type == "comment":
            continue
        command = next((node for node in nodes if node.type == "command"), None)
        runner = _RUNS_ITS_ARGUMENT.match(text_of(command))
        # The inner shell expands a variable in single quotes by itself, which is safe.
        deferred = value.kind == "variable" and nodes[0].type == "raw_string"
        if command and runner and not deferred and _is_code_of(command, runner, value):
            yield f"{name} is run as code by {runner[0].strip()}", "pass it as an argument"
        elif value.kind == "variable" and _is_arithmetic(code, value.start, nodes):
            yield (
                f"arithmetic on {name} runs any command that its value holds",
                "write $INPUTS.name there, which must be an integer",
            )


def _is_code_of(command: "Node", runner: re.Match[str], value: Reference) -> bool:
    """All of eval's arguments are code, but only the first of `sh -c`."""
    after = command.start_byte + runner.end()
    first = next((child for child in command.children if child.start_byte >= after), command)
    return runner[0].startswith("eval") or value.start < first.end_byte


def _needs_no_help(code: str, reference: Reference) -> bool:
    """Bash expands a run's variable by itself, unless it may be quoted or have no value."""
    before, after = code[: reference.start], code[reference.end :]
    maybe_quoted = "<<" in before or ("'" in before and "'" in after)
    return reference.kind == "variable" and reference.name != "BASE_BRANCH" and not maybe_quoted


def _quoted_heredoc(nodes: list["Node"]) -> "Node | None":
    for node, parent in pairwise(nodes):
        if node.type == "heredoc_body":
            start = _child(parent, "heredoc_start")
            return parent if re.search(r"""['"\\]""", text_of(start)) else None
    return None


def _unquoted(code: str, heredoc: "Node", references: set[int]) -> Iterator[Edit]:
    """Make a quoted heredoc expand our variables, and still nothing else."""
    delimiter = f"ARCHON_END_{heredoc.start_byte}"
    for part in heredoc.children:
        if part.type in ("heredoc_start", "heredoc_end"):
            yield part.start_byte, part.end_byte, delimiter
        elif part.type == "heredoc_body":
            for at in range(part.start_byte, min(part.end_byte, len(code))):
                if code[at] in "\\$`" and at not in references:
                    yield at, at + 1, "\\" + code[at]


def _is_arithmetic(code: str, position: int, nodes: list["Node"]) -> bool:
    """Whether bash evaluates the text at a position as an expression."""
    for inner, node in pairwise(nodes):
        before = code[node.start_byte : position]
        # By its text: in a heredoc, the grammar takes $((x)) for a command in a subshell.
        if node.children[0].type in _OPENERS and before.startswith(("$((", "((", "$[")):
            return True
        if node.type in _COMMANDS:
            return False
        if _evaluates(node, inner, before, nodes):
            return True
    return False


def _evaluates(node: "Node", inner: "Node", before: str, nodes: list["Node"]) -> bool:
    match node.type:
        case "c_style_for_statement":
            return inner != node.child_by_field_name("body")
        case "subscript":
            return text_of(node.child_by_field_name("name")) not in _declared(nodes[-1], "A")
        case "expansion":
            offset = _child(node, ":")
            return offset is not None and offset.start_byte < inner.start_byte
        case "binary_expression" | "unary_expression":
            test = next((each for each in nodes if each.type == "test_command"), None)
            operator = text_of(_child(node, "test_operator"))
            return operator in _EVALUATING_TESTS and text_of(test).startswith("[[")
        case "command":
            return text_of(node.child_by_field_name("name")) == "let"
        case "variable_assignment":
            name = text_of(node.child_by_field_name("name"))
            in_index = re.search(r"=\(.*\[[^\]]*\Z", before, re.DOTALL) is not None
            indexed = in_index and name not in _declared(nodes[-1], "A")
            return indexed or name in _declared(nodes[-1], "i")
        case "heredoc_body":
            # The grammar does not look for the old form of arithmetic in a heredoc.
            return re.search(r"\$\[[^\]]*\Z", before) is not None
    return False


def _declared(root: "Node", flag: str) -> set[str]:
    """The variables that the script declares with a flag, such as `declare -i`."""
    names = set()
    for node in descendants(root):
        if node.type == "declaration_command" and re.search(rf"\s-\w*{flag}", text_of(node)):
            names |= {text_of(child).partition("=")[0] for child in node.named_children}
    return names


def _child(node: "Node", kind: str) -> "Node | None":
    return next((child for child in node.children if child.type == kind), None)
