"""The loop of a poll that has a command or a URL to look at."""

from functools import partial

from archond import clock
from archond.errors import ArchonError, Invalid
from archond.journal import receipts, triggers
from archond.journal.transaction import Transaction
from archond.triggers.bound import BoundTrigger
from archond.triggers.poll.results import MAX_RESULT_BYTES, Look, ResultReader
from archond.triggers.poll.settings import PollSettings
from archond.triggers.poll.targets import fetch_url, masked, run_command, stop_leftover_command
from archond.triggers.runtime import LoopRuntime

ITEMS_AT_ONCE = 100
"""In one commit, so that deliveries get in between."""


class PollLoop:
    def __init__(self, runtime: LoopRuntime, bound: BoundTrigger, poll: PollSettings) -> None:
        self._runtime = runtime
        self._bound = bound
        self._poll = poll
        self._reader = ResultReader(bound.source, poll, bound.binding)

    async def run(self) -> None:
        runtime = self._runtime
        if self._poll.command:
            await stop_leftover_command(runtime, self._poll)
        while True:
            progress = await runtime.commit(self._bound.progress)
            due = clock.seconds(progress.due_at) if progress.due_at else 0
            # A wait longer than the pause dates from other settings or a wrong clock: skip it.
            while 0 < due - runtime.time() <= self._poll.pause_after(progress.failures):
                await runtime.sleep_until(due)
            try:
                problem = await self._look(progress.seen)
            except ArchonError as error:
                problem = str(error)
            await runtime.commit(partial(self._plan_next_look, problem))

    async def _look(self, seen: str | None) -> str | None:
        """Fire for whatever is new. Gives what was wrong with an item, if anything was."""
        runtime, poll = self._runtime, self._poll
        result = await (
            fetch_url(runtime, poll)
            if poll.url
            else run_command(runtime, poll, self._bound.binding)
        )
        if len(result) > MAX_RESULT_BYTES:
            raise Invalid(f"The result is larger than {MAX_RESULT_BYTES // 2**20} MiB")
        baseline = seen is None and poll.first_look == "baseline"
        look = await runtime.offload(lambda: self._reader.read(result, baseline=baseline))
        if look.seen != seen:
            for first in range(0, len(look.signals) or 1, ITEMS_AT_ONCE):
                await runtime.commit(partial(self._record, look, first))
        return look.problem and await masked(runtime, poll, self._bound.binding, look.problem)

    def _record(self, look: Look, first: int, tx: Transaction) -> None:
        for signal in look.signals[first : first + ITEMS_AT_ONCE]:
            # A list shows its old items again at every look. Those are not counted as duplicates.
            item = signal.delivery_id
            if not (item and receipts.id_for_delivery(tx, signal.source, item)):
                self._bound.record(tx, signal)
        if first + ITEMS_AT_ONCE >= len(look.signals):
            triggers.see(tx, self._bound.source, look.seen)

    def _plan_next_look(self, problem: str | None, tx: Transaction) -> None:
        source = self._bound.source
        triggers.note_attempt(tx, source, problem)
        pause = self._poll.pause_after(triggers.get(tx, source).failures)
        triggers.move(tx, source, clock.seconds(tx.now) + pause)
