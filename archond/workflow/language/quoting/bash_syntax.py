"""How bash reads the text at a reference: in which quotes, and whether as arithmetic."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from archond.workflow.language.quoting.heredocs import Heredoc, as_string, take_heredocs
from archond.workflow.language.quoting.syntax import descendants, lineage, masked, parse, text_of
from archond.workflow.language.references import Reference

if TYPE_CHECKING:
    from tree_sitter import Node

_COMMANDS = ("command_substitution", "process_substitution")
_ARITHMETIC = ("$((", "((", "$[")
_EVALUATING_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v")
_DEFAULTING = ("-", ":-", "+", ":+", "=", ":=")
# The grammar does not look into patterns, and loses its way in some offsets and after some
# pipelines. A miss would run the value, so the line's own text is consulted as well.
_OPEN_ARITHMETIC = re.compile(
    r"""(?: (?:\$|^\s*|[;&|]\s*|\b(?:if|while|until|for)\s+) \(\( (?:(?!\)\)).)*
          | \$\[ [^\]]*
          | \$\{ [#!]? (?:\w+|[@*]) (?:\[[^\]]*\])? : (?![-=?+]) [^}]*
          | (?:^|[;&|]) \s* let \s+ ['"]? \w+ \s* [-+*/]?= [^;&|]*
        ) \Z""",
    re.VERBOSE,
)
_OPEN_TEST = re.compile(r"\[\[\s(?:(?!\]\]).)*\Z")
_COMPARISON = r"-(?:eq|ne|lt|le|gt|ge)"
_COMPARED_BEFORE = re.compile(rf"\s{_COMPARISON}\s+\S*\Z")
_COMPARED_AFTER = re.compile(rf"\S*[ \t]+{_COMPARISON}\s")


@dataclass
class Surroundings:
    nodes: list["Node"]
    """The syntax around it, innermost first. Empty in a literal heredoc."""
    literal_heredoc: Heredoc | None = None
    opening_quote: str | None = None
    """`'` or `$'`, where it stands in quotes that expand nothing."""
    is_arithmetic: bool = False


class BashSource:
    def __init__(self, code: str, references: list[Reference]) -> None:
        self._source = masked(code, references, "${%s}")
        self._bodies: dict[Heredoc, Node] = {}

    @cached_property
    def _parsed(self) -> tuple["Node", list[Heredoc]]:
        outline, heredocs = take_heredocs(self._source)
        return parse(outline, "bash"), heredocs

    def heredoc_at(self, position: int) -> Heredoc | None:
        return next((each for each in self._parsed[1] if position in each.body), None)

    def around(self, reference: Reference) -> Surroundings | None:
        """None in a comment."""
        position, root = reference.start, self._parsed[0]
        if heredoc := self.heredoc_at(position):
            if heredoc.is_literal:
                return Surroundings([], heredoc)
            if heredoc not in self._bodies:
                self._bodies[heredoc] = parse(as_string(self._source, heredoc), "bash")
            root = self._bodies[heredoc]
        nodes = lineage(root, reference)
        if nodes[0].type == "comment":
            return None
        quote = _opening_quote(nodes, self._source[nodes[0].start_byte : position])
        return Surroundings(nodes, None, quote, self._is_arithmetic(nodes, position, quote))

    def _is_arithmetic(self, nodes: list["Node"], position: int, quote: str | None) -> bool:
        start = self._source.rfind("\n", 0, position) + 1
        for inner, node in pairwise(nodes):
            if node.type in _COMMANDS and not text_of(node).startswith("$(("):
                start = max(start, node.start_byte)
                break
            if self._evaluates(node, inner, nodes):
                return True
        before = self._source[start:position]
        compared = _COMPARED_BEFORE.search(before) or _COMPARED_AFTER.match(self._source, position)
        if compared and _OPEN_TEST.search(before):
            return True
        return not quote and _OPEN_ARITHMETIC.search(before) is not None

    def _evaluates(self, node: "Node", inner: "Node", nodes: list["Node"]) -> bool:
        name = text_of(node.child_by_field_name("name"))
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
                operator = text_of(_child(node, "test_operator"))
                return operator in _EVALUATING_TESTS and text_of(test).startswith("[[")
            case "command":
                return name == "let"
            case "variable_assignment":
                before = self._source[node.start_byte : nodes[0].start_byte]
                in_index = re.match(r"\w+\+?=\((?:.*\s)?\[[^\]]*\Z", before, re.DOTALL)
                flags = self._flags.get(name.partition("[")[0], "")
                is_index = in_index is not None and "A" not in flags
                return "i" in flags or is_index or self._declares_array(node, inner, name)
            case "declaration_command" if inner.type != "variable_assignment":
                name = _declared(inner)
                return self._is_array(name) or "i" in self._flags.get(name, "")
        opening = node.child(0)
        return node.type in _COMMANDS or (opening is not None and opening.type in _ARITHMETIC)

    def _declares_array(self, assignment: "Node", value: "Node", name: str) -> bool:
        """`declare a=$x` runs what x holds in parentheses, if a is an array. `a=($x)` does not."""
        declared = assignment.parent is not None and assignment.parent.type == "declaration_command"
        return declared and value.type != "array" and self._is_array(name)

    def _is_array(self, name: str) -> bool:
        assigned = re.search(rf"(?<![\w$]){re.escape(name)}(?:\+?=\(|\[[^\]]*\]\+?=)", self._source)
        return assigned is not None or "a" in self._flags.get(name, "").lower()

    @cached_property
    def _flags(self) -> dict[str, str]:
        """What `declare` and its like say of each variable, such as `i` for an integer."""
        flags: dict[str, str] = {}
        for node in descendants(self._parsed[0]):
            if node.type == "declaration_command":
                words = [_declared(child) for child in node.named_children]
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


def _declared(word: "Node") -> str:
    """The name or the flags in one argument of `declare`, which may be in quotes."""
    return text_of(word).lstrip("\"'").partition("=")[0]


def _child(node: "Node", kind: str) -> "Node | None":
    return next((child for child in node.children if child.type == kind), None)
