"""What a poll keeps in the journal from one look to the next, besides its items' receipts."""

from typing import Literal

from archond.clock import Timestamp
from archond.model.base import Record

SWEEP_SECONDS = 24 * 3600

Order = Literal["unknown", "newest_first", "scattered"]
"""A scattered list has been caught with a new item behind a first page that had not changed."""


class ListMemory(Record, frozen=True):
    paging: list[str | bool | None] = []
    """The settings that led from page to page. Under others, the rest no longer holds."""
    top: list[str] = []
    """Fingerprints of the first page's items, in its order."""
    passed_over: list[str] = []
    """Fingerprints of the items that `match` left out, which have no receipt to be known by."""
    has_reached_end: bool = False
    """Until a look has had to read the last page, old items may never have been seen."""
    order: Order = "unknown"
    newest: dict[str, float] = {}
    """The latest value of each time that the list may be sorted by."""
    swept_at: float = 0

    def is_sweep_due(self, now: float) -> bool:
        return not 0 <= now - self.swept_at < SWEEP_SECONDS


class PollMemory(Record, frozen=True):
    looked_at: Timestamp | None = None
    held_for: float = 0
    """For how many seconds the server then asked to be left alone."""
    items: ListMemory | None = None
