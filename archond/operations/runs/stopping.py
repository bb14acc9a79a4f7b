"""Ending runs from outside. A slot frees only once the run's processes are gone."""

import signal
from collections.abc import Collection
from functools import partial
from typing import Literal

from archond.errors import Conflict, Invalid
from archond.journal import actions, lifecycle, runs
from archond.journal.transaction import Transaction
from archond.model.action import ActionKind
from archond.model.base import View
from archond.model.run import LIVE, Run, RunStatus
from archond.operations.base import ById, Context, Runtime, operation
from archond.operations.runs.answers import Text, require_unchanged, run_to_act_on
from archond.operations.runs.recovery import recover_run
from archond.system.owners import LOOK_AT_JOURNAL, daemon_of, is_dead, pid_of, signal_owner

OWNER_ANSWERS_WITHIN = 15
"""Seconds. An owner needs a few of them for steps that ignore SIGTERM."""

_POLL_SECONDS = 0.02


class StopRun(ById, frozen=True):
    occurrence: str | None = None
    """Refuse if the run has moved on from this."""
    comment: Text = ""


class Stopped(View, frozen=True):
    run_id: str
    workflow_name: str
    status: RunStatus
    owner: Literal["none", "stopped", "no_owner_answered"]
    pid: int | None
    host: str | None
    last_activity_at: str


@operation("run.cancel", "act")
async def cancel_run(context: Context, request: StopRun) -> Stopped:
    """Stop a run and all of its processes, wherever it executes."""
    before, run = await _stop(context, request, LIVE, "cancelled")
    if run.status == "running":
        await _blame_keeper(context.runtime, run)
        raise Conflict(
            f"The run's owner {run.owner} does not answer; it will stop the run when it does",
            hint=f"once it is sure to be gone, run `archon workflow abandon {run.id}`",
        )
    return _stopped(before, run, "stopped")


@operation("run.abandon", "act")
async def abandon_run(context: Context, request: StopRun) -> Stopped:
    """Give up on a run for good, even if its owner, on another home, does not answer."""
    runtime = context.runtime
    before, run = await _stop(context, request, (*LIVE, "failed"), "abandoned")
    if run.status != "running":
        return _stopped(before, run, "stopped")
    if run.home == runtime.home.id:
        await _blame_keeper(runtime, run)
        raise Conflict(
            f"The run's owner {run.owner} is alive and can't be stopped", hint="restart the daemon"
        )
    run = await runtime.commit(
        lambda tx: lifecycle.cancel(tx, runs.get(tx, before.id), "Abandoned")
    )
    return _stopped(before, run, "no_owner_answered")


async def _stop(
    context: Context, request: StopRun, allowed: Collection[RunStatus], kind: ActionKind
) -> tuple[Run, Run]:
    """Ask a run's owner to stop it, and wait. Kill an owner of this home that does not answer.

    Gives the run before and after. It is still running if its owner could not be stopped.
    """
    runtime, home = context.runtime, context.runtime.home

    def ask(tx: Transaction) -> tuple[Run, Run]:
        run = run_to_act_on(tx, context, request.id)
        require_unchanged(run, request.occurrence)
        if run.status not in allowed:
            raise Invalid(f"The run is already {run.status}")
        actions.note_on_run(tx, context.caller, kind, run, comment=request.comment)
        failure = run.error if run.status == "failed" or run.retry_at else None
        return run, lifecycle.request_cancel(tx, run, failure or kind.capitalize())

    before, run = await runtime.commit(ask)
    if run.status == "running":
        await nudge_owner(runtime, run)
        run = await _wait_for_owner(runtime, run)
    daemon = daemon_of(home)
    spared = (runtime.owner, daemon.owner if daemon else None)
    if run.status == "running" and run.home == home.id and run.owner and run.owner not in spared:
        await runtime.offload(partial(signal_owner, home, run.owner, signal.SIGKILL))
        run = await _wait_for_owner(runtime, run)
    if run.plan.container:
        from archond.operations.runs.deleting import remove_cancelled_containers

        await remove_cancelled_containers(runtime)
    return before, run


async def _blame_keeper(runtime: Runtime, run: Run) -> None:
    """Raise if it is not the owner's fault that the run has not stopped."""
    from archond.keeper.launching import keeper_trouble

    home = runtime.home
    if run.home == home.id and (trouble := await runtime.offload(partial(keeper_trouble, home))):
        raise Conflict(f"The run stops once the keeper answers. {trouble}")


async def nudge_owner(runtime: Runtime, run: Run) -> None:
    """Tell another process of this home that its run was cancelled."""
    if run.home == runtime.home.id and run.owner and run.owner != runtime.owner:
        await runtime.offload(partial(signal_owner, runtime.home, run.owner, LOOK_AT_JOURNAL))


async def _wait_for_owner(runtime: Runtime, run: Run) -> Run:
    for _ in range(int(OWNER_ANSWERS_WITHIN / _POLL_SECONDS)):
        if run.status != "running":
            break
        if run.owner and is_dead(runtime.home, run.owner):
            return await recover_run(runtime, run)
        await runtime.sleep(_POLL_SECONDS)
        run = await runtime.read(partial(runs.get, run_id=run.id))
    return run


def _stopped(before: Run, run: Run, outcome: Literal["stopped", "no_owner_answered"]) -> Stopped:
    owner = before.owner if before.status == "running" else None
    return Stopped(
        run_id=run.id,
        workflow_name=run.plan.workflow_name,
        status=run.status,
        owner=outcome if owner else "none",
        pid=pid_of(owner) if owner else None,
        host=run.host,
        last_activity_at=before.last_activity_at,
    )
