"""How far to read a list of many pages, and what to make of it. There is no I/O here.

A feed, or a list with `new_items = "first"`, is read up to the first page that *ends* in a known
item. A known item further up proves nothing, as it may be pinned there. A feed must first have
shown that its second page is not the newer one. If it is, the feed is read whole.

Any other list is read whole until it shows that it has the newest first: its ids or its times fall,
or new items have come in above all the others. From then on a look may stop early:

- at the first page, if that has the same items as before;
- at a page that ends in a known item, if the ids are numbers that fall and the known items stand as
  they stood. One that has moved up may have new ones below it, as in a list sorted by change;
- otherwise after ten pages, since a new item may have an old date, as a merged commit has.

All that is only evidence, so the baseline, and then one look each day, is a sweep. That takes
neither of the first two short cuts. If it finds an item that they would have hidden, they are never
taken again. When a sweep *has enough* by the rules above, it still reads on for as long as it can,
and whatever stops it then is no fault.

So a long list may have old items that were never seen. They move up when others are deleted, and
must not pass for new. They are told by their place: after the last known item. The end of a long
list proves nothing, since servers cut such lists off. In a list that had to be read to its end,
whatever is unknown is new.
"""

from collections.abc import Collection
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.model.base import Record
from archond.model.signal import Signal
from archond.triggers.poll.memory import ListMemory, Order
from archond.triggers.poll.order import falls, newest_times, rises
from archond.triggers.poll.results import MAX_ITEMS, Item, ItemPage
from archond.triggers.poll.settings import PollSettings

MAX_PAGES = 100
DEEP_PAGES = 10
MAX_REMEMBERED = 1000
REPEATS_IN_A_LOOP = 3
"""Pages in a row with only items that were read. One alone may be due to items that just came."""

Look = Literal["baseline", "first", "later"]


class WalkResult(Record, frozen=True):
    old: list[Signal]
    """To be recorded without starting anything."""
    new: list[Signal]
    """Oldest first."""
    memory: ListMemory
    is_news: bool
    """Whether `memory` differs from the last look's."""
    shows_news_on_top: bool
    """Whether a first page that stays the same means that nothing is new."""
    gap: str | None = None
    """Why items may be out of reach for good."""
    doubt: str | None = None
    """The same, for a list in which that may as well be normal."""


