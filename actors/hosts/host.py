"""The host: prepares its requests, wakes its paused runs, and picks up after dead owners."""

import math
import time
from functools import partial

import trio

from actors.runtime.live import Live
from archond import clock
from archond.journal import runs, timers
from archond.model.changes import CancelRequested, RequestArrived, TopicChanged, WakeTimeSet
from archond.operations.runs import dispatch, preparing, recovery, stopping
from archond.system.owners import describe_daemon

RECOVERY_SECONDS = 3
"""How soon the death of a detached owner is noticed."""

_LONGEST_SLEEP = 30
"""The monotonic clock stands still while a machine sleeps, so look at the wall clock this often."""
_EDIT_SECONDS = 1
"""How soon requests that wait for `agents.eventRate` see an edit of it, which nothing announces."""


async def take_up_host(runtime: Live) -> None:
    """Prepare the host's requests, as soon as there is a host: `archon init` may follow `serve`."""
    with runtime.changes.subscribe(TopicChanged) as mailbox:
        while runtime.host is None:
            await mailbox.take()
            runtime.host = runtime.triggers.host
    describe_daemon(runtime.home, runtime.owner, runtime.host)
    await prepare_requests(runtime, runtime.host)


async def prepare_requests(runtime: Live, host: str) -> None:
    with runtime.changes.subscribe(RequestArrived) as mailbox:
        while True:
            await mailbox.take()
            await preparing.prepare(runtime, host)


async def wake_paused_runs(runtime: Live) -> None:
    """Sleep until a paused run, a retry, a rate or the end of a pause is due, and put it in line.

    Resource actors start it.
    """
    home = runtime.home.id
    with runtime.changes.subscribe(WakeTimeSet, look_first=False) as mailbox:
        while True:
            wake_at = await runtime.read(partial(timers.next_due, home=home))
            wait = clock.seconds(wake_at) - time.time() if wake_at else math.inf
            if wait > 0:
                is_at_rate = wake_at and await dispatch.follow_event_rate(runtime)
                await mailbox.take(
                    within=min(wait, _EDIT_SECONDS if is_at_rate else _LONGEST_SLEEP)
                )
            else:
                await runtime.commit(partial(timers.wake_due, home=home, is_daemon=True))


async def recover_from_deaths(runtime: Live) -> None:
    while True:
        await recovery.recover(runtime)
        await trio.sleep(RECOVERY_SECONDS)


async def pass_on_cancellations(runtime: Live) -> None:
    """A command on another home can't signal the detached owners of this one."""
    with runtime.changes.subscribe(CancelRequested, look_first=False) as mailbox:
        while True:
            for change in await mailbox.take():
                if isinstance(change, CancelRequested):
                    run = await runtime.read(partial(runs.get, run_id=change.run_id))
                    await stopping.nudge_owner(runtime, run)
