"""One job or hook of another program, said in the keys of triggers.toml."""

import re
from dataclasses import dataclass, field
from typing import Any

_NAME_LENGTH = 58
"""Leaves room for the number that tells namesakes apart."""


@dataclass
class ImportedEntry:
    origin: str
    """Where its author would look for it: a line's number, or a hook's id."""
    name: str = ""
    trigger: dict[str, Any] = field(default_factory=dict)
    binding: dict[str, Any] = field(default_factory=dict)
    secret: str | None = None
    """Proves a webhook's sender. Like `variables`, it is kept out of triggers.toml."""
    variables: list[dict[str, str]] = field(default_factory=list)
    """In blocks, of which the later wins. Each is written once, however many entries have it."""
    variables_name: str = ""
    """For the files of those blocks, if not its own name."""
    notes: list[str] = field(default_factory=list)
    """What will be different."""
    lost: list[str] = field(default_factory=list)
    """Rules and values that have no equal here. They keep it out, unless the operator insists."""
    obstacle: str | None = None
    """Why it can't be imported at all."""

    @property
    def values(self) -> list[str]:
        return [value for block in self.variables for value in block.values()]


def as_name(text: str) -> str:
    return re.sub(r"[^a-z0-9_-]+", "-", text.lower())[:_NAME_LENGTH].strip("-_") or "job"
