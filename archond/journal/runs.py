"""Run rows. Every change goes through `move`, which keeps slots, checkouts and wake times true."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict, replace

from archond.errors import Conflict, Invalid, NotFound
from archond.journal import (
    failures,
    finally_commands,
    large_inputs,
    line,
    memos,
    notices,
    paths,
    requests,
    spending,
    triggers,
)
from archond.journal.transaction import Transaction
from archond.model.binding import binding_key
from archond.model.changes import LaneChanged, RunChanged, StepsChanged, WakeTimeSet
from archond.model.receipt import WAITING
from archond.model.run import LIVE, NEXT, Run, RunStatus
from archond.model.step import Memo, Step
from archond.model.timeout import timed

_EXECUTING = ("pending", "running")


def get(tx: Transaction, run_id: str) -> Run:
    """By its id or the start of that, or by that of a receipt or request which led to it."""
    if run := tx.one(Run, "runs.by_id", id=run_id) or tx.by_prefix(Run, "runs.by_prefix", run_id):
        return run
    if request := requests.named(tx, run_id):
        if request.status == "coalesced" and request.blocker:
            return get(tx, request.blocker.id)
        if run := tx.one(Run, "runs.by_id", id=request.id):
            return run
        if request.status == "admitted":
            raise NotFound(f"The run {request.id} has been deleted")
        raise NotFound(
            f"That request is {request.status}, and has no run",
            hint=f"see `archon trigger inspect {request.id[:8]}`"
            + (", or take it out with `archon trigger withdraw`" * (request.status in WAITING)),
        )
    raise NotFound(f"No run has the id {run_id!r}", hint="see `archon workflow runs --all`")


def root_of(tx: Transaction, run: Run) -> Run:
    return root_of(tx, get(tx, run.parent_id)) if run.parent_id else run


def children(tx: Transaction, run: Run) -> list[Run]:
    return tx.all(Run, "runs.children", parent_id=run.id)


def family(tx: Transaction, run: Run) -> list[Run]:
    """A run's descendants, children before their parents, and then the run."""
    return [*(member for child in children(tx, run) for member in family(tx, child)), run]


def steps(tx: Transaction, run_id: str) -> list[Step]:
    def read(kind: str, memo: str) -> Memo:
        return paths.of_memo(memos.decode(kind, memo), tx.database.home)

    rows = tx.rows("runs.steps", run_id=run_id)
    return [
        Step(path, kind, state, started, ended, output, error, cost, read(kind, memo))
        for path, kind, state, started, ended, output, error, cost, memo in rows
    ]


def save_steps(tx: Transaction, run_id: str, changed: Iterable[Step]) -> None:
    for step in changed:
        tx.run("runs.save_step", run_id=run_id, **asdict(step))
    tx.announce(StepsChanged(run_id))


def insert(tx: Transaction, run: Run) -> Run:
    run = paths.of_run(run, tx.database.home)  # Its request may have been prepared before a move.
    run = timed(run, tx.now)
    if (plan := large_inputs.shortened(tx, run.plan, {})) is not run.plan:
        run = replace(run, plan=plan)
    tx.run(
        "runs.insert",
        **asdict(run),
        workflow_name=run.plan.workflow_name,
        project=run.plan.project,
        checkout=_held_checkout(run),
    )
    large_inputs.note_use(tx, plan.large_inputs, run_id=run.id)
    _count(tx, run, +1)
    tx.announce(RunChanged(run.id, run.status))
    return replace(run, is_new=True)


def delete(tx: Transaction, run: Run) -> None:
    if run.status in LIVE:
        raise Invalid(f"The run is {run.status}", hint="cancel it first")
    if run.status == "failed":
        failures.dismiss_run(tx, run.id, "Its run was deleted.")
    tx.run("runs.delete", id=run.id)
    _count(tx, run, -1)
    tx.announce(RunChanged(run.id, "deleted"))


def move(tx: Transaction, before: Run, status: RunStatus, **changes: Any) -> Run:
    """Change a run, and wake whoever waits for what it lets go of.

    `changes` are its new fields and, when it completes, `printed` from its `Ending`.
    """
    printed = changes.pop("printed", "")
    if status != before.status and status not in NEXT[before.status]:
        raise Conflict(f"The run is {before.status}, and can't become {status}")
    if before.status == "running" and status != "running":
        changes.setdefault("execution", before.execution + 1)
    if status in _EXECUTING and before.status not in _EXECUTING:
        changes["resumed_at"] = tx.now
    elif before.status in _EXECUTING and status not in _EXECUTING:
        changes["worked_seconds"] = before.worked_until(tx.now)
    changes |= {"last_activity_at": tx.now, "completed_at": None, "is_new": False}
    run = replace(before, status=status, **changes)
    if status not in LIVE:
        ended_at = before.completed_at or tx.now  # A failed run that is abandoned took no longer.
        run = replace(run, slot=None, owner=None, cancel_requested_at=None, completed_at=ended_at)
    run = timed(run, tx.now, ends_execution=run.execution != before.execution)

    pause = run.open_pause
    # A parent continues its children, and an owner that holds a paused run continues that.
    wake_at = pause.ready_at if pause and not (run.parent_id or run.owner) else None
    columns = asdict(run)
    del columns["plan"]
    tx.run(
        "runs.update",
        **columns,
        checkout=_held_checkout(run),
        question=pause.id if pause and pause.needs_person else None,
        awaited_event=pause.event if pause and not pause.answer else None,
        wake_at=wake_at,
        retry_at=run.retry_at,
    )
    if status != before.status:
        tx.run("runs.recount", project=run.plan.project, before=before.status, status=status)
    tx.announce(RunChanged(run.id, status))
    if wake_at:
        tx.announce(WakeTimeSet(run.home))
    triggers.note_run(tx, before, run)
    notices.note_run(tx, before, run)
    if run.controls.finally_ and before.status in LIVE and status not in LIVE:
        finally_commands.owe_for_run(tx, run, _held_checkout(before))
    if not run.parent_id:
        _wake_waiters(tx, before, run)
        failures.note_run(tx, before, run, printed)
    if run.plan.uses_agents and run.host and run.binding_id and status != before.status:
        spending.review(tx, binding_key(run.host, run.binding_id))
    return run


def _wake_waiters(tx: Transaction, before: Run, run: Run) -> None:
    if before.status in ("paused", "failed"):
        if run.status != before.status:
            line.leave(tx, run.id, wake=run.status not in LIVE)
        elif run.owner != before.owner:
            tx.run("line.hand_over", id=run.id, owner=run.owner)
            tx.announce(LaneChanged(run.resource, run.lane))
    if before.slot is not None and run.slot is None:
        tx.announce(LaneChanged(run.resource, run.lane))
    if before.status in LIVE and run.status not in LIVE:
        line.wake_for_checkout(tx, _held_checkout(before))
    if before.status in _EXECUTING and run.status not in _EXECUTING:
        line.wake_for_room(tx, run.home)


def _held_checkout(run: Run) -> str | None:
    holds = run.status in LIVE and run.parent_id is None
    return (holds and line.checkout_key(run.home, run.plan.checkout)) or None


def _count(tx: Transaction, run: Run, change: int) -> None:
    tx.run("runs.count", project=run.plan.project, status=run.status, change=change)
