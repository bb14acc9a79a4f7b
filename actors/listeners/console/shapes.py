"""Where Archon's REST has a shape of its own, its translation to and from our operations."""

from typing import Any

from msgspec import Raw, field
from msgspec.structs import asdict

from archond.clock import Timestamp
from archond.errors import Invalid, NotFound
from archond.journal.receipt_views import ReceiptView
from archond.model.action import Action
from archond.model.base import Name, Record, View
from archond.model.binding import DefaultIsolation, Isolation, Launch
from archond.model.log_row import Row
from archond.model.notice import Subscription
from archond.model.run import RunStatus
from archond.model.run_view import RunView
from archond.model.step_view import StepView
from archond.model.values import Inputs, as_value
from archond.operations.base import ById, Context, Limit, operation
from archond.operations.notices import browsers
from archond.operations.runs import answers, deleting, files, listing, starting, stopping
from archond.operations.runs.answers import AnswerRun, Text
from archond.operations.triggers import replaying


class Done(View, frozen=True):
    message: str
    success: bool = True


class RunQuery(listing.RunFilters, frozen=True):
    status: list[RunStatus] = []
    codebase_id: str | None = None
    """A project's folder."""
    conversation_id: str | None = None
    limit: Limit = 50


class Runs(View, frozen=True):
    runs: list[RunView]


class WholeRun(RunView, frozen=True):
    nodes: list[StepView]
    occurrence: str
    actions: list[Action]
    terminal_record: dict[str, Any] | None


class RunWithEvents(Record, frozen=True):
    run: WholeRun
    events: list[Row]
    """The end of its log, if that is on this host."""


class AttentionQuery(View, frozen=True):
    codebase_id: str | None = None
    run_id: str | None = None


class ExpectedGate(View, frozen=True):
    node_id: str
    pause_id: str | None = None


class AtGate(ById, frozen=True, kw_only=True):
    expected_gate: ExpectedGate | None = None


class Approve(AtGate, frozen=True, kw_only=True):
    comment: Text = ""


class Reject(AtGate, frozen=True, kw_only=True):
    reason: Text = ""


class Respond(AtGate, frozen=True, kw_only=True):
    decision: str
    text: Text = ""


class GiveAnswer(ById, frozen=True):
    occurrence: Name
    choose: list[str] = []
    text: Text = ""
    comment: Text = ""
    """For the record, in place of `text`. The run never sees it."""


class Resume(ById, frozen=True):
    occurrence: str | None = None
    overtaken: bool = False


class GiveSignal(ById, frozen=True):
    event: str
    occurrence: str | None = None
    resume_at: Timestamp | None = None
    payload: Raw = field(default_factory=lambda: as_value(None))


class Start(View, frozen=True):
    name: Name
    cwd: Name | None = None
    """The folder to run in. Without it, that of the run which `conversationId` names."""
    conversation_id: Name | None = None
    message: Text = ""
    inputs: Inputs = {}
    isolation: Isolation = DefaultIsolation()


class Started(View, frozen=True):
    run_id: str
    status: str = "started"
    accepted: bool = True


class ReplayReceipt(ById, frozen=True):
    as_recorded: bool = False
    comment: Text = ""


@operation("rest.list_runs", "read")
async def list_runs(context: Context, request: RunQuery) -> Runs:
    """Runs, newest first."""
    if request.conversation_id:
        run = await _run_of_conversation(context, request.conversation_id)
        return Runs([run] if run and run.status in (request.status or [run.status]) else [])
    statuses = list(dict.fromkeys(request.status))
    asked = request.as_listing(project=request.codebase_id, statuses=statuses, limit=request.limit)
    found = await listing.list_runs(context, asked)
    return Runs([] if found.scope_fallback else found.runs)


@operation("rest.get_run", "read")
async def get_run(context: Context, request: ById) -> RunWithEvents:
    """One run, with its steps and the end of its log."""
    detail = await listing.get_run(context, request)
    run = detail.run
    here = detail.on_this_home
    rows = (await files.read_log(context, files.ReadLog(run.id))).rows if here else []
    whole = WholeRun(
        **asdict(run),
        nodes=detail.nodes,
        occurrence=detail.occurrence,
        actions=detail.actions,
        terminal_record=detail.terminal_record,
    )
    return RunWithEvents(whole, rows)


@operation("rest.list_attention", "read")
async def list_attention(context: Context, request: AttentionQuery) -> listing.Questions:
    """The runs that wait for a person, oldest first, and what each asks."""
    asked = listing.ListQuestions(request.codebase_id, request.run_id)
    return await listing.list_questions(context, asked)


@operation("rest.approve", "act")
async def approve(context: Context, request: Approve) -> Done:
    """Approve a gate, or answer a wait that takes only text."""
    return await _decide(context, request, "approve", request.comment)


