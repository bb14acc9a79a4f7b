"""Under `overlap = "latest"`, a delivery that is taken in late yields to any newer one."""

import math
from functools import partial

from msgspec.structs import replace

from archond import clock
from archond.journal import receipts
from archond.journal.receipts import RecentRequest
from archond.model.signal import FETCHED, Match, Signal
from archond.triggers.missed.history import Order
from archond.triggers.runtime import TriggerRuntime

UNLISTED_RECEIPTS = 1000
"""Allows for live deliveries that GitHub does not list yet, and for firings by hand."""

_Lane = tuple[str, str]
"""A binding's id, and a lane of it."""


class Overtaking:
    """For one look, while the source is behind: nothing else gives it receipts then."""

    def __init__(self, runtime: TriggerRuntime, source: str, order: dict[str, Order]) -> None:
        self._runtime, self._source, self._order = runtime, source, order
        self._newest: dict[_Lane, tuple[Order, str]] | None = None

    async def applied_to(self, signal: Signal, guid: str) -> Signal:
        if all(match.binding.overlap != "latest" for match in signal.matches):
            return signal
        if self._newest is None:
            self._newest = await self._newest_requests()
        newest = self._newest

        def yielding(match: Match) -> Match:
            lane = match.binding.binding_id, receipts.lane_of(match.binding, match.event_inputs)
            is_older = lane in newest and self._order[guid] < newest[lane][0]
            if is_older and match.binding.overlap == "latest":
                return replace(match, superseded_by=newest[lane][1])
            return match

        return replace(signal, matches=list(map(yielding, signal.matches)))

    async def _newest_requests(self) -> dict[_Lane, tuple[Order, str]]:
        newest: dict[_Lane, tuple[Order, str]] = {}
        before = None
        for _ in range(0, len(self._order) + UNLISTED_RECEIPTS, receipts.RECENT_AT_ONCE):
            read = partial(receipts.recent_requests, source=self._source, before=before)
            if not (page := await self._runtime.read(read)):
                break
            before = page[-1].seq
            for each in page:
                if each.id and each.binding and each.delivery_id:
                    lane, found = (each.binding.binding_id, each.lane or ""), self._order_of(each)
                    newest[lane] = max((found, each.id), newest.get(lane, (found, each.id)))
            await self._runtime.sleep(0)  # Lets deliveries in between.
        return newest

    def _order_of(self, request: RecentRequest) -> Order:
        if request.delivery_id in self._order:
            return self._order[request.delivery_id]
        if request.digest == FETCHED:  # By an earlier look, so it is further down the list.
            return 0, 0
        return clock.seconds(request.received_at), math.inf
