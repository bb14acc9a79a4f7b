"""How far to read a list of many pages, and what to make of it. There is no I/O here.

Most lists put new items first, so reading stops at the first page that *ends* in a known item. A
known item further up proves nothing, as it may be pinned there. A list whose ids rise grows at its
far end, or is alphabetical, and is read whole at each look.

A baseline stops after a few pages, so a long list has old items that were never seen. They move
up when others are deleted, and must not pass for new. They are told by their place: after the last
known item. In a list that was once read to its end, whatever is unknown is new.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from archond.model.base import Record
from archond.model.signal import Signal
from archond.triggers.poll.memory import ListMemory
from archond.triggers.poll.results import MAX_ITEMS, Item
from archond.triggers.poll.settings import PollSettings

MAX_PAGES = 100
BASELINE_PAGES = 10
MAX_REMEMBERED = 1000
REPEATS_IN_A_LOOP = 3
"""Pages in a row with only items that were read. One alone may be due to items that just came."""
LEAST_RISING_TEXTS = 5
"""Fewer random ids are too often in order by chance."""

Look = Literal["baseline", "first", "later"]


class WalkResult(Record, frozen=True):
    old: list[Signal]
    """To be recorded without starting anything."""
    new: list[Signal]
    """Oldest first."""
    memory: ListMemory
    is_news: bool
    """Whether `memory` differs from the last look's."""
    gap: str | None = None
    """Why items may be out of reach for good."""
    doubt: str | None = None
    """The same, for a list in which that may as well be normal."""


class Walk:
    """One look. `memory` is None unless an earlier one under these settings has left some."""

    def __init__(self, poll: PollSettings, look: Look, memory: ListMemory | None) -> None:
        self._poll = poll
        self.look = look
        self._memory = memory
        self._passed_over = set(memory.passed_over if memory else ())
        self._items: dict[str, Item] = {}
        self._recorded: set[str] = set()
        self._first_page: Sequence[Item] = ()
        self._repeats = 0
        self._has_reached_end = False
        self.pages = 0
        self.reads_all = poll.new_items == "anywhere"
        self.cut_short: str | None = None
        """Why it stopped before it should have."""

    def add(self, page: Sequence[Item], recorded: Collection[str], *, has_next: bool) -> bool:
        """Take a page, of whose items `recorded` have receipts. Says whether to read on."""
        self.pages += 1
        if self.pages == 1:
            self._first_page = page
            self.reads_all |= self._poll.guesses_order and _rise([item.id for item in page])
        before = len(self._items)
        for item in page:
            self._items.setdefault(item.id, item)
        self._recorded.update(recorded)
        self._repeats = self._repeats + 1 if len(self._items) == before else 0
        # Some servers link to a next page for ever, and mark the end with an empty one.
        self._has_reached_end = not (has_next and page)
        if self._has_reached_end or self._has_enough(page[-1]):
            return False
        if self._repeats == REPEATS_IN_A_LOOP:
            self.cut_short = "The pages loop: each shows the same items again"
        elif self.pages == MAX_PAGES or len(self._items) >= MAX_ITEMS:
            self.cut_short = f"A look reads at most {MAX_PAGES} pages, or {MAX_ITEMS:,} items"
        return self.cut_short is None

    def findings(self) -> WalkResult:
        items = list(self._items.values())
        known = [place for place, item in enumerate(items) if self._is_known(item)]
        first_old = self._where_history_begins(known)
        new, old = (
            [item.signal for item in part if item.signal and item.id not in self._recorded]
            for part in (items[:first_old], items[first_old:])
        )
        if self._has_newest_first(known):
            new.reverse()
        memory = ListMemory(
            len(self._first_page),
            [item.fingerprint for item in items if not item.signal][:MAX_REMEMBERED],
            self._has_reached_end or bool(self._memory and self._memory.has_reached_end),
        )
        found = WalkResult(old, new, memory, is_news=memory != self._memory)
        if self.look == "baseline" or self.reads_all:
            return found
        if self.cut_short or known or self.look == "first":
            return replace(found, gap=self.cut_short)
        if old:
            return replace(found, gap="No item was known, so only the first page fired")
        return self._after_turnover(found)

    def _is_known(self, item: Item) -> bool:
        return item.id in self._recorded or item.fingerprint in self._passed_over

    def _has_enough(self, last: Item) -> bool:
        if self.reads_all or self.look == "first":
            return False
        return self.pages == BASELINE_PAGES if self.look == "baseline" else self._is_known(last)

    def _where_history_begins(self, known: list[int]) -> int:
        if self.look == "baseline":
            return 0
        memory, is_one_page = self._memory, self.pages == 1 and self._has_reached_end
        if self.look == "first" or is_one_page or (memory and memory.has_reached_end):
            return len(self._items)
        if known and not (memory and self.reads_all):
            return known[-1] + 1
        # A journal may hold receipts from looks that read only one page, and left no memory.
        return len(self._items) if memory else len(self._first_page)

    def _has_newest_first(self, known: list[int]) -> bool:
        if self._poll.format == "feed" or self._poll.new_items == "first":
            return True
        if self.reads_all:
            return False
        has_new_before_known = bool(known) and known[-1] >= len(known)
        falls = _rise([item.id for item in reversed(self._first_page)])
        return self.pages > 1 or has_new_before_known or falls

    def _after_turnover(self, found: WalkResult) -> WalkResult:
        """No item is known. A queue does that all the time, but a window has then lost some."""
        before, now = self._memory.length if self._memory else 0, found.memory.length
        if self.pages > 1 or not before or now < max(before, 2):
            return found
        why = f"All {now} items were new, and there is no further page"
        if self._poll.format == "feed" or self._poll.new_items == "first":
            return replace(found, gap=why)
        return replace(found, doubt=why) if now == before else found


def _rise(ids: Sequence[str]) -> bool:
    if len(ids) > 1 and all(each.isdecimal() for each in ids):
        return all((len(a), a) < (len(b), b) for a, b in pairwise(ids))
    return len(ids) >= LEAST_RISING_TEXTS and all(a < b for a, b in pairwise(ids))
