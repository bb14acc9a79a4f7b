"""Stopping and restarting the daemon. `archond/system/daemon_client.py` is the other side."""

from archond.errors import NotFound
from archond.journal import lifecycle, listing
from archond.journal.transaction import Transaction
from archond.model.lifetime import Departure, RestartDaemon, StopDaemon
from archond.operations.base import Context, DaemonLifetime, Nothing, operation
from archond.operations.runs.recovery import runs_in_keeper
from archond.operations.runs.stopping import StopRun, cancel_run


@operation("daemon.stop", "operator")
async def stop_daemon(context: Context, request: StopDaemon) -> Departure:
    """Have the daemon exit, at once or when its steps have ended or been cancelled."""
    runtime = context.runtime

    def cancel(tx: Transaction) -> None:
        for run in listing.owned(tx, runtime.home.id):
            if run.owner == runtime.owner and run.status == "running" and not run.parent_id:
                lifecycle.request_cancel(tx, run, "Cancelled")

    departure = await _lifetime(context).stop(request)
    if request.steps == "cancel":
        await runtime.commit(cancel)
    return departure


@operation("daemon.cancel_left", "operator")
async def cancel_left(context: Context, request: Nothing) -> Nothing:
    """With no daemon: cancel the runs whose steps the last one left running."""
    runtime = context.runtime
    at_work = await runtime.offload(lambda: runs_in_keeper(runtime.home))
    owned = await runtime.read(lambda tx: listing.owned(tx, runtime.home.id))
    for run in owned:
        if run.id in at_work and not run.parent_id:
            await cancel_run(context, StopRun(run.id))
    return Nothing()


@operation("daemon.restart", "operator")
async def restart_daemon(context: Context, request: RestartDaemon) -> Departure:
    """Have the daemon become the installed program, unless that could not start."""
    return await _lifetime(context).restart(request)


def _lifetime(context: Context) -> DaemonLifetime:
    if context.runtime.lifetime is None:
        raise NotFound("No daemon is running")
    return context.runtime.lifetime
