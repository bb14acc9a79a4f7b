"""What is left of a run's time, as its owner counts it. Its child runs share it.

The keeper judges each step, since it alone sees when that really ends. The owner only refuses to
start another once the time is up, and ends a run that is then held up by anything else.
"""

import math
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import trio

T = TypeVar("T")

_WRAPPING_UP_SECONDS = 3
"""An owner that was itself frozen past the deadline has this long to see that all ended in time."""


class TimeLimit:
    def __init__(self, seconds: float = math.inf, reason: str = "") -> None:
        self.stop: Callable[[], None] = lambda: None
        """Cancels the run's execution."""
        self.exceeded: str | None = None
        """The reason, once it has stopped the run."""
        self._reason = reason
        self._deadline = trio.current_time() + seconds

    async def seconds_for_a_step(self) -> float | None:
        if (left := self._deadline - trio.current_time()) <= 0:
            await self.expire()
        return None if left == math.inf else left

    async def enforce_on(self, work: Callable[[], Awaitable[T]], stop: Callable[[], None]) -> T:
        self.stop = stop
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._enforce)
            result = await work()
            nursery.cancel_scope.cancel()
        return result

    async def _enforce(self) -> None:
        await trio.sleep_until(self._deadline)
        await trio.sleep(_WRAPPING_UP_SECONDS)
        await self.expire()

    async def expire(self, last_words: str = "") -> NoReturn:
        """`last_words` are those of a step that was cut off, and often say what it hung on."""
        said = f". Its output ends: {last_words}" if last_words else ""
        self.exceeded = self.exceeded or self._reason + said
        self.stop()
        await trio.sleep_forever()
