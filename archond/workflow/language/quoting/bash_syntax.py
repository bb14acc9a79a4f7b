"""How bash reads the text at a reference: in which quotes, and whether as arithmetic."""

import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from archond.workflow.language.quoting.heredocs import (
    Heredoc,
    as_string,
    find_heredocs,
    without_heredocs,
)
from archond.workflow.language.quoting.syntax import SyntaxTree, descendants, masked, text_of
from archond.workflow.language.references import Reference

if TYPE_CHECKING:
    from tree_sitter import Node

_COMMANDS = ("command_substitution", "process_substitution")
_ARITHMETIC = ("$((", "((", "$[")
_EVALUATING_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v")
_DEFAULTING = ("-", ":-", "+", ":+", "=", ":=")


class _Span(NamedTuple):
    """A construct that is found in the text, by the patterns that open and close it."""

    opener: str
    closer: str


# The grammar does not look into patterns, and loses its way in some offsets and after some
# pipelines. A miss would run the value, so the line's own text is consulted as well.
_ARITHMETIC_SPANS = (
    _Span(r"(?:\$|^[ \t]*|[;&|][ \t]*|\b(?:if|while|until|for)[ \t]+)\(\(", r"\)\)"),
    _Span(r"\$\[", r"\]"),
    _Span(r"\$\{[#!]?(?:\w+|[@*])(?:\[[^\]\n]*\])?:(?![-=?+])", r"\}"),
    _Span(r"""(?:^|[;&|])[ \t]*let[ \t]+['"]?\w+[ \t]*[-+*/]?=""", r"[;&|]"),
)
_COMPARISON = r"-(?:eq|ne|lt|le|gt|ge)"
_TEST = _Span(r"\[\[\s", r"\]\]")
_RIGHT_OPERAND = _Span(rf"\s{_COMPARISON}\s+", r"\s")
_LEFT_OPERAND = re.compile(rf"\S*[ \t]+{_COMPARISON}\s")
_ELEMENT_INDEX = _Span(r"(?:\s|=\()\[", r"\]")
_LIST_ASSIGNMENT = re.compile(r"\w+\+?=\(")
_ARRAY_ASSIGNMENT = re.compile(r"(?<![\w$])(\w+)(?=\+?=\(|\[[^\]]*\]\+?=)")


class Surroundings(Struct):
    nodes: list["Node"]
    """The syntax around it, innermost first. Empty in a literal heredoc."""
    literal_heredoc: Heredoc | None = None
    opening_quote: str | None = None
    """`'` or `$'`, where it stands in quotes that expand nothing."""
    is_arithmetic: bool = False


