"""What happens to a run after admission: claims, endings, retries, children and cancellation."""

from collections.abc import Sequence

from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.errors import Conflict
from archond.journal import line, listing, order, requests, runs, spending
from archond.journal.transaction import Transaction
from archond.model.base import new_id
from archond.model.changes import CancelRequested
from archond.model.container import WRITE_BACK
from archond.model.pause import Pause
from archond.model.plan import Plan
from archond.model.receipt import Request
from archond.model.retry import next_retry
from archond.model.run import LIVE, SUPERSEDED, Ending, Run
from archond.model.step import Step, StepState
from archond.model.timeout import deadline_after_idling

INTERRUPTED = "Interrupted: the process that executed this run was told to stop"
OWNER_LOST = "owner_lost"
"""How the error of a run begins whose steps nobody can account for."""


def claim(tx: Transaction, run_id: str, owner: str) -> Run:
    """Become the one process that executes a pending run."""
    run = runs.get(tx, run_id)
    if run.status != "pending":
        raise Conflict(f"The run is {run.status}, not pending")
    return runs.move(tx, run, "running", owner=owner)


def record(tx: Transaction, run: Run, steps: Sequence[Step]) -> bool:
    """Save progress. False tells the owner to stop: the run is cancelled, or no longer its own."""
    if not tx.changed("runs.touch", id=run.id, owner=run.owner, now=tx.now):
        return False
    _save_steps(tx, run, steps)
    return True


def _save_steps(tx: Transaction, run: Run, steps: Sequence[Step]) -> None:
    if run.plan.uses_agents:
        spending.note_costs(tx, runs.root_of(tx, run), run.id, steps)
    runs.save_steps(tx, run.id, steps)


def may_go_on(tx: Transaction, run: Run) -> bool:
    """False once a claimed run is cancelled, deleted, or no longer its owner's."""
    now = tx.one(Run, "runs.by_id", id=run.id)
    return now is not None and not now.cancel_requested_at and now.owner == run.owner


def end(
    tx: Transaction, claimed: Run, ending: Ending, steps: Sequence[Step] = (), *, hold: bool = False
) -> Run:
    """Record how an execution ended. With `hold`, the owner stays to continue a timed wait."""
    run = runs.get(tx, claimed.id)
    if (run.status, run.owner) != ("running", claimed.owner):
        return run
    _save_steps(tx, run, steps)
    run = replace(run, cost_usd=_cost(tx, run) if ending.cost_usd is None else ending.cost_usd)

    if run.cancel_requested_at and ending.status != "completed":
        return cancel(tx, run, "Cancelled")
    if ending.status == "cancelled":
        return cancel(tx, run, ending.error or "Cancelled")
    if ending.pause:
        if run.superseded_by and _waits_for_person(tx, run, ending.pause):
            return _cancel_as_superseded(tx, run, run.superseded_by)
        return _pause(tx, run, ending.pause, hold=hold)
    run = replace(run, result=ending.result, outcome=ending.outcome)
    if ending.status == "failed":
        tx.run("runs.cut_off_steps", run_id=run.id, now=tx.now, error=ending.error)
        return _retry_or_fail(tx, run, ending.error)
    return runs.move(tx, run, ending.status, pause=None, error=ending.error, printed=ending.printed)


def _cost(tx: Transaction, run: Run) -> float | None:
    """For an ending that gives none, as when the execution was stopped."""
    steps = listing.step_previews(tx, run.id, 0) if run.plan.uses_agents else []
    return sum(step.cost_usd or 0 for step in steps) or run.cost_usd


def _retry_or_fail(tx: Transaction, run: Run, error: str | None) -> Run:
    """A run that will be retried pauses instead of failing, so nothing counts it or alerts yet."""
    steps = [
        step for each in runs.family(tx, run) for step in listing.step_previews(tx, each.id, 0)
    ]
    if (retry := next_retry(replace(run, error=error), steps)) is None:
        return runs.move(tx, run, "failed", pause=None, error=error)
    due = clock.after(tx.now, retry.delay)
    message = f"It failed, and retry {retry.number} of {retry.of} is due at {due}"
    run = runs.move(
        tx,
        run,
        "paused",
        pause=Pause(new_id(), "retry", "", tx.now, message, resume_at=due),
        slot=None,
        owner=None,
        outcome=None,
        error=error,
        **{"free_retries_used" if retry.is_free else "retries_used": retry.number},
    )
    if not steps or requests.get(tx, run.id).keeps_order:
        line.join_aside(tx, run)
    return run


