"""Sleeping until a time of day, although trio's clock stands still while the machine sleeps."""

import time
from collections.abc import Callable

import trio

STEP_SECONDS = 0.05


class WallClock:
    """One reading serves every sleeper, so a thousand schedules idle as cheaply as one."""

    def __init__(self, read: Callable[[], float] = time.time) -> None:
        self.time = read
        self._offset = self.time() - trio.current_time()
        self._stepped = trio.Event()

    def check(self) -> float:
        """Wake the sleepers if the clock was set, or the machine has slept. Gives the step."""
        offset = self.time() - trio.current_time()
        if abs(step := offset - self._offset) > STEP_SECONDS:
            self._offset = offset
            self._stepped.set()
            self._stepped = trio.Event()
        return step

    async def sleep_until(self, moment: float) -> None:
        """Returns early after a step of the clock, so that the sleeper can check its time."""
        # The journal's times are cut to the millisecond, so waking on the dot would be too soon.
        with trio.move_on_after(max(0, moment - self.time()) + 0.001):
            await self._stepped.wait()
