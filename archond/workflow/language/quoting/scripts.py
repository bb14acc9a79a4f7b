"""References in an inline script become literals, or are escaped for the string they stand in."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from archond.errors import Invalid
from archond.model.base import Record
from archond.workflow.language.quoting.syntax import (
    SyntaxTree,
    edited,
    is_escaped,
    masked,
    run_before,
    text_of,
)
from archond.workflow.language.references import Reference, find_in_code

if TYPE_CHECKING:
    from tree_sitter import Node

_UNSAFE = re.compile(r"[^A-Za-z0-9 ]")
"""All else is escaped, so that a value can close no string, template, regex or comment."""


class Insertion(Record, frozen=True):
    reference: Reference
    start: int
    escape: Callable[[str], str]
    form: str = "%s"
    json_form: str | None = None
    """Set where the reference stands as an expression, and so can take a value's type."""


@lru_cache(maxsize=1024)
def parse(code: str, runtime: str) -> tuple[Insertion, ...]:
    if not (references := find_in_code(code)):
        return ()
    tree = SyntaxTree(masked(code, references), "python" if runtime == "uv" else "typescript")
    insertions = []
    for reference in references:
        nodes = tree.lineage(reference)
        if any(node.is_error for node in nodes):
            problem = f"the script's syntax can't be read around {reference.written}"
            raise Invalid(problem, hint="correct it, or pass the value through `with`")
        if nodes[0].type != "comment":
            insertions.append(
                (_in_python if runtime == "uv" else _in_typescript)(code, reference, nodes)
            )
    return tuple(filter(None, insertions))


def render(code: str, runtime: str, value_of: Callable[[Reference], tuple[str, bool]]) -> str:
    """`value_of` gives a reference's text, and whether that is JSON."""
    edits = []
    for insertion in parse(code, runtime):
        text, is_json = value_of(insertion.reference)
        form = insertion.json_form if is_json and insertion.json_form else insertion.form
        taken_over = code[insertion.start : insertion.reference.start]
        edits.append(
            (insertion.start, insertion.reference.end, form % insertion.escape(taken_over + text))
        )
    return edited(code, edits)


def _in_python(code: str, reference: Reference, nodes: list["Node"]) -> Insertion | None:
    start = reference.start
    if any(node.type == "interpolation" for node in nodes):
        problem = f"{reference.written} can't stand between an f-string's braces"
        raise Invalid(problem, hint="assign it to a variable first")
    string = next((node for node in nodes if node.type == "string"), None)
    if string is None:
        return Insertion(reference, start, _for_python, '"%s"', '__import__("json").loads("%s")')
    opening, closing = text_of(string.children[0], code), text_of(string.children[-1], code)
    prefix = opening.lower()
    escape = _for_bytes if "b" in prefix else _for_python
    if "r" not in prefix:
        return None if is_escaped(code, start) else Insertion(reference, start, escape)
    # A raw string has no escapes, so the value goes into a plain one between its two halves.
    # The first half can't end in a backslash or a quote, so those move along.
    start -= min(run_before(code, start, "\\'\""), start - string.children[0].end_byte)
    plain = 'b"%s"' if "b" in prefix else '"%s"'
    return Insertion(reference, start, escape, f"{closing} {plain} {opening}")


def _in_typescript(code: str, reference: Reference, nodes: list["Node"]) -> Insertion | None:
    start = reference.start
    if nodes[0].type not in ("string_fragment", "regex_pattern"):
        return Insertion(reference, start, _for_typescript, '"%s"', 'JSON.parse("%s")')
    if is_escaped(code, start):
        return None
    if nodes[0].type == "regex_pattern" and nodes[0].byte_range == (start, reference.end):
        return Insertion(
            reference, start, _for_typescript, "(?:%s)"
        )  # Empty, it would be a comment.
    # As a substitution, a value is intact under any tag, such as String.raw.
    form = '${"%s"}' if nodes[1].type == "template_string" else "%s"
    return Insertion(reference, start, _for_typescript, form)


def _for_python(text: str) -> str:
    return _escaped(text, lambda code: rf"\x{code:02x}" if code < 256 else rf"\U{code:08x}")


def _for_bytes(text: str) -> str:
    return _for_python(text.encode(errors="surrogateescape").decode("latin-1"))


def _for_typescript(text: str) -> str:
    def units(code: int) -> str:
        return r"\u" + chr(code).encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(
            " ", r"\u"
        )

    return _escaped(text, units)


def _escaped(text: str, escape: Callable[[int], str]) -> str:
    return text.translate({ord(c): escape(ord(c)) for c in set(text) if _UNSAFE.match(c)})
