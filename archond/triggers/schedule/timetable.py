"""When a schedule is due. Times are seconds since the epoch, and the caller gives the present."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count, islice, takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from archond.model.base import Record
from archond.model.duration import check_duration, duration, duration_in_words
from archond.triggers.schedule.cron_line import AT_BOOT, NICKNAMES, plain_line

MAX_COUNTED_SLOTS = 10_000
"""Walking through every slot of a long outage would hold up the daemon."""

CLOCK_CORRECTION = 3 * 3600
"""A clock set back further than this was wrong, so the slots that it reached never happened."""

_DAY = 86_400


class DueSlot(Record, frozen=True):
    """The latest slot that is due. It fires once, also for the `missed` slots before it."""

    slot: float
    missed: int
    next_due: float


class Interval(Record, frozen=True):
    """Elapsed time, counted from the moment of enabling."""

    every: str

    def slots(self, after: float) -> Iterator[float]:
        return (after + step * duration(self.every) for step in count(1))

    def slots_from(self, due: float) -> Iterator[float]:
        return self.slots(due)

    def catch_up(self, due: float, now: float) -> DueSlot:
        missed = int((now - due) // duration(self.every))
        slot = due + missed * duration(self.every)
        return DueSlot(slot, missed, next(self.slots(slot)))

    def in_words(self) -> str:
        return f"Every {duration_in_words(self.every)}"


class Calendar(Record, frozen=True):
    """Times on a zone's wall clock: each `stride`th match of a cron line."""

    line: str
    zone: str
    stride: int = 1

    def slots(self, after: float) -> Iterator[float]:
        return islice(self._matches(after), 0, None, self.stride)

    def slots_from(self, due: float) -> Iterator[float]:
        """The slots that follow the slot `due`."""
        return islice(self._matches(due), self.stride - 1, None, self.stride)

    def catch_up(self, due: float, now: float) -> DueSlot:
        passed = takewhile(lambda slot: slot <= now, self.slots_from(due))
        slots = [due, *islice(passed, MAX_COUNTED_SLOTS)]
        next_due = next(self.slots_from(slots[-1]))
        if next_due <= now:
            return DueSlot(now, len(slots), next(self.slots(now)))
        return DueSlot(slots[-1], len(slots) - 1, next_due)

    def in_words(self) -> str:
        words = _explain(self.line)
        if self.stride > 1:
            words = words.replace("every day", f"every {self.stride} days")
        return f"{words} ({self.zone})"

    def _matches(self, after: float) -> Iterator[float]:
        start = datetime.fromtimestamp(after, ZoneInfo(self.zone))
        for match in CronSim(self.line, start):
            # Around a change of offset, cronsim can name an instant twice, or one that has passed.
            if match.timestamp() > after:
                after = match.timestamp()
                yield after


# A schedule's revision is the digest of its timetable, so these fields and their order are stored.
Timetable = Interval | Calendar


def is_too_far_ahead(table: Timetable, due: float, now: float) -> bool:
    """Whether `due` is so late that the clock must have been wrong when it was stored."""
    return due > next(table.slots_from(next(table.slots(now + CLOCK_CORRECTION))))


@lru_cache(maxsize=4096)
def timetable(every: str | None, at: str | None, cron: str | None, zone: str) -> Timetable:
    """Raises ValueError, naming the key and the fix."""
    _check_zone(zone)
    if cron is not None and every is None and at is None:
        return _from_cron(cron, zone)
    if cron is not None or every is None:
        raise ValueError("a schedule takes either `cron`, or `every` with an optional `at`")
    check_duration("every", every, "1s")
    if at is None:
        return Interval(every)
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", at):
        raise ValueError(f'at = {at!r} is not a time of day: write it as "03:30"')
    days, rest = divmod(duration(every), _DAY)
    if rest:
        raise ValueError(f'`at` needs `every` in whole days, such as "1d", not {every!r}')
    hour, minute = map(int, at.split(":"))
    return Calendar(f"{minute} {hour} * * *", zone, int(days))


@lru_cache(maxsize=4096)
def _explain(line: str) -> str:
    return CronSim(line, datetime.fromtimestamp(0, UTC)).explain()


def _from_cron(cron: str, zone: str) -> Calendar:
    calendar = Calendar(plain_line(cron), zone)
    try:
        next(calendar.slots(0))
    except CronSimError as error:
        raise ValueError(
            f"cron = {cron!r}: {error}. Write minute, hour, day of month, month and day of week, "
            f'as in "30 3 * * *", or one of {", ".join([*NICKNAMES, AT_BOOT])}'
        ) from error
    except StopIteration as error:
        raise ValueError(f"cron = {cron!r} names no day that exists") from error
    return calendar


def _check_zone(zone: str) -> None:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError) as error:
        import difflib

        nearest = difflib.get_close_matches(zone.title(), available_timezones(), 1, cutoff=0.5)
        example = nearest[0] if nearest else "Europe/Berlin"
        raise ValueError(f"timezone = {zone!r} is not a zone: try {example!r}") from error
