"""A run stands still while the machine sleeps, and must not be called stuck for that."""

import math
from collections.abc import Callable

import trio

SLEEP_SECONDS = 60
"""If the wall clock has run this much further than ours, the machine has slept."""
AFTER_SLEEP_SECONDS = 300
"""Runs stood still meanwhile, and get this long to end before they are called stuck or overdue."""


class Waking:
    """Notices that the machine has slept, by the wall clock having run ahead of ours."""

    def __init__(self, wall_time: Callable[[], float]) -> None:
        self._time = wall_time
        self._offset = wall_time() - trio.current_time()
        self._woke_at = -math.inf

    def rested_at(self) -> float:
        """From when a run that takes too long can't blame that on a sleep."""
        now = self._time()
        if (offset := now - trio.current_time()) - self._offset > SLEEP_SECONDS:
            self._woke_at = now
        self._offset = offset
        return self._woke_at + AFTER_SLEEP_SECONDS if self._woke_at <= now else -math.inf