def supersede_older_runs(tx: Transaction, newer: Request) -> None:
    """Under `latest`, no run of a lane may be let go on after a newer request has come for it.

    An answer or a retry could come once the newer run is done, and would undo its work. So a run
    that waits for either ends now. One that is at work goes on, and ends if it comes to either.
    """
    binding = newer.binding
    for run in tx.all(Run, "runs.live_in_lane", resource=binding.resource, lane=newer.lane):
        if (run.host, run.binding_id) != (binding.host_id, binding.binding_id):
            continue
        if run.retry_at:
            fail_for_good(tx, run, f"the newer request {newer.id} has come")
        elif run.open_pause and _waits_for_person(tx, run, run.open_pause):
            _cancel_as_superseded(tx, run, newer.id)
        tx.run("runs.supersede", id=run.id, request_id=newer.id)


def fail_for_good(tx: Transaction, run: Run, why: str) -> None:
    """End the wait for a retry. To call the run cancelled would hide a job that always fails."""
    runs.move(tx, run, "failed", pause=None, error=f"{run.error} (not retried, since {why})")


def fail_if_passed(tx: Transaction, run: Run) -> bool:
    """End a run whose retry would follow a later request's run. True if it has."""
    if later := run.retry_at and order.passed_while_waiting(tx, run.id):
        fail_for_good(tx, run, f"the later request {later} has passed it")
    return bool(later)


def call_off_retries(tx: Transaction, source: str, reason: str) -> int:
    """Cancel a page of a source's runs that wait for a retry. Gives their number."""
    waiting = tx.all(Run, "timers.runs_to_retry", source=source, limit=line.DUE_AT_ONCE)
    for run in waiting:
        cancel(tx, run, f"{reason}, so it was not retried after: {run.error}")
    return len(waiting)


def _waits_for_person(tx: Transaction, run: Run, pause: Pause) -> bool:
    if pause.kind != "child":
        return pause.needs_person
    return any(each.open_pause and each.open_pause.needs_person for each in runs.family(tx, run))


def _cancel_as_superseded(tx: Transaction, run: Run, request_id: str) -> Run:
    return cancel(tx, run, f"{SUPERSEDED} {request_id}")


def _pause(tx: Transaction, run: Run, pause: Pause, *, hold: bool) -> Run:
    if pause.kind == "shutdown":
        pause = replace(pause, resume_at=tx.now)
    elif pause.kind == "child":
        # A child may have been answered or cancelled while its siblings kept the parent running.
        paused = [child.open_pause for child in runs.children(tx, run) if child.open_pause]
        times = [child.ready_at for child in paused if child.ready_at] if paused else [tx.now]
        pause = replace(pause, resume_at=min(times, default=None))
    return runs.move(
        tx,
        run,
        "paused",
        pause=pause,
        slot=run.slot if pause.keeps_slot or run.plan.container else None,
        owner=run.owner if hold and pause.resume_at and pause.kind != "shutdown" else None,
    )


def update_pause(tx: Transaction, run: Run, pause: Pause) -> Run:
    """Record an answer or a signal, which makes the run ready, and with it its paused parents."""
    run = runs.move(tx, run, "paused", pause=pause)
    _wake_parent(tx, run)
    return run


def _wake_parent(tx: Transaction, run: Run) -> None:
    parent = runs.get(tx, run.parent_id) if run.parent_id else None
    if parent and (pause := parent.open_pause) and pause.kind == "child":
        update_pause(tx, parent, replace(pause, resume_at=tx.now))


def hold(tx: Transaction, run_id: str, owner: str | None) -> Run:
    """Reserve the continuation of a paused run for one process, or leave it to any again."""
    run = runs.get(tx, run_id)
    return runs.move(tx, run, "paused", owner=owner) if run.status == "paused" else run


