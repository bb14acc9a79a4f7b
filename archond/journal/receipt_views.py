"""Archon's receipt and request JSON as views of the journal, each with its explanation."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict, replace

from archond import clock
from archond.clock import Timestamp
from archond.journal import (
    actions,
    admission,
    finally_commands,
    global_pause,
    large_inputs,
    line,
    listing,
    rates,
    requests,
    spending,
)
from archond.journal.transaction import Transaction
from archond.model.action import Action
from archond.model.admission import Blocker, explain
from archond.model.base import View, made_at
from archond.model.binding import Binding, InPlace, Overlap
from archond.model.receipt import WAITING, Receipt, ReceiptSummary, Request, RequestStatus
from archond.model.run import LIVE, Run, RunStatus
from archond.model.signal import Miss, Rule, Signal, SourceActor
from archond.model.values import Inputs, as_texts


class Disposition(View, frozen=True, omit_defaults=True):
    status: RequestStatus
    request_id: str
    run_id: str | None = None
    blocker: Blocker | None = None


class Intent(Binding, frozen=True, kw_only=True, omit_defaults=False):
    binding_revision: str
    event_inputs: Inputs


class BindingView(View, frozen=True):
    receipt_id: str
    binding_id: str
    binding_revision: str
    host_id: str
    status: str
    explanation: str
    rules: list[Rule]
    error: str | None
    owner_id: str | None = None
    intent: Intent | None = None
    request_id: str | None = None
    request_status: RequestStatus | None = None
    run_status: RunStatus | None = None
    disposition: Disposition | None = None


class ReceiptView(ReceiptSummary, frozen=True):
    content_digest: str
    occurred_at: Timestamp | None
    source_actor: SourceActor | None
    replay_of: str | None
    bindings: list[BindingView]
    repeat: bool = False
    """Set by `fire`, when an earlier delivery made this receipt."""
    actions: list[Action] = []
    """The replay that made it, and those that repeated it."""


class Recovery(View, frozen=True, omit_defaults=True):
    prerequisite: str
    abandon_command: str
    retry_pending_argv: list[str] | None = None
    retry_stop: str | None = None


class RunPointer(View, frozen=True):
    id: str
    status: RunStatus
    inspect_command: str
    recovery: Recovery | None


class RequestView(View, frozen=True):
    id: str
    receipt_id: str
    binding_id: str
    resource: str
    lane: str
    host_id: str
    overlap: Overlap
    status: RequestStatus
    explanation: str
    rules: list[Rule]
    run_status: RunStatus | None
    blocker: Blocker | None
    blocker_run_status: RunStatus | None
    launch: dict[str, Any] | None
    run: RunPointer | None


def receipt_view(
    tx: Transaction, receipt: Receipt, shown: Callable[[Request], Request] = lambda same: same
) -> ReceiptView:
    """`shown` gives a request as the reader may see it."""
    whole = (large_inputs.whole_request(tx, each) for each in requests.of_receipt(tx, receipt.id))
    made = [_binding_view(tx, shown(request)) for request in whole]
    return ReceiptView(
        id=receipt.id,
        source_instance_id=receipt.source,
        delivery_id=receipt.delivery_id,
        outcome=receipt.outcome,
        reason=receipt.reason,
        received_at=receipt.received_at,
        content_digest=receipt.digest,
        occurred_at=receipt.occurred_at,
        source_actor=receipt.actor,
        replay_of=receipt.replay_of,
        bindings=made + [_miss_view(receipt, miss) for miss in receipt.misses],
        actions=actions.of_receipt(tx, receipt.id),
    )


def pruned_view(receipt_id: str, signal: Signal) -> ReceiptView:
    received_at = clock.stamp(made_at(receipt_id))
    summary = (receipt_id, signal.source, signal.delivery_id, signal.outcome, "pruned", received_at)
    return ReceiptView(*summary, signal.digest, None, None, None, bindings=[], repeat=True)


def _miss_view(receipt: Receipt, miss: Miss) -> BindingView:
    return BindingView(
        receipt_id=receipt.id,
        binding_id=miss.binding_id,
        binding_revision=miss.revision,
        host_id=miss.host_id,
        status=miss.status,
        explanation=miss.explanation,
        rules=miss.rules,
        error=miss.reason,
    )


def _binding_view(tx: Transaction, request: Request) -> BindingView:
    run = listing.find(tx, request.id)
    blocker, explanation = _fate(tx, request, run)
    prepared = request.status not in ("pending", "preparing", "rejected")
    run_id = request.id if request.status == "admitted" else None
    intent = Intent(
        **asdict(_without_values(request.binding)),
        binding_revision=request.revision,
        event_inputs=request.event_inputs,
    )
    return BindingView(
        receipt_id=request.receipt_id,
        binding_id=request.binding.binding_id,
        binding_revision=request.revision,
        host_id=request.host,
        status="complete" if prepared else request.status,
        explanation=explanation,
        rules=request.rules,
        error=request.error,
        owner_id=request.owner,
        intent=intent,
        request_id=request.id,
        request_status=request.status if prepared else None,
        run_status=run.status if run else None,
        disposition=Disposition(request.status, request.id, run_id, blocker) if prepared else None,
    )


def _without_values(binding: Binding) -> Binding:
    """A binding's variables may hold anything, and every user may see a receipt."""
    if (environment := binding.launch.environment) is None:
        return binding
    hidden = replace(environment, env=dict.fromkeys(environment.env, "(hidden)"))
    return replace(binding, launch=replace(binding.launch, environment=hidden))


