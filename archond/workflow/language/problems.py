"""What is wrong with a workflow file, each with its line and its fix."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, Literal

from archond.model.base import Record
from archond.model.pointer import KeyPath

Level = Literal["error", "refusal", "warning"]
"""A refusal is something that this machine can't honour: the file is valid, but won't start."""
_MAX_COMPARED = 200
"""Comparing a large graph's every mistake with its every name would take minutes."""


class Problem(Record, frozen=True):
    level: Level
    file: str
    line: int
    message: str
    hint: str | None
    field: str = ""
    node_id: str | None = None

    def __str__(self) -> str:
        node = f"node {self.node_id!r}: " if self.node_id else ""
        hint = f" ({self.hint})" if self.hint else ""
        return f"{self.file}:{self.line}: {node}{self.message}{hint}"


class Problems:
    """Gathers one file's problems. Lines are worked out only once there is one to report."""

    def __init__(self, file: str, text: str = "", data: object = None) -> None:
        self.file = file
        self.found: list[Problem] = []
        self._text, self._data = text, data

    def error(self, place: KeyPath, message: str, hint: str | None) -> None:
        self.add("error", place, message, hint)

    def warn(self, place: KeyPath, message: str, hint: str | None) -> None:
        self.add("warning", place, message, hint)

    def add(self, level: Level, place: KeyPath, message: str, hint: str | None) -> None:
        known = (place[:end] for end in range(len(place), 0, -1) if place[:end] in self._lines)
        line = self._lines.get(next(known, ()), 1)
        node_id, keys = self._node_at(place)
        field = ".".join(map(str, keys))
        self.found.append(Problem(level, self.file, line, message, hint, field, node_id))

    def blank(self) -> "Problems":
        """An empty list of problems for the same file."""
        return Problems(self.file, self._text, self._data)

    def at(self, level: Level) -> list[Problem]:
        return [problem for problem in self.found if problem.level == level]

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        from archond.config.yaml import find_lines

        return find_lines(self._text)

    def _node_at(self, place: KeyPath) -> tuple[str | None, KeyPath]:
        """The id of the innermost node around a place, and the keys from there."""
        found: tuple[str | None, KeyPath] = None, place
        value: Any = self._data
        for depth, key in enumerate(place):
            try:
                value = value[key]
                if depth and place[depth - 1] == "nodes":
                    found = str(value["id"]), place[depth + 1 :]
            except (LookupError, TypeError):
                break
        return found


def suggest(name: str, known: Collection[str], otherwise: str) -> str:
    """The fix for a name that is not known: the nearest one that is, if any is near."""
    from difflib import get_close_matches

    if len(known) > _MAX_COMPARED:
        return otherwise
    near = get_close_matches(name[:200], list(known), n=1, cutoff=0.7)
    return f"did you mean {near[0]!r}?" if near else otherwise
