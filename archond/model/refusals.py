"""Deliveries that left no receipt. Anyone can send one, so they are counted only in memory."""

from archond import clock
from archond.clock import Timestamp
from archond.model.base import View

UNKNOWN_NAME = ""
"""Stands for every name that is not configured, so that strangers can't add counters."""


class Refusal(View, frozen=True):
    cause: str
    count: int
    last_at: Timestamp


class Refusals:
    def __init__(self) -> None:
        self._by_source: dict[str, dict[str, Refusal]] = {}

    def add(self, source: str, cause: str) -> None:
        causes = self._by_source.setdefault(source, {})
        earlier = causes[cause].count if cause in causes else 0
        causes[cause] = Refusal(cause, earlier + 1, clock.now())

    def of(self, source: str) -> list[Refusal]:
        return list(self._by_source.get(source, {}).values())

    def all(self) -> dict[str, list[Refusal]]:
        return {source: self.of(source) for source in self._by_source}
