"""Where in a script's syntax each reference stands, according to tree-sitter."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Literal

from archond.workflow.language.references import Reference

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Grammar = Literal["bash", "python", "typescript"]
Edit = tuple[int, int, str]
"""Text to put in place of the characters from one offset to another."""


def masked(code: str, references: list[Reference], form: str = "%s") -> str:
    """The code in ASCII at the same offsets, with each reference as a name written in `form`."""
    frame = len(form % "")
    names = ((r.start, r.end, form % ("v" * (len(r.written) - frame))) for r in references)
    return re.sub(r"[^\x00-\x7f]", "u", edited(code, names))


def parse(source: str, grammar: Grammar) -> "Node":
    from tree_sitter import Parser

    return Parser(_language(grammar)).parse(source.encode() + b"\n").root_node


def lineage(root: "Node", reference: Reference) -> list["Node"]:
    """The nodes around a reference, innermost first."""
    nodes = []
    node = root.descendant_for_byte_range(reference.start + 2, reference.start + 3)
    while node is not None:
        nodes.append(node)
        node = node.parent
    return nodes


def descendants(root: "Node") -> Iterator["Node"]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending.extend(node.children)


def text_of(node: "Node | None") -> str:
    return node.text.decode() if node and node.text else ""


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

    if grammar == "bash":
        from tree_sitter_bash import language
    elif grammar == "python":
        from tree_sitter_python import language
    else:
        from tree_sitter_typescript import language_typescript as language
    return Language(language())
