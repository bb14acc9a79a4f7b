"""A host's work: having its requests prepared, admitting them, and starting their runs."""

from collections.abc import Sequence
from functools import partial

from archond import clock
from archond.config.settings import read_settings
from archond.journal import admission, line, requests, spending, timers
from archond.journal.transaction import Transaction
from archond.model.base import Name, View
from archond.model.changes import LaneChanged
from archond.model.run import Run
from archond.operations.base import Context, Runtime, operation
from archond.operations.runs.finally_commands import is_any_startable
from archond.operations.runs.preparing import Rejection, prepare
from archond.operations.runs.recovery import recover

_LANES_AT_ONCE = 50


class Drain(View, frozen=True):
    host_id: Name


class Drained(View, frozen=True, omit_defaults=True):
    host_id: str
    drained: bool
    rejected: list[Rejection] = []


@operation("request.drain", "admin")
async def drain(context: Context, request: Drain) -> Drained:
    """Recover what is provably dead, then prepare and start all that a host can."""
    runtime, host = context.runtime, request.host_id
    read_settings(runtime.home)  # A slip in it must stop the drain, and not reject each request.
    await recover(runtime)
    home = runtime.home.id
    if (due := await runtime.read(partial(timers.next_due, home=home))) and due <= clock.now():
        await runtime.commit(partial(timers.wake_due, home=home, is_daemon=runtime.is_daemon))
    if due:
        await follow_event_rate(runtime)
    rejected = await prepare(runtime, host)
    await admit(runtime, host, await runtime.read(lambda tx: list(line.busy_lanes(tx))))
    if not runtime.is_daemon and await runtime.read(
        partial(is_any_startable, home=runtime.home, host=host)
    ):
        from archond.system.program import start_finally_runner

        start_finally_runner(runtime.home, host)
    return Drained(host, drained=True, rejected=rejected)


async def follow_event_rate(runtime: Runtime) -> bool:
    """Apply an edit of `agents.eventRate` to the requests that wait for it. True if any did."""
    home = runtime.home.id
    if reached := await runtime.read(partial(spending.event_rates_reached, home=home)):
        rate = read_settings(runtime.home).agents.event_rate
        if {*reached.values()} != {rate}:
            await runtime.commit(partial(spending.follow_event_rate, home=home, event_rate=rate))
    return bool(reached)


async def dispatch_receipt(context: Context, host: str, receipt_id: str) -> None:
    """Act as `host` until each of a receipt's requests has started, waits in line or is settled.

    A cold command drains the whole host first, since nothing else may.
    """
    runtime = context.runtime

    def lanes(tx: Transaction) -> list[LaneChanged]:
        made = requests.of_receipt(tx, receipt_id)
        waiting = [each for each in made if each.host == host and each.status == "queued"]
        return [LaneChanged(each.binding.resource, each.lane) for each in waiting]

    if not runtime.is_daemon:
        await drain(context, Drain(host))
    await prepare(runtime, host, receipt_id)
    await admit(runtime, host, await runtime.read(lanes))


async def admit(runtime: Runtime, host: str | None, lanes: Sequence[LaneChanged]) -> None:
    starter = starter_of(runtime, host)
    for first in range(0, len(lanes), _LANES_AT_ONCE):
        some = lanes[first : first + _LANES_AT_ONCE]
        await runtime.start(await runtime.commit(partial(advance, starter, some)))


def starter_of(runtime: Runtime, host: str | None) -> admission.Starter:
    settings = read_settings(runtime.home)
    return admission.Starter(
        home=runtime.home.id,
        host=host,
        limit=settings.max_concurrent_runs,
        owner=runtime.owner if runtime.is_daemon else None,
        event_rate=settings.agents.event_rate,
    )


def advance(starter: admission.Starter, lanes: Sequence[LaneChanged], tx: Transaction) -> list[Run]:
    return [run for at in lanes for run in admission.advance(tx, at.resource, at.lane, starter)]