def request_view(tx: Transaction, request: Request) -> RequestView:
    run = listing.find(tx, request.id)
    blocker, explanation = _fate(tx, request, run)
    blocking_run = listing.find(tx, blocker.id) if blocker else None
    pointed_at = run or blocking_run
    return RequestView(
        id=request.id,
        receipt_id=request.receipt_id,
        binding_id=request.binding.binding_id,
        resource=request.binding.resource,
        lane=request.lane,
        host_id=request.host,
        overlap=request.binding.overlap,
        status=request.status,
        explanation=explanation,
        rules=request.rules,
        run_status=run.status if run else None,
        blocker=blocker,
        blocker_run_status=blocking_run.status if blocking_run else None,
        launch=_launch(request),
        run=_pointer(pointed_at) if pointed_at else None,
    )


def explain_request(tx: Transaction, request_id: str) -> str:
    return _fate(tx, requests.get(tx, request_id), listing.find(tx, request_id))[1]


def _fate(tx: Transaction, request: Request, run: Run | None) -> tuple[Blocker | None, str]:
    blocker, why = _own_fate(tx, request, run)
    if request.binding.finally_ and (owed := finally_commands.of_request(tx, request.id)):
        state = "has begun" if owed.step else f"waits for its turn on host {owed.host}"
        return blocker, f"{why}; its `finally` {state}"
    if request.finally_error:
        return blocker, f"{why}; its `finally` failed: {request.finally_error}"
    return blocker, why


def _own_fate(tx: Transaction, request: Request, run: Run | None) -> tuple[Blocker | None, str]:
    if request.status in WAITING:
        return _why_it_waits(tx, request)
    if run and run.retry_at and run.pause:
        return None, f"{run.pause.message}: {run.error}"
    if run and (pause := run.open_pause) and pause.needs_person:
        return None, "its run waits for an answer"
    other = f"{request.blocker.kind} {request.blocker.id}" if request.blocker else ""
    if (joined := requests.joined_in_vain(tx, request)) is not None:
        why = f": {joined.reason}" if joined.reason else ""
        return request.blocker, f"it joined {other}, which was {joined.status}, so nothing ran{why}"
    return request.blocker, {
        "admitted": f"its run is {run.status}" if run else "its run has been deleted",
        "skipped": f"overlap is skip, and {other} was in the way",
        "coalesced": f"it joined {other}, which was waiting with the same inputs",
        "superseded": f"the newer {other} took its place",
        "withdrawn": "it was withdrawn",
        "rejected": request.reason or "",
    }[request.status]


def _why_it_waits(tx: Transaction, request: Request) -> tuple[Blocker | None, str]:
    place = line.place_of(tx, request.id)
    wait = admission.why_waiting(tx, place, request.binding.resource, request.lane)
    if request.owner:
        return wait.blocker, (
            f"{request.owner} is preparing it; if that process has stopped, run `archon trigger"
            f" recover-preparation {request.receipt_id} {request.binding.binding_id}"
            f" --owner {request.owner} --yes`"
        )
    if pause := global_pause.current(tx):
        return wait.blocker, str(pause)
    if request.retry_at:
        return None, f"it is tried again at {request.retry_at}: {request.reason}"
    if wait.cause == "rate":
        rate, wake_at = rates.of_binding(tx, place.binding)
        when = f"at {wake_at}" if wake_at else "after those that wait ahead of it"
        return None, f"its job is at its rate of {rate}; the next may start {when}"
    if wait.cause == "spending":
        held = spending.held(tx, place.binding)
        return wait.blocker, str((held and held.hold) or "older requests of its job go first")
    blocking = listing.find(tx, wait.blocker.id) if wait.blocker else None
    if blocking and blocking.retry_at:
        return (
            wait.blocker,
            f"it waits for the run {blocking.id}, which is retried at {blocking.retry_at}",
        )
    if blocking and blocking.is_ready(tx.now):
        hint = "which a daemon or `archon workflow wake` continues"
        return wait.blocker, f"the paused run {blocking.id} goes first, {hint}"
    return wait.blocker, explain(wait, request.host)


def _launch(request: Request) -> dict[str, Any] | None:
    if (plan := request.plan) is None:
        return None
    start = {"receiptId": request.receipt_id, "bindingId": request.binding.binding_id}
    return {
        "version": 2,
        "run": {
            "id": request.id,
            "workflow_name": plan.workflow_name,
            "codebase_id": plan.project,
            "user_message": plan.message,
            "metadata": {"inputs": as_texts(plan.inputs), "resource_start": start},
            "working_path": plan.working_path,
            "origin": {"userId": request.binding.run_as_user_id},
        },
        "execution": {
            "cwd": plan.cwd,
            "conversationId": f"trigger-{request.id}",
            "isolation": plan.worktree or InPlace(),
        },
    }


def _pointer(run: Run) -> RunPointer:
    pending = run.status == "pending"
    recovery = Recovery(
        prerequisite=f"See that its owner has stopped: {run.owner or run.host}",
        abandon_command=f"archon workflow abandon {run.id}",
        retry_pending_argv=["archon", "trigger", "execute", run.id, "--host", run.host or ""]
        if pending
        else None,
        retry_stop=f"archon workflow cancel {run.id}" if pending else None,
    )
    return RunPointer(
        run.id,
        run.status,
        f"archon workflow get {run.id}",
        recovery if run.status in LIVE else None,
    )
