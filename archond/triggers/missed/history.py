"""How far back a look reads GitHub's list, and in which order that list's deliveries happened.

An attempt can take a few minutes to appear, and may then stand below newer ones. To read those
minutes again at each look would cost a busy hook many pages. So there are two depths:

- A quick look reads down to the page with `newest`, the top of the last look's list.
- A deep look reads down to `settled`. One is due LATE_SECONDS after the last. What appears later
  still was sent after that last one, so that one's top (`settling`) becomes `settled`.

Our clock is never compared with GitHub's here.
"""

import math

from msgspec.structs import replace

from archond.model.base import Record
from archond.triggers.missed.github import KEPT_SECONDS, MAX_LISTED, HookAttempt

LATE_SECONDS = 15 * 60

Order = tuple[float, float]
"""Sorts deliveries from the oldest: seconds since the epoch, then the place in the list."""


class Bookmark(Record, frozen=True):
    """Where the looks have got to. None stands for the end of the list."""

    looked_at: float
    looked_deep_at: float
    newest: HookAttempt | None
    settling: HookAttempt | None
    settled: HookAttempt | None
    """This attempt and all below it are dealt with, or were there before the first look."""

    @classmethod
    def baseline(cls, listed: list[HookAttempt], now: float) -> "Bookmark":
        top = listed[0] if listed else None
        return cls(now, now, top, top, top)

    def is_enough(self, now: float, page: list[HookAttempt]) -> bool:
        """Whether a look that began at `now` need not read past this page."""
        last = self.settled if self._is_deep(now) else self.newest
        return last is not None and (
            page[-1].delivered_at < last.delivered_at or any(each.id == last.id for each in page)
        )

    def unsettled(self, listed: list[HookAttempt]) -> list[HookAttempt]:
        if (settled := self.settled) is None:
            return listed
        for place, each in enumerate(listed):
            if each.id == settled.id:
                return listed[:place]
        return [each for each in listed if each.delivered_at >= settled.delivered_at]

    def has_gap(self, listed: list[HookAttempt], now: float) -> bool:
        """Whether deliveries may have left the list before any look saw them."""
        if (newest := self.newest) and any(each.id == newest.id for each in listed):
            return False
        return now - self.looked_at > KEPT_SECONDS or len(listed) >= MAX_LISTED

    def after(self, listed: list[HookAttempt], now: float) -> "Bookmark":
        """Once a look that began at `now` has dealt with all that it listed."""
        top = listed[0] if listed else self.newest
        if self._is_deep(now):
            return Bookmark(now, now, top, settling=top, settled=self.settling)
        return replace(self, looked_at=now, newest=top)

    def _is_deep(self, now: float) -> bool:
        return not 0 <= now - self.looked_deep_at < LATE_SECONDS


def order_of(listed: list[HookAttempt]) -> dict[str, Order]:
    """By guid. A delivery happened when it was first tried, however often it was redelivered."""
    order: dict[str, Order] = {}
    for place, each in enumerate(reversed(listed)):
        if each.redelivery:  # Unless its original is here too, that is older than the whole list.
            order.setdefault(each.guid, (-math.inf, place))
        else:
            order[each.guid] = each.delivered_at.timestamp(), place
    return order