class Walk:
    """One look. `memory` is what the last one left, if any."""

    def __init__(
        self, poll: PollSettings, look: Look, memory: ListMemory | None, now: float
    ) -> None:
        paging: list[str | bool | None] = [poll.next, poll.next_parameter]
        self._poll = poll
        self.look = look
        self._remembers = memory is not None and memory.paging == paging
        self._before = memory if memory and self._remembers else ListMemory(paging)
        self._is_sweep = self._before.is_sweep_due(now)
        self._swept_at = now if self._is_sweep else self._before.swept_at
        self._passed_over = set(self._before.passed_over)
        self._items: dict[str, Item] = {}
        self._recorded: set[str] = set()
        self._top: list[str] = []
        self._page_ends: set[int] = set()
        self._repeats = 0
        self._has_reached_end = False
        self._is_long_and_falls = False
        self._first_span: tuple[Timestamp, Timestamp] | None = None
        self._pages_rise = False
        """Whether it is a feed whose second page is newer than its first."""
        self.pages = 0
        self.has_enough = False
        self.cut_short: str | None = None
        """Why it stopped before it should have."""

    def add(self, page: ItemPage, recorded: Collection[str], *, has_next: bool) -> bool:
        """Take a page, of whose items `recorded` have receipts. Says whether to read on."""
        self.pages += 1
        if self.pages == 1:
            self._top = [item.fingerprint for item in page.items[:MAX_REMEMBERED]]
            self._first_span = page.span
        elif self.pages == 2 and self._first_span and page.span and not self._poll.new_items:
            self._pages_rise = self._first_span[1] <= page.span[0] and self._first_span < page.span
        before = len(self._items)
        for item in page.items:
            self._items.setdefault(item.id, item)
        self._page_ends.add(len(self._items))
        self._recorded.update(recorded)
        self._repeats = self._repeats + 1 if len(self._items) == before else 0
        # Some servers link to a next page for ever, and mark the end with an empty one.
        self._has_reached_end = not (has_next and page.items)
        if self._has_reached_end:
            return False
        self.has_enough = self.has_enough or self._may_stop_at(page.items[-1])
        if self._repeats == REPEATS_IN_A_LOOP:
            self.stop("The pages loop: each shows the same items again")
        elif self.pages == MAX_PAGES or len(self._items) >= MAX_ITEMS:
            self.stop(f"A look reads at most {MAX_PAGES} pages, or {MAX_ITEMS:,} items")
        else:
            return not self.has_enough or (self._is_sweep and not self._poll.new_items)
        return False

    def stop(self, why: str) -> None:
        """The next page is out of reach."""
        self.cut_short = None if self.has_enough else why

    def findings(self, *, has_more: bool = False) -> WalkResult:
        """`has_more` is for a server that has further pages, and shows no way to them."""
        items = list(self._items.values())
        if self._pages_rise:
            pages = [items[start:end] for start, end in pairwise(sorted({0, *self._page_ends}))]
            items = [item for page in reversed(pages) for item in page]
        known = [place for place, item in enumerate(items) if self._is_known(item)]
        first_old = self._where_history_begins(known)
        new, old = (
            [item.signal for item in part if item.signal and item.id not in self._recorded]
            for part in (items[:first_old], items[first_old:])
        )
        arrivals = [
            at
            for at, each in enumerate(items[:first_old])
            if not self._is_known(each) and each.signal
        ]
        memory = self._memory(items, self._order(items, known, arrivals))
        if self._fires_from_the_bottom(items, known, memory.order):
            new.reverse()
        is_given = self._poll.has_new_items_first and not self._pages_rise
        is_on_top = is_given or memory.order == "newest_first"
        found = WalkResult(old, new, memory, memory != self._before, is_on_top)
        if self.look == "baseline" or self._poll.new_items == "anywhere":
            return found
        if self.cut_short or known or self.look == "first":
            return replace(found, gap=self.cut_short)
        if old:
            return replace(found, gap="No item was known, so only the first page fired")
        return self._after_turnover(found, has_more)

    def _is_known(self, item: Item) -> bool:
        return item.id in self._recorded or item.fingerprint in self._passed_over

    def _may_stop_at(self, last: Item) -> bool:
        if self._poll.new_items == "anywhere" or self.look == "first" or self._pages_rise:
            return False
        is_baseline, is_deep = self.look == "baseline", self.pages >= DEEP_PAGES
        if self._poll.has_new_items_first:
            is_sure = self._poll.new_items or self.pages > 1 or self._before.order == "newest_first"
            return is_deep if is_baseline else bool(is_sure) and self._is_known(last)
        before, items = self._before, list(self._items.values())
        if self.pages == DEEP_PAGES:
            self._is_long_and_falls = falls(items)
        if is_deep and not self._is_long_and_falls:
            return False
        if any(last.times.get(place, 0) > newest for place, newest in before.newest.items()):
            return False
        known = [item.fingerprint for item in items if self._is_known(item)]
        if is_deep:
            # The last one may be an old item that has moved up. Pinned ones fill at most a page.
            return is_baseline or self._is_known(last) or len(known) > len(self._top)
        if before.order != "newest_first" or self._is_sweep:
            return False
        is_undisturbed = all(a == b for a, b in zip(known, before.top, strict=False))
        is_numbered = all(item.id.isdecimal() for item in items) and falls(items, least_steps=1)
        return self._top == before.top or (self._is_known(last) and is_undisturbed and is_numbered)

    def _where_history_begins(self, known: list[int]) -> int:
        if self.look == "baseline":
            return 0
        is_one_page = self.pages == 1 and self._has_reached_end
        if self.look == "first" or is_one_page or self._before.has_reached_end:
            return len(self._items)
        if self._remembers:
            return known[-1] + 1 if known else len(self._items)
        # Earlier looks may have read only one page. What they missed long ago must not fire now.
        ends = (at for at in known if at + 1 in self._page_ends)
        return next(ends, known[-1]) + 1 if known else len(self._top)

    def _order(self, items: list[Item], known: list[int], arrivals: list[int]) -> Order:
        before = self._before
        if self._poll.new_items or self._pages_rise:
            return "unknown"
        if self._poll.format == "feed":
            return "newest_first" if self.pages > 1 else before.order
        was_hidden = self._is_sweep and arrivals and self._top == before.top
        if before.order == "scattered" or (before.order == "newest_first" and was_hidden):
            return "scattered"
        if falls(items):
            return "newest_first"
        if rises(items):
            return "unknown"
        if arrivals and known and self._has_reached_end:
            return "newest_first" if arrivals[-1] < known[0] else "unknown"
        return before.order

    def _memory(self, items: list[Item], order: Order) -> ListMemory:
        before, read = self._before, {item.fingerprint for item in items}
        passed_over = [item.fingerprint for item in items if not item.signal]
        kept = {} if self._has_reached_end else before.newest
        if not self._has_reached_end:
            passed_over += [each for each in before.passed_over if each not in read]
        return ListMemory(
            before.paging,
            self._top,
            passed_over[:MAX_REMEMBERED],
            (self._has_reached_end and not self.has_enough) or before.has_reached_end,
            order,
            newest_times(items, kept),
            self._swept_at,
        )

    def _fires_from_the_bottom(self, items: list[Item], known: list[int], order: Order) -> bool:
        if not self._poll.guesses_order:
            return self._poll.format == "feed" or self._poll.new_items == "first"
        if order == "newest_first" or falls(items, least_steps=1):
            return True
        has_new_before_known = known[-1] >= len(known) if known else self.pages > 1
        return has_new_before_known and not rises(items)

    def _after_turnover(self, found: WalkResult, has_more: bool) -> WalkResult:
        """No item is known. A queue does that all the time, but a window has then lost some."""
        before, now = len(self._before.top), len(self._top)
        if has_more:
            return replace(found, gap="All items were new, and the further pages were not read")
        if self.pages > 1 or not before or now < max(before, 2):
            return found
        why = f"All {len(self._items)} items were new, and there is no further page"
        if self._poll.has_new_items_first or (found.shows_news_on_top and now == before):
            return replace(found, gap=why)
        return replace(found, doubt=why) if now == before else found
