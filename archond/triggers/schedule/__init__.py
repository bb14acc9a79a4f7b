"""A schedule fires by the clock: at an interval, or at the times of a cron line."""

from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from archond import clock
from archond.clock import Timestamp
from archond.config.home import Home
from archond.journal.triggers import Progress
from archond.model.signal import Signal
from archond.triggers.bound import BoundTrigger
from archond.triggers.interface import NEXT_TIMES, Clues, KeyChanges, SampleEvent
from archond.triggers.keys import removing_rivals
from archond.triggers.runtime import LoopRuntime, repeat
from archond.triggers.schedule.settings import ScheduleSettings
from archond.triggers.schedule.slots import fire_if_due, signal_for
from archond.triggers.schedule.timetable import DueSlot, Timetable


class Schedule(ScheduleSettings, frozen=True):
    @classmethod
    def clues(cls) -> Clues:
        return Clues(("cron", "at"), "--cron or --every", shared_keys=("every",))

    @classmethod
    def complete_changes(
        cls, given: KeyChanges, old: Mapping[str, Any], local_zone: str | None
    ) -> KeyChanges:
        changes = removing_rivals(given, {"cron": ("every", "at"), "every": ("cron",)})
        if (given.get("cron") or given.get("at")) and "timezone" not in {*old, *given}:
            changes["timezone"] = local_zone
        return changes

    def in_words(self) -> str:
        return self.timetable().in_words()

    def revision_settings(self) -> object:
        return self.timetable()

    def check_ready(self, home: Home) -> None:
        """It needs nothing but the clock."""

    def next_times(self, progress: Progress, now: float) -> list[Timestamp]:
        """A slot that is overdue comes first, as it fires when the daemon is back."""
        table, due_at = self.timetable(), progress.due_at
        if due_at is None:
            return _times_from(table, next(table.slots(now)))
        if (due := clock.seconds(due_at)) > now:
            return _times_from(table, due)
        return [due_at, *_times_from(table, table.catch_up(due, now).next_due)][:NEXT_TIMES]

    def sample_signals(
        self, home: Home, bound: BoundTrigger, event: SampleEvent, now: float
    ) -> list[Signal]:
        slot = next(self.timetable().slots(now))
        return [signal_for(bound, DueSlot(slot, 0, slot))]

    async def run(self, runtime: LoopRuntime, bound: BoundTrigger) -> None:
        await repeat(runtime, bound.source, partial(fire_if_due, bound=bound, schedule=self))

    def has_started(self, progress: Progress) -> bool:
        return progress.due_at is not None


@lru_cache(maxsize=4096)
def _times_from(table: Timetable, slot: float) -> list[Timestamp]:
    return [clock.stamp(each) for each in (slot, *islice(table.slots_from(slot), NEXT_TIMES - 1))]
