"""What a kind of trigger may ask of the process that it runs in: time, commits and threads."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeVar

from archond import clock
from archond.config.home import Home
from archond.journal import triggers
from archond.journal.transaction import Transaction

if TYPE_CHECKING:
    from archond.keeper.links import Keepers

T = TypeVar("T")


class TriggerRuntime(Protocol):
    """What a command has, as well as a daemon."""

    home: Home

    async def read(self, work: Callable[[Transaction], T]) -> T: ...

    async def commit(self, work: Callable[[Transaction], T]) -> T:
        """Return once `work` is durable. If it raises, it is undone."""

    async def offload(self, work: Callable[[], T]) -> T:
        """Do something slow without holding up others."""

    async def sleep(self, seconds: float) -> None: ...


class LoopRuntime(TriggerRuntime, Protocol):
    """What a trigger's actor gives to its loop, which runs under trio."""

    keeper: "Keepers"
    behind: set[str]
    """The sources whose live deliveries are deferred, as `missed/` explains."""

    def time(self) -> float:
        """The wall clock, in seconds since the epoch."""

    async def sleep_until(self, moment: float) -> None:
        """By the wall clock. Returns early if that clock is set, or the machine has slept."""

    async def in_own_thread(self, work: Callable[[], T]) -> T:
        """For work that may hang, as on a dead mount. It then holds up no other trigger."""


async def repeat(runtime: LoopRuntime, source: str, step: Callable[[Transaction], float]) -> None:
    while True:
        await take_step(runtime, source, step)


async def take_step(
    runtime: LoopRuntime, source: str, step: Callable[[Transaction], float]
) -> float:
    """Commit `step`, sleep until the time that it gives, and give that time.

    A step may be called early, or twice, so it must look in the journal to see whether it is due.
    """

    def attempt(tx: Transaction) -> tuple[float, float]:
        triggers.note_attempt(tx, source, None)
        return step(tx), clock.seconds(tx.now)

    due, then = await runtime.commit(attempt)
    if runtime.time() > then - 1:  # Or else the clock was set back during the commit.
        await runtime.sleep_until(due)
    return due
