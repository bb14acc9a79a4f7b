"""What a poll keeps in the journal from one look to the next, besides its items' receipts."""

from archond.clock import Timestamp
from archond.model.base import Record


class ListMemory(Record, frozen=True):
    length: int = 0
    """How many items the first page had."""
    passed_over: list[str] = []
    """Fingerprints of the items that `match` left out, which have no receipt to be known by."""
    has_reached_end: bool = False
    """Until a look has read the last page, the list may hold old items that were never seen."""


class PollMemory(Record, frozen=True):
    looked_at: Timestamp | None = None
    held_for: float = 0
    """For how many seconds the server then asked to be left alone."""
    items: ListMemory | None = None
