"""A list's items in the journal: which have receipts, and recording what a look has found."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from archond.journal import triggers
from archond.journal.paging import read_in_pages
from archond.journal.transaction import Transaction
from archond.model.signal import Signal
from archond.triggers.bound import BoundTrigger
from archond.triggers.poll.memory import PollMemory
from archond.triggers.poll.results import Item, as_baseline
from archond.triggers.poll.walk import WalkResult
from archond.triggers.runtime import LoopRuntime

ITEMS_AT_ONCE = 100
"""In one transaction, so that deliveries get in between."""


class ItemReceipts:
    def __init__(self, runtime: LoopRuntime, bound: BoundTrigger) -> None:
        self._runtime = runtime
        self._bound = bound
        self._recorded: set[str] = set()
        """The ids of the last look that have receipts, so that those are not looked up again."""

    async def among(self, items: Sequence[Item]) -> set[str]:
        """The ids of those that have a receipt."""
        found = {item.id for item in items} & self._recorded
        unsure = [item for item in items if item.id not in found]

        def look_up(tx: Transaction, some: Sequence[Item]) -> list[str]:
            return [item.id for item in some if self._bound.has_receipt(tx, item.delivery_id)]

        return found.union(await read_in_pages(self._runtime, unsure, ITEMS_AT_ONCE, look_up))

    async def record(self, found: WalkResult, recorded: set[str]) -> None:
        """`recorded` is all that `among` gave during the look."""
        self._recorded = recorded
        source, signals = self._bound.source, [*map(as_baseline, found.old), *found.new]

        def record(some: list[Signal], tx: Transaction) -> None:
            for signal in some:
                self._bound.record(tx, signal)

        def warn(tx: Transaction) -> None:
            missed = f"Items may have been missed before {tx.now}. {found.gap or found.doubt}"
            (triggers.note_gap if found.gap else triggers.note)(tx, source, missed)

        def finish(tx: Transaction) -> None:
            memory = triggers.get(tx, source).recall(PollMemory)
            triggers.remember(tx, source, replace(memory, items=found.memory))
            triggers.see(tx, source, "items")

        # First, since a look after a crash would find known items, and see no gap.
        if found.gap or found.doubt:
            await self._runtime.commit(warn)
        for at in range(0, len(signals), ITEMS_AT_ONCE):
            await self._runtime.commit(partial(record, signals[at : at + ITEMS_AT_ONCE]))
        if found.is_news:
            await self._runtime.commit(finish)
