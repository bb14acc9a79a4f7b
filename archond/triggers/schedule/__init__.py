"""A schedule fires at an interval or at the times of a cron line. Or at each boot."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from archond import clock
from archond.clock import Timestamp
from archond.config.home import Home
from archond.journal import triggers
from archond.journal.store import Work
from archond.journal.triggers import Progress
from archond.model.signal import Signal
from archond.triggers.bound import BoundTrigger
from archond.triggers.interface import NEXT_TIMES, Clues, KeyChanges, SampleEvent
from archond.triggers.keys import removing_rivals
from archond.triggers.runtime import LoopRuntime, TriggerRuntime
from archond.triggers.schedule.boots import boot_signal
from archond.triggers.schedule.cron_line import AT_BOOT
from archond.triggers.schedule.history import ScheduleMemory
from archond.triggers.schedule.settings import ScheduleSettings
from archond.triggers.schedule.slots import signal_for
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
        when = "At each boot" if self.is_at_boot else self.timetable().in_words()
        return f"{when}, with a jitter of {self.jitter}" if self.jitter else when

    def revision_settings(self) -> object:
        return AT_BOOT if self.is_at_boot else self.timetable()

    def check_ready(self, home: Home) -> None:
        """It needs nothing but the clock."""

    @property
    def events_outdate(self) -> bool:
        return True

    def next_times(
        self, progress: Progress, now: float, count: int = NEXT_TIMES
    ) -> list[Timestamp]:
        """A slot that is overdue comes first, as it fires when the daemon is back."""
        if self.is_at_boot:
            return []
        table, delay = self.timetable(), self.delay_for(progress.source)
        times_from = _remembered_times_from if count <= NEXT_TIMES else _times_from
        if progress.due_at is None:
            return times_from(table, next(table.slots(now)), delay, count)
        due = clock.seconds(progress.due_at) - progress.recall(ScheduleMemory).delay
        if due + delay > now:
            return times_from(table, due, delay, count)
        later = times_from(table, table.catch_up(due, now - delay).next_due, delay, count)
        return [clock.stamp(due + delay), *later][:count]

    def period(self, now: float) -> float | None:
        times = [clock.seconds(each) for each in self.next_times(Progress(""), now)]
        return times[1] - times[0] if times[1:] else None

    def sample_signals(
        self, home: Home, bound: BoundTrigger, event: SampleEvent, now: float
    ) -> list[Signal]:
        if self.is_at_boot:
            return [boot_signal(bound, clock.stamp(now))]
        slot = next(self.timetable().slots(now))
        return [signal_for(bound, DueSlot(slot, 0, slot))]

    async def run(self, runtime: LoopRuntime, bound: BoundTrigger) -> None:
        from archond.triggers.schedule.loop import follow_boots, follow_clock

        await (follow_boots if self.is_at_boot else follow_clock)(runtime, bound, self)

    def has_started(self, progress: Progress) -> bool:
        return (progress.seen if self.is_at_boot else progress.due_at) is not None

    async def start_without_daemon(self, runtime: TriggerRuntime, bind: Work[BoundTrigger]) -> None:
        """Note this boot, so that the next one fires whatever happens to the file."""
        if self.is_at_boot:
            from archond.system.platform import boot_id

            bound, boot = await runtime.commit(bind), await runtime.offload(boot_id)
            if not self.has_started(await runtime.commit(bound.progress)):
                await runtime.commit(lambda tx: triggers.see(tx, bound.source, boot))


def _times_from(table: Timetable, slot: float, delay: int, count: int) -> list[Timestamp]:
    slots = (slot, *islice(table.slots_from(slot), count - 1))
    return [clock.stamp(each + delay) for each in slots]


_remembered_times_from = lru_cache(maxsize=4096)(_times_from)
