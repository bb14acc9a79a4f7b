"""Which slots a schedule has fired, so that a clock that is set back neither repeats nor stops it.

The next due time alone can't say. A clock that was two hours ahead for a moment leaves it two hours
away, though none of the slots on the way has fired. So the slots that did fire are kept, as
unbroken stretches, and after a step back the schedule goes on with the first slot outside them.
"""

from msgspec.structs import replace

from archond.model.base import Record
from archond.triggers.schedule.timetable import CLOCK_CORRECTION, Interval, Timetable

STRETCHES_KEPT = 8
INTERVAL_CORRECTION = 60
"""An interval is elapsed time, so it waits no longer than this for the clock to catch up."""
_SAME_SLOT = 0.002
"""A due time is stored to the millisecond."""


class ScheduleMemory(Record, frozen=True):
    planned_at: float = 0
    """What the clock said when the due time was stored."""
    delay: int = 0
    """The jitter in that due time."""
    fired: list[tuple[float, float]] = []
    """The first and last slot of each stretch, the latest to fire last."""

    def has_fired(self, slot: float) -> bool:
        return self._stretch_end(slot) is not None

    def with_fired(self, table: Timetable, slot: float) -> "ScheduleMemory":
        if self.fired:
            first, last = self.fired[-1]
            if abs(next(table.slots_from(last)) - slot) < _SAME_SLOT:
                return replace(self, fired=[*self.fired[:-1], (first, slot)])
        return replace(self, fired=[*self.fired, (slot, slot)][-STRETCHES_KEPT:])

    def set_back_to(self, table: Timetable, now: float) -> "ScheduleMemory":
        """Without the stretches that are too far ahead to wait for."""
        patience = INTERVAL_CORRECTION if isinstance(table, Interval) else CLOCK_CORRECTION
        return replace(self, fired=[each for each in self.fired if each[1] <= now + patience])

    def first_unfired(self, table: Timetable, slot: float) -> float:
        """`slot`, or else the first one after it that has not fired."""
        while (last := self._stretch_end(slot)) is not None:
            slot = next(table.slots_from(last))
        return slot

    def _stretch_end(self, slot: float) -> float | None:
        around = (last for first, last in self.fired if first <= slot <= last)
        return next(around, None)
