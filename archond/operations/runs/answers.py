"""Letting a run go on: answers, signals and resuming."""

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Raw
from msgspec.structs import replace

from archond.clock import Timestamp
from archond.errors import Conflict, Invalid
from archond.journal import actions, admission, lifecycle, line, runs
from archond.journal.transaction import Transaction
from archond.model.admission import Blocker, MustWait
from archond.model.base import View
from archond.model.pause import STALE, Answer, Pause
from archond.model.run import Run
from archond.model.run_view import occurrence_of
from archond.operations.base import Context, Runtime, operation
from archond.operations.runs.passing import order_matters_for, require_not_passed
from archond.operations.runs.recovery import recover, recover_run
from archond.system.owners import is_dead

Then = Literal["record", "start", "claim"]
"""Who continues a run that becomes ready.

record: nobody yet; its host finds it when it next looks.
start: this process sees that it executes, in the daemon or in a detached process.
claim: the caller becomes its owner, and must execute it.
"""

Text = Annotated[str, Meta(max_length=1_000_000)]

WAKE_AT_ONCE = 25


class AnswerRun(View, frozen=True):
    run_id: str
    choose: list[str] = []
    text: Text = ""
    occurrence: str | None = None
    node_id: str | None = None
    then: Then = "record"
    comment: Text = ""
    """For the record, in place of `text`. The run never sees it."""


class SignalRun(View, frozen=True):
    run_id: str
    event: str
    occurrence: str | None = None
    resume_at: Timestamp | None = None
    payload: Raw = Raw(b"null")
    then: Then = "record"


class ResumeRun(View, frozen=True):
    run_id: str
    then: Then = "start"
    occurrence: str | None = None
    overtaken: bool = False
    """Even if a later request has passed it."""


class WakeRuns(View, frozen=True):
    then: Then


class Continuation(View, frozen=True):
    """What became of a run after an answer, a signal or a request to resume it."""

    run: Run
    """The root run, as it stands now."""
    pause: Pause | None = None
    """What was answered or signalled."""
    waiting_for: Blocker | None = None
    """Set when the run is ready, and its resource is full."""
    cancelled: bool = False
    claimed: bool = False
    """The caller must now execute it."""

    @property
    def answered_type(self) -> str:
        if self.pause is None or self.pause.kind != "gate":
            return "attention"
        return "approval_gate" if self.pause.gate_type == "approval" else self.pause.gate_type


@operation("run.answer", "act")
async def answer_run(context: Context, request: AnswerRun) -> Continuation:
    """Answer a gate or an attention wait, the run's own or its child's."""
    reason = await _reason_to_show(context, request)

    def record(tx: Transaction) -> Continuation:
        run, pause = _open_question(
            tx, run_to_act_on(tx, context, request.run_id), request.occurrence
        )
        if request.node_id not in (None, pause.node_id):
            raise Conflict(STALE)
        # To approve a question that takes only text is to answer it.
        choices = (
            [] if pause.form == "message" and request.choose == ["approve"] else request.choose
        )
        pause = pause.answered(
            Answer(tx.now, context.caller.via, choices, request.text), request.occurrence
        )
        chosen = [option for option in pause.options if option.id in choices]
        comment = request.comment or request.text
        actions.note_on_run(tx, context.caller, "answered", run, choices=chosen, comment=comment)
        cancelled = pause.reject_cancels and choices == ["reject"]
        if cancelled:
            lifecycle.cancel(tx, run, f"Rejected at {pause.node_id}: {reason}")
        else:
            lifecycle.update_pause(tx, run, pause)
        return replace(_continue(tx, context, run, request.then), pause=pause, cancelled=cancelled)

    return await _commit(context.runtime, record)


async def _reason_to_show(context: Context, request: AnswerRun) -> str:
    """A rejection's text becomes the run's error, which every reader and route is shown."""
    if request.choose != ["reject"] or not request.text:
        return "no reason given"
    from archond.operations.runs.masked_inputs import mask_for

    run = await context.runtime.read(lambda tx: run_to_act_on(tx, context, request.run_id))
    return (await mask_for(context, run.plan, run.user_id))(request.text)


@operation("run.signal", "act")
async def signal_run(context: Context, request: SignalRun) -> Continuation:
    """Tell a run that the event it waits for has happened."""

    def record(tx: Transaction) -> Continuation:
        run = run_to_act_on(tx, context, request.run_id)
        if run.open_pause is None:
            raise Invalid(f"The run is {run.status}, and waits for no event")
        answer = Answer(tx.now, context.caller.via, payload=request.payload)
        pause = run.open_pause.signalled(
            request.event, answer, request.occurrence, request.resume_at
        )
        lifecycle.update_pause(tx, run, pause)
        return replace(_continue(tx, context, run, request.then), pause=pause)

    return await _commit(context.runtime, record)