@operation("rest.reject", "act")
async def reject(context: Context, request: Reject) -> Done:
    """Reject a gate."""
    return await _decide(context, request, "reject", request.reason)


@operation("rest.respond", "act")
async def respond(context: Context, request: Respond) -> Done:
    """Choose one of a gate's decisions."""
    return await _decide(context, request, request.decision, request.text)


@operation("rest.answer", "act")
async def answer(context: Context, request: GiveAnswer) -> Done:
    """Answer one occurrence of a question, whatever its form."""
    asked = AnswerRun(
        request.id, request.choose, request.text, request.occurrence, comment=request.comment
    )
    return _recorded(await answers.answer_run(context, asked))


@operation("rest.signal", "act")
async def signal(context: Context, request: GiveSignal) -> Done:
    """Tell a run that the event it waits for has happened."""
    asked = answers.SignalRun(
        request.id, request.event, request.occurrence, request.resume_at, request.payload
    )
    return _recorded(await answers.signal_run(context, asked))


@operation("rest.resume", "act")
async def resume(context: Context, request: Resume) -> Done:
    """Continue a paused run, or a failed one from the steps that did not finish."""
    asked = answers.ResumeRun(request.id, "start", request.occurrence, request.overtaken)
    progress = await answers.resume_run(context, asked)
    name = progress.run.plan.workflow_name
    return Done(f"{name} waits for its resource" if progress.waiting_for else f"Resumed {name}")


@operation("rest.cancel", "act")
async def cancel(context: Context, request: stopping.StopRun) -> Done:
    """Stop a run and all of its processes."""
    return Done(f"Cancelled {(await stopping.cancel_run(context, request)).workflow_name}")


@operation("rest.abandon", "act")
async def abandon(context: Context, request: stopping.StopRun) -> Done:
    """Give up on a run for good, even if its owner does not answer."""
    return Done(f"Abandoned {(await stopping.abandon_run(context, request)).workflow_name}")


@operation("rest.delete_run", "act")
async def delete_run(context: Context, request: ById) -> Done:
    """Forget a run that has ended, with its children."""
    await deleting.delete_run(context, request)
    return Done("Deleted the run")


@operation("rest.start_run", "admin")
async def start_run(context: Context, request: Start) -> Started:
    """Start a workflow now, or refuse if its resource or checkout is taken."""
    cwd = request.cwd
    if cwd is None and request.conversation_id:
        earlier = await _run_of_conversation(context, request.conversation_id)
        cwd = earlier.codebase_id if earlier else None
    if cwd is None or not cwd.startswith("/"):
        raise Invalid("The request names no folder", hint="give `cwd` as an absolute path")
    launch = Launch(cwd, request.name, request.inputs, request.isolation)
    return Started(
        (await starting.start_run(context, starting.StartRun(launch, request.message))).id
    )


@operation("rest.start_again", "admin")
async def start_again(context: Context, request: ById) -> Started:
    """Start a run's workflow anew, as its file is today, with the same inputs and message."""
    return Started((await starting.start_again(context, request)).id)


@operation("rest.replay", "admin")
async def replay(context: Context, request: ReplayReceipt) -> ReceiptView:
    """Start again with a receipt's inputs. A named trigger's binding is taken as it is today."""
    asked = replaying.Replay(request.id, as_recorded=request.as_recorded, comment=request.comment)
    return await replaying.replay(context, asked)


@operation("rest.subscribe", "act")
async def subscribe(context: Context, request: Subscription) -> Done:
    """Push notices to this browser from now on."""
    await browsers.subscribe_browser(context, request)
    return Done("Subscribed")


@operation("rest.unsubscribe", "act")
async def unsubscribe(context: Context, request: browsers.Unsubscribe) -> Done:
    """Stop pushing to a browser."""
    await browsers.unsubscribe_browser(context, request)
    return Done("Unsubscribed")


async def _decide(context: Context, request: AtGate, decision: str, text: str) -> Done:
    gate = request.expected_gate
    occurrence, node_id = (gate.pause_id, gate.node_id) if gate else (None, None)
    asked = AnswerRun(request.id, [decision], text, occurrence, node_id)
    return _recorded(await answers.answer_run(context, asked))


def _recorded(progress: answers.Continuation) -> Done:
    name = progress.run.plan.workflow_name
    return Done(f"Rejected: {name} is cancelled" if progress.cancelled else f"{name} will continue")


async def _run_of_conversation(context: Context, conversation_id: str) -> RunView | None:
    """Here each run is a conversation of its own."""
    try:
        run = (await listing.get_run(context, ById(conversation_id.partition("-")[2]))).run
    except (NotFound, Invalid):
        return None
    return run if run.conversation_id == conversation_id else None
