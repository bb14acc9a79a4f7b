"""A schedule's keys."""

from typing import Annotated

from archond.model.duration import check_duration, duration
from archond.model.flags import flag
from archond.model.values import digest
from archond.triggers.interface import Trigger
from archond.triggers.keys import check_event_has
from archond.triggers.schedule.cron_line import AT_BOOT
from archond.triggers.schedule.timetable import Timetable, timetable


class ScheduleSettings(Trigger, frozen=True, kw_only=True):
    every: Annotated[str | None, flag("DURATION", "30s, 15m, 1h, 2d.")] = None
    at: Annotated[str | None, flag("HH:MM", "with --every in whole days.")] = None
    cron: Annotated[str | None, flag("LINE", "five fields, @daily and its kin, or @reboot.")] = None
    timezone: Annotated[str, flag("ZONE", "at first, that of this machine.")] = "UTC"
    catch_up: Annotated[
        bool, flag("", "run a slot that passed while down or asleep (default).")
    ] = True
    jitter: Annotated[
        str | None, flag("DURATION", "a delay of up to this, fixed for each host and trigger.")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_event_has(self.mapping, "time", "missed")
        check_duration("jitter", self.jitter, "1s", "7d")
        if not self.is_at_boot:
            self.timetable()

    @property
    def is_at_boot(self) -> bool:
        is_alone = self.every is None and self.at is None
        return is_alone and (self.cron or "").strip().lower() == AT_BOOT

    def timetable(self) -> Timetable:
        """Not for one that `is_at_boot`."""
        return timetable(self.every, self.at, self.cron, self.timezone)

    def delay_for(self, source: str) -> int:
        """In seconds. A source names the host and the trigger."""
        return int(digest(source), 16) % (int(duration(self.jitter)) + 1) if self.jitter else 0
