"""Runs that a person starts, and that no binding governs."""

from typing import Any

from msgspec.structs import replace

from archond.blocking.waiting import look_at
from archond.errors import Conflict, Invalid
from archond.journal import admission, large_inputs, lifecycle, requests, resources, runs, users
from archond.journal.transaction import Transaction
from archond.model.base import View, new_id
from archond.model.binding import InPlace, Launch
from archond.model.plan import Plan, Snapshot
from archond.model.run import Run
from archond.operations.base import ById, Context, operation
from archond.operations.runs.preparing import launch_place
from archond.operations.runs.recovery import recover


class StartRun(View, frozen=True):
    launch: Launch
    message: str = ""
    run_config: dict[str, Any] | None = None
    cli_identity: str | None = None
    """Who the local command is. Other callers start runs as themselves."""
    claim: bool = False
    """The caller executes it."""


class ClaimRun(View, frozen=True):
    run_id: str
    host_id: str | None = None


@operation("run.start", "admin")
async def start_run(context: Context, request: StartRun) -> Run:
    """Start a workflow now, or refuse if its resource or checkout is taken."""
    runtime, run_id = context.runtime, new_id()

    def work_out() -> tuple[Plan, Snapshot]:
        from archond.workflow.preparation import prepare

        return prepare(
            runtime.home,
            request.launch,
            run_id=run_id,
            event_inputs={},
            message=request.message,
            run_config=request.run_config,
        )

    plan, snapshot = await look_at(launch_place(request.launch), work_out)

    def admit(tx: Transaction) -> Run:
        user_id = (
            context.caller.user_id
            or users.find_or_add(tx, "cli", request.cli_identity or "operator").id
        )
        if plan.resource and (
            conflict := resources.declare(tx, plan.resource, plan.capacity, None)
        ):
            raise Conflict(f"resource_capacity_conflict: {conflict}")
        run = Run(
            id=run_id,
            status="running" if request.claim else "pending",
            user_id=user_id,
            plan=plan,
            home=runtime.home.id,
            resource=plan.resource or f"run:{run_id}",
            host=runtime.host,
            owner=runtime.owner if request.claim else None,
            detach=int(not request.claim and not runtime.is_daemon),
            started_at=tx.now,
            last_activity_at=tx.now,
        )
        requests.keep_snapshot(tx, snapshot)
        return runs.insert(tx, replace(run, slot=admission.slot_for_newcomer(tx, run)))

    try:
        run = await runtime.commit(admit)
    except Conflict:
        await recover(runtime)  # What is in the way may be a run whose owner has died.
        run = await runtime.commit(admit)
    if not request.claim:
        await runtime.start([run])
    return run


@operation("run.start_again", "admin")
async def start_again(context: Context, request: ById) -> Run:
    """Start a run's workflow anew, as its file is today, with the same inputs and message."""
    run = await context.runtime.read(
        lambda tx: large_inputs.whole_run(tx, runs.get(tx, request.id))
    )
    if run.parent_id or run.receipt_id:
        hint = "start its parent again" if run.parent_id else "replay its receipt"
        raise Invalid("Nobody started this run by hand", hint=hint)
    plan = run.plan
    isolation = replace(plan.worktree, branch=None) if plan.worktree else InPlace()
    launch = Launch(
        plan.cwd, plan.workflow_name, plan.inputs, isolation, container=bool(plan.container)
    )
    return await start_run(context, StartRun(launch, plan.message, plan.run_config))


@operation("run.claim", "operator")
async def claim_run(context: Context, request: ClaimRun) -> Run:
    """Become the one process that executes an admitted run."""
    runtime = context.runtime

    def claim(tx: Transaction) -> Run:
        run = runs.get(tx, request.run_id)
        if request.host_id not in (None, run.host) or run.home != runtime.home.id:
            raise Invalid(
                f"The run belongs to the host {run.host!r}, and to the home that admitted it"
            )
        return lifecycle.claim(tx, run.id, runtime.owner)

    return await runtime.commit(claim)