def claim_child(tx: Transaction, parent: Run, key: str, child_id: str, plan: Plan) -> Run:
    """The child under `key`, running unless it has ended for good or is not ready to go on."""
    child = tx.one(Run, "runs.child", parent_id=parent.id, parent_step=key)
    if child is None:
        child = Run(
            id=child_id,
            status="running",
            user_id=parent.user_id,
            plan=plan,
            home=parent.home,
            resource=f"run:{child_id}",
            host=parent.host,
            owner=parent.owner,
            parent_id=parent.id,
            parent_step=key,
            started_at=tx.now,
            last_activity_at=tx.now,
        )
        return runs.insert(tx, child)
    is_handed_over = child.status == "running" and child.owner != parent.owner
    if is_handed_over or child.status == "failed" or child.is_ready(tx.now):
        return runs.move(tx, child, "running", owner=parent.owner, error=None)
    return child


def request_cancel(tx: Transaction, run: Run, reason: str) -> Run:
    """Cancel a run that stands still. One that is running ends when its processes have gone."""
    if run.status != "running":
        return cancel(tx, run, reason)
    tx.announce(CancelRequested(run.id))
    return runs.move(tx, run, "running", cancel_requested_at=run.cancel_requested_at or tx.now)


def cancel(tx: Transaction, run: Run, reason: str) -> Run:
    for member in runs.family(tx, run):
        # Stopping a run interrupts its children before its own ending is known.
        if member is run or member.status in LIVE or member.error == INTERRUPTED:
            tx.run("runs.cut_off_steps", run_id=member.id, now=tx.now, error=reason)
            cancelled = runs.move(tx, member, "cancelled", pause=None, error=reason)
    _wake_parent(tx, run)
    return cancelled


def hand_over(
    tx: Transaction, lost: Run, owner: str | None, idle_since: Timestamp | None = None
) -> Run | None:
    """Let an execution go on under another owner, or the next to claim it. None if too late."""
    *children, run = runs.family(tx, runs.get(tx, lost.id))
    if (run.status, run.owner, run.cancel_requested_at) != ("running", lost.owner, None):
        return None
    run = replace(run, deadline=deadline_after_idling(run, idle_since, tx.now))
    if owner is None:
        return runs.move(tx, run, "pending", owner=None, execution=run.execution)
    for child in children:
        if child.status == "running":
            runs.move(tx, child, "running", owner=owner)
    return runs.move(tx, run, "running", owner=owner)


def lose(tx: Transaction, lost: Run, why: str) -> Run:
    """Settle a run whose owner is proven dead, and whose processes are stopped."""
    run = runs.get(tx, lost.id)
    if run.owner != lost.owner:  # Another process has recovered it first.
        return run
    if run.status == "paused":  # Its owner was only waiting with it.
        return hold(tx, run.id, None)
    if run.plan.uses_agents:
        run = _forfeit_allowances(tx, run)
    if run.cancel_requested_at:
        return cancel(tx, run, "Cancelled")

    steps = runs.steps(tx, run.id)
    states = {step.path: step.state for step in steps}
    # Write-back is safe to repeat, and must not stay half done.
    is_writing_back = any((step.kind, step.state) == (WRITE_BACK, "running") for step in steps)
    if is_writing_back or (run.receipt_id and not states):  # Or else it never began.
        return runs.move(tx, run, "pending", owner=None)
    if run.pause and _is_still_at(run.pause, states):
        return _pause(tx, replace(run, deadline=None), run.pause, hold=False)  # It used no time.

    error = f"{OWNER_LOST}: {why}"
    tx.run("runs.cut_off_steps", run_id=run.id, now=tx.now, error=error)
    if run.crash_tries:
        tries = run.crash_tries - 1
        return runs.move(tx, run, "pending", owner=None, pause=None, crash_tries=tries)
    return _retry_or_fail(tx, run, error)


def _forfeit_allowances(tx: Transaction, run: Run) -> Run:
    """A lost turn never gives its cost, so it counts as all that it was allowed."""
    for member in runs.family(tx, run):
        forfeited = [
            replace(
                step,
                cost_usd=(step.cost_usd or 0) + usd,
                memo=replace(step.memo, allowance_usd=None),
            )
            for step in runs.steps(tx, member.id)
            if step.state == "running" and (usd := step.memo.allowance_usd)
        ]
        _save_steps(tx, member, forfeited)
    return replace(run, cost_usd=_cost(tx, run))


def _is_still_at(pause: Pause, states: dict[str, StepState]) -> bool:
    """Whether a run that continued from this pause has done nothing since."""
    if "running" in states.values():
        return False
    return pause.kind == "shutdown" or states.get(pause.node_id) == "paused"