@operation("run.resume", "act")
async def resume_run(context: Context, request: ResumeRun) -> Continuation:
    """Continue a paused run, or a failed one from the steps that did not finish."""
    runtime = context.runtime
    root = await runtime.read(
        lambda tx: runs.root_of(tx, run_to_act_on(tx, context, request.run_id))
    )
    if root.owner and is_dead(runtime.home, root.owner):
        await recover_run(runtime, root)
    order_matters = await order_matters_for(runtime, root)

    def resume(tx: Transaction) -> Continuation:
        run = runs.get(tx, root.id)
        named = runs.get(tx, request.run_id)
        require_unchanged(named, request.occurrence)
        if run.status not in ("paused", "failed"):
            if named.parent_id:
                raise Invalid(
                    f"A child goes on only with its parent, the {run.status} run {run.id}"
                )
            raise Invalid(f"The run is {run.status}; only a paused or failed run can resume")
        if (pause := run.open_pause) and pause.needs_person and pause.form != "message":
            raise Invalid(
                "The run waits for an answer", hint=f"see `archon workflow attention {run.id}`"
            )
        if not request.overtaken:
            require_not_passed(tx, run, order_matters=order_matters)
        if request.then == "record":
            return Continuation(run)
        if pause is None or pause.needs_person or (run.retry_at or "") > tx.now:
            actions.note_on_run(tx, context.caller, "resumed", run)
        if pause is None:
            owner = _claimant(context, request.then) if run.home == runtime.home.id else None
            slot = admission.slot_for_newcomer(tx, run)
            run = runs.move(
                tx, run, "running" if owner else "pending", slot=slot, owner=owner, error=None
            )
            return Continuation(run, claimed=owner is not None)
        if pause.needs_person:
            lifecycle.update_pause(
                tx, run, pause.answered(Answer(tx.now, context.caller.via), None)
            )
        elif run.retry_at:
            lifecycle.update_pause(tx, run, replace(pause, resume_at=tx.now))
        return _continue(tx, context, run, request.then)

    return await _commit(runtime, resume)


@operation("run.wake", "operator")
async def wake_runs(context: Context, request: WakeRuns) -> list[Continuation]:
    """Continue this home's paused runs that are ready, as far as slots allow."""
    home = context.runtime.home.id
    await recover(context.runtime)

    def claim(tx: Transaction) -> list[Continuation]:
        line.join_due(tx, home)
        found: list[Continuation] = []
        claimed = 0
        for place in line.continuations(tx, home):
            found.append(_continue(tx, context, runs.get(tx, place.id), request.then))
            claimed += found[-1].waiting_for is None
            if claimed == WAKE_AT_ONCE:
                break
        return found

    found = await context.runtime.commit(claim)
    await context.runtime.start([each.run for each in found if each.run.status == "pending"])
    return found


def run_to_act_on(tx: Transaction, context: Context, run_id: str) -> Run:
    """The run, if the caller started it or is an admin."""
    run = runs.get(tx, run_id)
    context.caller.require_starter(run.user_id)
    return run


def require_unchanged(run: Run, occurrence: str | None) -> None:
    if occurrence in (None, occurrence_of(run)):
        return
    pause = run.open_pause
    now = "has its answer" if pause and pause.answer else f"is {run.status}"
    raise Conflict(f"Nothing was done: the run has moved on since you looked, and now {now}")


def _open_question(tx: Transaction, run: Run, occurrence: str | None) -> tuple[Run, Pause]:
    if (pause := run.open_pause) is None:
        refusal = Conflict if occurrence else Invalid
        raise refusal(f"The run is {run.status}, and has no open question")
    if pause.kind != "child":
        return run, pause
    asking = [
        (member, question)
        for member in runs.family(tx, run)
        if (question := member.open_pause)
        and question.needs_person
        and occurrence in (None, question.id)
    ]
    if len(asking) > 1:
        raise Invalid("Several child runs ask", hint="answer each by its own id")
    return asking[0] if asking else (run, pause)


def _continue(tx: Transaction, context: Context, member: Run, then: Then) -> Continuation:
    """Continue the root of `member`'s family, if it is ready, ours, and gets a slot."""
    runtime = context.runtime
    run = runs.root_of(tx, runs.get(tx, member.id))
    ours = run.home == runtime.home.id and (run.owner is None or run.owner == runtime.owner)
    if then == "record" or not ours or not run.is_ready(tx.now):
        return Continuation(run)
    outcome = admission.continue_now(tx, run, _claimant(context, then))
    if isinstance(outcome, MustWait):
        return Continuation(run, waiting_for=outcome.blocker)
    return Continuation(outcome, claimed=then == "claim")


def _claimant(context: Context, then: Then) -> str | None:
    if then != "claim":
        return None
    context.caller.require("operator")
    return context.runtime.owner


async def _commit(runtime: Runtime, work: Callable[[Transaction], Continuation]) -> Continuation:
    result = await runtime.commit(work)
    if result.run.status == "pending" and result.run.home == runtime.home.id:
        await runtime.start([result.run])
    return result
