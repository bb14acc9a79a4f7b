"""A command as the owner of runs: the daemon's run actor, with the few others that it needs."""

import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import trio

from actors.journal import relay
from actors.runs.owner import Observer, execute, heed_cancellations
from actors.runtime.live import Live
from archond import clock
from archond.coroutines import without_loop
from archond.journal import finally_commands, lifecycle, runs
from archond.model.changes import Sweep
from archond.model.run import Run
from archond.operations.cold import Cold
from archond.system.owners import LOOK_AT_JOURNAL

_WAIT_POLL_SECONDS = 0.1
_SWEEP_SECONDS = 5


def execute_here(
    cold: Cold, claimed: Sequence[Run], *, observer: Observer | None = None, stay: bool
) -> tuple[list[Run], bool]:
    """Execute claimed runs until each ends or pauses. With `stay`, wait out its timed waits.

    SIGINT, SIGTERM and SIGHUP stop their steps and fail them, resumably. Gives the runs as they
    then stand, and whether such a signal came.
    """
    interrupted = trio.run(_execute_with_actors, cold, claimed, observer, stay)
    ended = [without_loop(cold.read(partial(runs.get, run_id=run.id))) for run in claimed]
    for run in ended:
        if run.owner == cold.owner and run.status == "paused":
            without_loop(cold.commit(partial(lifecycle.hold, run_id=run.id, owner=None)))
    if without_loop(cold.read(finally_commands.any_owed)):
        cold.have_finally_run()
    return ended, interrupted


@asynccontextmanager
async def with_actors(cold: Cold) -> AsyncIterator[tuple[Live, trio.Nursery]]:
    """A runtime, and the nursery of the actors that it needs."""
    runtime = Live(cold)
    async with trio.open_nursery() as helpers:
        helpers.start_soon(runtime.journal.write)
        helpers.start_soon(runtime.keeper.run)
        helpers.start_soon(heed_cancellations, runtime)
        helpers.start_soon(relay.sweep, runtime, _SWEEP_SECONDS)
        if not runtime.journal.shared:
            helpers.start_soon(relay.tell_daemon, runtime)
        yield runtime, helpers
        helpers.cancel_scope.cancel()


async def _execute_with_actors(
    cold: Cold, claimed: Sequence[Run], observer: Observer | None, stay: bool
) -> bool:
    listened_for = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, LOOK_AT_JOURNAL)
    # A command under `nohup` must go on ignoring SIGHUP.
    heeded = [number for number in listened_for if signal.getsignal(number) != signal.SIG_IGN]
    with trio.open_signal_receiver(*heeded) as signals:
        async with with_actors(cold) as (runtime, helpers), trio.open_nursery() as executing:
            helpers.start_soon(_heed, signals, runtime, executing.cancel_scope)
            for run in claimed:
                executing.start_soon(_execute_through_waits, runtime, run, observer, stay)
    return executing.cancel_scope.cancel_called


async def _heed(signals: AsyncIterator[int], runtime: Live, executing: trio.CancelScope) -> None:
    async for number in signals:
        if number == LOOK_AT_JOURNAL:
            runtime.publish([Sweep()])
        else:
            executing.cancel()


async def _execute_through_waits(
    runtime: Live, run: Run, observer: Observer | None, stay: bool
) -> None:
    while run.owner == runtime.owner:
        if run.status == "running":
            run = await execute(runtime, run, hold=stay, observer=observer)
        elif run.is_ready(clock.now()):
            from archond.operations.runs.answers import ResumeRun, resume_run

            run = (await resume_run(runtime.operator, ResumeRun(run.id, "claim"))).run
        if run.status == "paused" and run.owner:
            await trio.sleep(_WAIT_POLL_SECONDS)
            run = await runtime.read(partial(runs.get, run_id=run.id))
