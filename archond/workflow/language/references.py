"""How references are written. `resolution` says what they stand for."""

import re
from functools import lru_cache
from typing import Literal

from archond.model.base import Record

RUN_VARIABLES = (
    *("WORKFLOW_ID", "ARTIFACTS_DIR", "STATE_DIR", "BASE_BRANCH", "DOCS_DIR", "PACK_DIR"),
    *("NODE_SCRATCH_DIR", "TYPED_ARTIFACTS_FILE", "NODE_OUTCOMES_FILE"),
)
VALUE_VARIABLES = (
    *("ARGUMENTS", "USER_MESSAGE"),
    *("LOOP_PREV_OUTPUT", "LOOP_USER_INPUT", "REJECTION_REASON"),
)
"""Those that can hold anyone's text, as an input or an output can."""
TEXT_VARIABLES = (*VALUE_VARIABLES, "CONTEXT", "EXTERNAL_CONTEXT", "ISSUE_CONTEXT")
"""Code reads these from its environment. Only in other text are they references."""

NAME = r"[A-Za-z_][A-Za-z0-9_-]*"
FIELDS = r"(?:\.[A-Za-z_][A-Za-z0-9_]*)*"

_REFERENCE = re.compile(
    rf"\$(?:INPUTS\.(?P<input>{NAME})"
    rf"|(?P<previous>LOOP_PREV\.)?(?P<node>{NAME})\.output(?![A-Za-z0-9])(?P<fields>{FIELDS})"
    rf"|(?P<variable>{'|'.join(RUN_VARIABLES + TEXT_VARIABLES)})(?![A-Za-z0-9_]))"
)


class Reference(Record, frozen=True):
    kind: Literal["node", "previous", "input", "variable"]
    name: str
    fields: tuple[str, ...]
    written: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.written)


@lru_cache(maxsize=4096)
def find(text: str) -> tuple[Reference, ...]:
    return tuple(map(_reference, _REFERENCE.finditer(text)))


def find_in_code(code: str) -> list[Reference]:
    return [
        reference
        for reference in find(code)
        if reference.kind != "variable" or reference.name in RUN_VARIABLES
    ]


def whole(text: str) -> Reference | None:
    """The reference that `text` consists of, if it is nothing else."""
    match = _REFERENCE.fullmatch(text.strip())
    return _reference(match) if match else None


def _reference(match: re.Match[str]) -> Reference:
    if match["input"]:
        return Reference("input", match["input"], (), match[0], match.start())
    if match["variable"]:
        return Reference("variable", match["variable"], (), match[0], match.start())
    fields = tuple(match["fields"].split(".")[1:])
    kind: Literal["node", "previous"] = "previous" if match["previous"] else "node"
    return Reference(kind, match["node"], fields, match[0], match.start())
