"""A delivery that is taken in late yields to a newer one that outdates it.

Under `overlap = "latest"` any newer one of its lane does. Otherwise only a newer push of the same
branch does, or the old commit would be deployed last.
"""

import math
from functools import partial

from msgspec.structs import replace

from archond import clock
from archond.journal import receipts
from archond.journal.receipts import RecentRequest
from archond.model.binding import Binding
from archond.model.signal import FETCHED, Match, Signal
from archond.triggers.missed.history import Order
from archond.triggers.runtime import TriggerRuntime

UNLISTED_RECEIPTS = 1000
"""Allows for live deliveries that GitHub does not list yet, and for firings by hand."""

_Rivals = tuple[str, str, str | None]
"""Requests of which only the newest counts: a binding's id, a lane, and perhaps a pushed ref."""


def _rivals(binding: Binding, lane: str, pushed_ref: str | None) -> _Rivals | None:
    if binding.overlap == "latest":
        return binding.binding_id, lane, None
    if pushed_ref:
        return binding.binding_id, lane, pushed_ref
    return None


class Overtaking:
    """For one look, while the source is behind: nothing else gives it receipts then."""

    def __init__(self, runtime: TriggerRuntime, source: str, order: dict[str, Order]) -> None:
        self._runtime, self._source, self._order = runtime, source, order
        self._newest: dict[_Rivals, tuple[Order, str]] | None = None

    async def applied_to(self, signal: Signal, guid: str) -> Signal:
        matches = [await self._yielding(each, signal.pushed_ref, guid) for each in signal.matches]
        return replace(signal, matches=matches)

    async def _yielding(self, match: Match, pushed_ref: str | None, guid: str) -> Match:
        lane = receipts.lane_of(match.binding, match.event_inputs)
        if (rivals := _rivals(match.binding, lane, pushed_ref)) is None:
            return match
        if self._newest is None:
            self._newest = await self._newest_requests()
        if (newest := self._newest.get(rivals)) and self._order[guid] < newest[0]:
            return replace(match, superseded_by=newest[1])
        return match

    async def _newest_requests(self) -> dict[_Rivals, tuple[Order, str]]:
        newest: dict[_Rivals, tuple[Order, str]] = {}
        before = None
        for _ in range(0, len(self._order) + UNLISTED_RECEIPTS, receipts.RECENT_AT_ONCE):
            read = partial(receipts.recent_requests, source=self._source, before=before)
            if not (page := await self._runtime.read(read)):
                break
            before = page[-1].seq
            for each in page:
                if each.id and each.binding and each.delivery_id:
                    found = self._order_of(each), each.id
                    if rivals := _rivals(each.binding, each.lane or "", each.pushed_ref):
                        newest[rivals] = max(found, newest.get(rivals, found))
            await self._runtime.sleep(0)  # Lets deliveries in between.
        return newest

    def _order_of(self, request: RecentRequest) -> Order:
        if request.delivery_id in self._order:
            return self._order[request.delivery_id]
        if request.digest == FETCHED:  # By an earlier look, so it is further down the list.
            return 0, 0
        return clock.seconds(request.received_at), math.inf
