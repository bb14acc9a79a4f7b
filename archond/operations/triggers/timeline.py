"""What ran in each of the last 24 hours, and what is due in each of the next."""

from collections.abc import Iterator
from itertools import groupby, islice, takewhile

from archond import clock
from archond.clock import Timestamp
from archond.journal import activity, listing, triggers
from archond.journal.activity import BusyPeriod
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.base import View
from archond.operations.base import Context, operation, own_source
from archond.operations.triggers.upcoming import times_of
from archond.triggers.file import read_triggers
from archond.triggers.interface import Trigger

HOUR = 3600
HOURS_EACH_WAY = 24
HOURS = 2 * HOURS_EACH_WAY + 1
"""With the present one."""


class AskTimeline(View, frozen=True):
    names: list[str] = []


class DueHour(View, frozen=True):
    period: int
    at: Timestamp
    """The first time in it."""
    has_others: bool


class Track(View, frozen=True):
    """A `period` counts the hours from the timeline's start."""

    name: str | None
    """None for all runs, whatever started them."""
    past: list[BusyPeriod]
    ahead: list[DueHour]


class Timeline(View, frozen=True):
    start: Timestamp
    """A whole hour."""
    now: Timestamp
    tracks: list[Track]


@operation("trigger.timeline", "read")
async def timeline(context: Context, request: AskTimeline) -> Timeline:
    """A track for each of these triggers, and one for all runs."""
    runtime, now = context.runtime, clock.now()
    start = (clock.seconds(now) // HOUR - HOURS_EACH_WAY) * HOUR
    config = await runtime.offload(lambda: read_triggers(runtime.home))
    chosen = [config.triggers[name] for name in request.names if name in config.triggers]
    sources = [own_source(runtime, each.name) for each in chosen]

    def look(tx: Transaction) -> tuple[list[list[BusyPeriod]], list[Progress]]:
        edges, numbers = [], listing.seqs(tx)
        for hour in range(HOURS_EACH_WAY + 1):
            edges.append(listing.first_since(tx, clock.stamp(start + hour * HOUR), numbers))
            numbers = range(edges[-1], numbers.stop)
        return (
            [activity.busy_periods(tx, each, [*edges, numbers.stop]) for each in (*sources, None)],
            [triggers.get(tx, source) for source in sources],
        )

    (*pasts, everything), progress = await runtime.read(look)

    def tracks() -> list[Track]:
        return [
            Track(each.name, past, [*_due_hours(each, its_progress, start, clock.seconds(now))])
            for each, past, its_progress in zip(chosen, pasts, progress, strict=True)
        ]

    own = await runtime.offload(tracks)
    return Timeline(clock.stamp(start), now, [*own, Track(None, everything, [])])


def _due_hours(trigger: Trigger, progress: Progress, start: float, now: float) -> Iterator[DueHour]:
    """Of a trigger that is due very often, each later hour is asked only for its first two."""
    if not trigger.enabled:
        return

    def hour_of(at: Timestamp) -> int:
        return int((max(now, clock.seconds(at)) - start) // HOUR)

    within = takewhile(lambda at: hour_of(at) < HOURS, times_of(trigger, progress, now))
    times = list(islice(within, HOURS))
    for hour in range(hour_of(times[-1]), HOURS) if len(times) == HOURS else ():
        first_two = trigger.next_times(Progress(progress.source), start + hour * HOUR - 0.001, 2)
        times += [at for at in first_two if hour_of(at) == hour and at > times[-1]]
    for hour, alike in groupby(times, hour_of):
        first, *others = alike
        yield DueHour(hour, first, bool(others))
