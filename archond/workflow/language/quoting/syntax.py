"""Where in a script's syntax each reference stands, according to tree-sitter."""

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Literal

from archond.workflow.language.references import Reference

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Grammar = Literal["python", "typescript"]
Edit = tuple[int, int, str]
"""Text to put in place of the characters from one offset to another."""


def masked(code: str, references: list[Reference]) -> str:
    """The code in ASCII at the same offsets, with each reference as a name."""
    names = ((r.start, r.end, "v" * len(r.written)) for r in references)
    return re.sub(r"[^\x00-\x7f]", "u", edited(code, names))


_CHAINS: dict[Grammar, str] = {
    "python": "binary_operator",
    "typescript": "binary_expression",
}
"""The kind of node that nests once for each link of `a + b + c`."""


class SyntaxTree:
    def __init__(self, script: str, grammar: Grammar) -> None:
        from tree_sitter import Parser

        root = Parser(_language(grammar)).parse(script.encode() + b"\n").root_node
        self._chain = _CHAINS[grammar]
        self._path = [(root, [root])]
        """From the root to the last reference asked about: each node, with its lineage."""

    def lineage(self, reference: Reference) -> list["Node"]:
        """The nodes around a reference, innermost first, with a chain as one node.

        A node finds its parent by searching from the root. So this goes down, not up, and starts
        from what the last reference had in common with this one.
        """
        at, path = reference.start + 2, self._path
        while len(path) > 1 and not path[-1][0].start_byte <= at < path[-1][0].end_byte:
            path.pop()
        node, lineage = path[-1]
        innermost = node.descendant_for_byte_range(at, at + 1)
        while innermost and node != innermost and (child := node.child_with_descendant(innermost)):
            if not child.type == node.type == self._chain:
                lineage = [child, *lineage]
            path.append((node := child, lineage))
        return lineage


def text_of(node: "Node | None", script: str) -> str:
    return script[node.start_byte : node.end_byte] if node else ""


def run_before(code: str, position: int, characters: str) -> int:
    """How many of `characters` stand directly before a position."""
    start = position
    while start and code[start - 1] in characters:
        start -= 1
    return position - start


def is_escaped(code: str, position: int) -> bool:
    return run_before(code, position, "\\") % 2 == 1


def edited(code: str, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, text in sorted(edits):
        parts += code[position:start], text
        position = end
    return "".join(parts) + code[position:]


@cache
def _language(grammar: Grammar) -> "Language":
    from tree_sitter import Language

    if grammar == "python":
        from tree_sitter_python import language
    else:
        from tree_sitter_typescript import language_typescript as language
    return Language(language())