class BashSource:
    def __init__(self, code: str, references: list[Reference]) -> None:
        self._script = masked(code, references, "${%s}")
        self._bodies: dict[Heredoc, SyntaxTree] = {}
        self._spans: dict[_Span, tuple[list[tuple[int, int]], list[int]]] = {}

    @cached_property
    def _heredocs(self) -> list[Heredoc]:
        return find_heredocs(self._script)

    @cached_property
    def _tree(self) -> SyntaxTree:
        return SyntaxTree(without_heredocs(self._script, self._heredocs), "bash")

    def heredoc_at(self, position: int) -> Heredoc | None:
        begun = bisect_right(self._heredocs, position, key=lambda each: each.body.start)
        last = self._heredocs[begun - 1] if begun else None
        return last if last and position in last.body else None

    def around(self, reference: Reference) -> Surroundings | None:
        """None in a comment."""
        position, heredoc = reference.start, self.heredoc_at(reference.start)
        if heredoc and heredoc.is_literal:
            return Surroundings([], heredoc)
        if heredoc and heredoc not in self._bodies:
            body = as_string(self._script, heredoc)
            self._bodies[heredoc] = SyntaxTree(body, "bash", heredoc.body.start - 1)
        nodes = (self._bodies[heredoc] if heredoc else self._tree).lineage(reference)
        if nodes[0].type == "comment":
            return None
        quote = _opening_quote(nodes, self._script[nodes[0].start_byte : position])
        return Surroundings(nodes, None, quote, self._is_arithmetic(nodes, position, quote))

    def _is_arithmetic(self, nodes: list["Node"], position: int, quote: str | None) -> bool:
        start = self._script.rfind("\n", 0, position) + 1
        for inner, node in pairwise(nodes):
            if node.type in _COMMANDS and not self._starts(node, "$(("):
                start = max(start, node.start_byte)
                break
            if self._evaluates(node, inner, nodes):
                return True
        if self._is_open(_TEST, start, position) and (
            self._is_open(_RIGHT_OPERAND, start, position)
            or _LEFT_OPERAND.match(self._script, position)
        ):
            return True
        return not quote and any(self._is_open(s, start, position) for s in _ARITHMETIC_SPANS)

    def _is_open(self, span: _Span, start: int, position: int) -> bool:
        """Whether it opens between two offsets, and is not closed again before the second."""
        if span not in self._spans:
            # In a lookahead, so that an opener inside another is found too.
            found = re.finditer(f"(?=({span.opener}))", self._script, re.MULTILINE)
            self._spans[span] = (
                sorted((each.end(1), each.start(1)) for each in found),
                [each.start() for each in re.finditer(span.closer, self._script)],
            )
        openers, closers = self._spans[span]
        if not (count := bisect_right(openers, (position, position))):
            return False
        opened_to, opened_from = openers[count - 1]
        is_closed = bisect_left(closers, opened_to) < bisect_left(closers, position)
        return opened_from >= start and not is_closed

    def _starts(self, node: "Node | None", text: str) -> bool:
        return node is not None and self._script.startswith(text, node.start_byte)

    def _evaluates(self, node: "Node", inner: "Node", nodes: list["Node"]) -> bool:
        name = text_of(node.child_by_field_name("name"), self._script)
        match node.type:
            case "c_style_for_statement":
                return inner != node.child_by_field_name("body")
            case "subscript":
                return "A" not in self._flags.get(name, "")
            case "expansion":
                offset = _child(node, ":")
                return offset is not None and offset.start_byte < inner.start_byte
            case "binary_expression" | "unary_expression":
                test = next((each for each in nodes if each.type == "test_command"), None)
                operator = text_of(_child(node, "test_operator"), self._script)
                return operator in _EVALUATING_TESTS and self._starts(test, "[[")
            case "command":
                return name == "let"
            case "variable_assignment":
                in_list = _LIST_ASSIGNMENT.match(self._script, node.start_byte) is not None
                in_index = self._is_open(_ELEMENT_INDEX, node.start_byte, nodes[0].start_byte)
                flags = self._flags.get(name.partition("[")[0], "")
                is_index = in_list and in_index and "A" not in flags
                return "i" in flags or is_index or self._declares_array(nodes, node, inner, name)
            case "declaration_command" if inner.type != "variable_assignment":
                name = _declared(inner, self._script)
                return self._is_array(name) or "i" in self._flags.get(name, "")
        opening = node.child(0)
        return node.type in _COMMANDS or (opening is not None and opening.type in _ARITHMETIC)

    def _declares_array(
        self, nodes: list["Node"], assignment: "Node", value: "Node", name: str
    ) -> bool:
        """`declare a=$x` runs what x holds in parentheses, if a is an array. `a=($x)` does not."""
        outer = nodes[nodes.index(assignment) + 1]
        declared = outer.type == "declaration_command"
        return declared and value.type != "array" and self._is_array(name)

    def _is_array(self, name: str) -> bool:
        return name in self._assigned_arrays or "a" in self._flags.get(name, "").lower()

    @cached_property
    def _assigned_arrays(self) -> set[str]:
        return set(_ARRAY_ASSIGNMENT.findall(self._script))

    @cached_property
    def _flags(self) -> dict[str, str]:
        """What `declare` and its like say of each variable, such as `i` for an integer."""
        flags: dict[str, str] = {}
        for node in descendants(self._tree.root):
            if node.type == "declaration_command":
                words = [_declared(child, self._script) for child in node.named_children]
                given = "".join(word for word in words if word.startswith("-"))
                flags |= {word: flags.get(word, "") + given for word in words}
        return flags


def _opening_quote(nodes: list["Node"], before: str) -> str | None:
    match [node.type for node in nodes[:3]]:
        case ["raw_string", "expansion", "string"] if any(
            _child(nodes[1], op) for op in _DEFAULTING
        ):
            return None  # In "${a:-'b'}", the single quotes are plain text.
        case ["raw_string", *_]:
            return "'"
        case ["ansi_c_string", *_]:
            return "$'"
        case ["regex" | "extglob_pattern", *_]:
            return "'" if "'" in re.sub(r"""\\.|'[^']*'|"[^"]*"?""", "", before) else None
    return None


def _declared(word: "Node", script: str) -> str:
    """The name or the flags in one argument of `declare`, which may be in quotes."""
    return text_of(word, script).lstrip("\"'").partition("=")[0]


def _child(node: "Node", kind: str) -> "Node | None":
    return next((child for child in node.children if child.type == kind), None)
