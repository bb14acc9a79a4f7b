"""Gives each admitted run its owner: an actor in this daemon, or a detached process."""

from contextlib import suppress
from functools import partial

import trio

from actors.runs.finally_commands import start_finally_commands
from actors.runs.owner import execute, heed_cancellations, patiently
from actors.runtime.live import Children, Live
from archond.errors import Conflict, Unavailable
from archond.journal import lifecycle, listing
from archond.log import log
from archond.model.run import Run
from archond.operations.runs.recovery import recover_run, remove_old_records, stop_abandoned
from archond.system.program import start_detached

STRAY_AFTER_SECONDS = 10
STOPPING_SECONDS = 30


async def start_runs(runtime: Live, children: Children) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(heed_cancellations, runtime)
        nursery.start_soon(remove_old_records, runtime)
        nursery.start_soon(_recover_strays, runtime, children)
        nursery.start_soon(_tidy_after_runs, runtime, children)
        async for run in runtime.admitted:
            children.add(run.id, partial(_claim_and_execute, runtime, run), restart=False)


async def _tidy_after_runs(runtime: Live, children: Children) -> None:
    """Stopping comes first, or it could stop an abandoned run's `finally` too."""
    with trio.move_on_after(STOPPING_SECONDS):  # A process on a hung disk is beyond any signal.
        await patiently(stop_abandoned, runtime)
    await start_finally_commands(runtime, children)


async def _claim_and_execute(runtime: Live, run: Run) -> None:
    try:
        if run.detach:
            await runtime.offload(partial(start_detached, runtime.home, run))
            return
        with suppress(Conflict):  # Another claimant was first.
            if run.status == "pending":
                run = await runtime.commit(
                    partial(lifecycle.claim, run_id=run.id, owner=runtime.owner)
                )
            await execute(runtime, run)
    except Unavailable as error:
        inspect = f"archon trigger inspect {run.id}"
        log.error("resource_start.start_failed", run_id=run.id, error=str(error), inspect=inspect)


async def _recover_strays(runtime: Live, children: Children) -> None:
    """Find the runs that this daemon claimed and then lost, as when a commit's answer was."""
    suspects: set[tuple[str, str]] = set()
    while True:
        await trio.sleep(STRAY_AFTER_SECONDS)
        owned = await runtime.read(lambda tx: listing.owned(tx, runtime.home.id))
        executing = children.names()
        strays = {
            (run.id, run.last_activity_at): run
            for run in owned
            if run.owner == runtime.owner and not run.parent_id and run.id not in executing
        }
        for key in suspects & strays.keys():
            await recover_run(runtime, strays[key])
        suspects = set(strays)
