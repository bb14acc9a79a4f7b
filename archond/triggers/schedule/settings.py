"""A schedule's keys."""

from typing import Annotated

from archond.model.flags import flag
from archond.triggers.interface import Trigger
from archond.triggers.keys import check_event_has
from archond.triggers.schedule.timetable import Timetable, timetable


class ScheduleSettings(Trigger, frozen=True, kw_only=True):
    every: Annotated[str | None, flag("DURATION", "30s, 15m, 1h, 2d.")] = None
    at: Annotated[str | None, flag("HH:MM", "with --every in whole days.")] = None
    cron: Annotated[str | None, flag("LINE", "five fields, or @daily and its kin.")] = None
    timezone: Annotated[str, flag("ZONE", "at first, that of this machine.")] = "UTC"
    catch_up: bool = True
    """Whether a slot that passed while the daemon was down or asleep still fires."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_event_has(self.inputs, "time", "missed")
        self.timetable()

    def timetable(self) -> Timetable:
        return timetable(self.every, self.at, self.cron, self.timezone)
