"""The actor of one trigger, whatever its kind: it binds the trigger, and runs the kind's loop."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import trio

from actors.runtime.live import Live
from actors.runtime.wall_clock import WallClock
from archond.errors import ArchonError
from archond.journal import triggers
from archond.journal.store import Work
from archond.journal.transaction import Transaction
from archond.model.signal import trigger_source
from archond.triggers.bound import BoundTrigger
from archond.triggers.file import TriggersFile
from archond.triggers.interface import Trigger
from archond.triggers.runtime import LoopRuntime

T = TypeVar("T")

STARTS_AT_ONCE = 10
"""Each trigger begins with commits, and deliveries must not queue behind them all."""


class TriggerActors:
    def __init__(self, runtime: Live, wall: WallClock) -> None:
        self._runtime = runtime
        self._wall = wall
        self._starting = trio.CapacityLimiter(STARTS_AT_ONCE)

    def loop_runtime(self) -> LoopRuntime:
        return _LoopRuntime(self._runtime, self._wall)

    async def run(self, host: str, config: TriggersFile, trigger: Trigger) -> None:
        """A failure is stored for the trigger's status, and raised for its supervisor."""
        runtime = self._runtime

        def take_up(tx: Transaction) -> BoundTrigger:
            bound = config.bind(tx, runtime.home, host, trigger)
            bound.progress(tx)  # Stores its revision, by which `trigger enable` sees it in force.
            return bound

        try:
            async with self._starting:
                bound = await runtime.commit(take_up)
            await trigger.run(self.loop_runtime(), bound)
        except Exception as error:
            reason = str(error) if isinstance(error, ArchonError) else repr(error)
            source = trigger_source(host, trigger.name)
            with suppress(ArchonError):
                await runtime.commit(lambda tx: triggers.note_attempt(tx, source, reason))
            raise


class _LoopRuntime:
    """The process's runtime, with the wall clock and a thread for one trigger alone."""

    def __init__(self, runtime: Live, wall: WallClock) -> None:
        self.home = runtime.home
        self.keeper = runtime.keeper
        self.behind = runtime.behind
        self._runtime = runtime
        self._wall = wall

    async def read(self, work: Work[T]) -> T:
        return await self._runtime.read(work)

    async def commit(self, work: Work[T]) -> T:
        return await self._runtime.commit(work)

    async def offload(self, work: Callable[[], T]) -> T:
        return await self._runtime.offload(work)

    async def sleep(self, seconds: float) -> None:
        await self._runtime.sleep(seconds)

    def time(self) -> float:
        return self._wall.time()

    async def sleep_until(self, moment: float) -> None:
        await self._wall.sleep_until(moment)

    async def in_own_thread(self, work: Callable[[], T]) -> T:
        return await trio.to_thread.run_sync(work, limiter=self._thread, abandon_on_cancel=True)

    @cached_property
    def _thread(self) -> trio.CapacityLimiter:
        return trio.CapacityLimiter(1)
