"""What fires next."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from archond import clock
from archond.clock import Timestamp
from archond.journal import global_pause, triggers
from archond.journal.paging import read_in_pages
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.base import View
from archond.model.duration import asked_seconds
from archond.model.global_pause import GlobalPause
from archond.model.signal import trigger_source
from archond.operations.base import Context, Limit, operation, own_host
from archond.triggers.file import read_triggers
from archond.triggers.interface import Trigger

_READ_AT_ONCE = 250


class AskUpcoming(View, frozen=True):
    within: str | None = None
    """A duration, for every time in it. Without one, each trigger's next time is given."""
    limit: Limit = 1000


class Due(View, frozen=True):
    at: Timestamp
    """In the past if it is overdue. For a poll, this is its next look."""
    name: str
    type: str
    description: str


class Upcoming(View, frozen=True):
    due: list[Due]
    more: bool
    """Whether the limit has left some out."""
    daemon: bool
    paused: GlobalPause | None


@operation("trigger.next", "read")
async def upcoming(context: Context, request: AskUpcoming) -> Upcoming:
    """When this host's enabled triggers fire next, in order."""
    within = asked_seconds("within", request.within)
    runtime, now = context.runtime, clock.now()
    config = await runtime.offload(lambda: read_triggers(runtime.home))
    enabled = [each for each in config.triggers.values() if each.enabled]
    host = own_host(runtime) or ""

    def stored(tx: Transaction, some: Sequence[Trigger]) -> list[Progress]:
        return [triggers.get(tx, trigger_source(host, each.name)) for each in some]

    def dues_of(trigger: Trigger, progress: Progress) -> Iterator[Due]:
        times = times_of(trigger, progress, clock.seconds(now))
        if within:
            times = takewhile(clock.after(now, within).__ge__, times)
        words = trigger.in_words()
        wanted = times if within else islice(times, 1)
        return (Due(at, trigger.name, trigger.type, words) for at in wanted)

    def first() -> list[Due]:
        merged = heapq.merge(*map(dues_of, enabled, progress), key=lambda due: due.at)
        return list(islice(merged, request.limit + 1))

    progress = await read_in_pages(runtime, enabled, _READ_AT_ONCE, stored)
    found, paused = await runtime.offload(first), await runtime.read(global_pause.current)
    return Upcoming(found[: request.limit], len(found) > request.limit, runtime.is_daemon, paused)


def times_of(trigger: Trigger, progress: Progress, now: float) -> Iterator[Timestamp]:
    """Each of its times, worked out only a little ahead of those that are taken."""
    if progress.revision != trigger.revision:
        progress = Progress(progress.source)
    given = 0
    while more := trigger.next_times(progress, now, 2 * given + 1)[given:]:
        yield from more
        given += len(more)
