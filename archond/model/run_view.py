"""A run as Archon's JSON shows it."""

from typing import Any

from archond.clock import Timestamp
from archond.model.base import Record
from archond.model.pause import Pause
from archond.model.run import LIVE, Run, RunOutcome, RunStatus
from archond.model.values import as_texts


class RunView(Record, frozen=True):
    id: str
    workflow_name: str
    conversation_id: str
    parent_conversation_id: None
    codebase_id: str
    status: RunStatus
    outcome: RunOutcome | None
    user_message: str
    metadata: dict[str, Any]
    started_at: Timestamp
    completed_at: Timestamp | None
    last_activity_at: Timestamp
    working_path: str
    user_id: str
    parent_run_id: str | None
    output_root: str
    attention: dict[str, Any] | None


def run_view(run: Run) -> RunView:
    return RunView(
        id=run.id,
        workflow_name=run.plan.workflow_name,
        conversation_id=f"{'trigger' if run.receipt_id else 'cli'}-{run.id}",
        parent_conversation_id=None,
        codebase_id=run.plan.project,
        status=run.status,
        outcome=run.outcome,
        user_message=run.plan.message,
        metadata={key: value for key, value in _metadata(run).items() if value is not None},
        started_at=run.started_at,
        completed_at=run.completed_at,
        last_activity_at=run.last_activity_at,
        working_path=run.plan.working_path,
        user_id=run.user_id,
        parent_run_id=run.parent_id,
        output_root=run.plan.output_root,
        attention=attention(run),
    )


def attention(run: Run) -> dict[str, Any] | None:
    """Why a person might look at this run. Timers and answered pauses give None."""
    if run.status not in LIVE:
        return {"kind": "terminal", "runId": run.id, "status": run.status, "at": run.completed_at}
    if (pause := run.open_pause) is None or not pause.needs_person:
        return None
    question = {"runId": run.id, "message": pause.message, "occurrence": pause.id}
    if pause.kind == "gate":
        respond_to = {"runId": run.id, "nodeId": pause.node_id}
        return {"kind": "awaiting_response", **question, "respondTo": respond_to}
    form = {"nodeId": pause.node_id, "form": pause.form, "options": pause.options}
    return {"kind": "attention", **question, **form}


def occurrence_of(run: Run) -> str:
    """Names the state that a person sees, so that what they ask is done to no later one.

    While a question is open, that is its occurrence.
    """
    if pause := run.open_pause:
        return f"{pause.id}@{pause.ready_at}" if pause.ready_at else pause.id
    return f"{'running' if run.status == 'pending' else run.status}.{run.execution}"


def _metadata(run: Run) -> dict[str, Any]:
    pause = run.open_pause
    start = {"receiptId": run.receipt_id, "bindingId": run.binding_id}
    return {
        "inputs": as_texts(run.plan.inputs) or None,
        "resource_start": start if run.receipt_id else None,
        "source": run.source,
        "item": run.item,
        "parent_step": run.parent_step and run.parent_step.partition("#")[0],
        "resource": None if run.resource.startswith("run:") else run.resource,
        "lane": run.lane or None,
        "host": run.host,
        "owner": run.owner,
        "error": run.error,
        "total_cost_usd": run.cost_usd,
        "worked_seconds": run.worked_seconds,
        "approval": _approval(pause) if pause and pause.kind == "gate" else None,
        "wait": _wait(pause) if pause and pause.kind != "gate" else None,
    }


def _approval(pause: Pause) -> dict[str, Any]:
    asked = {
        "nodeId": pause.node_id,
        "pauseId": pause.id,
        "message": pause.message,
        "type": pause.gate_type,
        "decisions": pause.options,
        "decisionsAuthored": pause.decisions_authored,
    }
    if (answer := pause.answer) is None:
        return asked
    resolved = "rejected" if answer.choices == ["reject"] else "approved"
    return asked | {"resolved": resolved, "answeredVia": answer.via, "answeredAt": answer.at}


def _wait(pause: Pause) -> dict[str, Any]:
    wait: dict[str, Any] = {
        "owner": "node",
        "nodeId": pause.node_id,
        "kind": pause.kind,
        "pauseId": pause.id,
        "waitingSince": pause.since,
    }
    answer = pause.answer
    if pause.kind == "attention":
        wait |= {"message": pause.message, "form": pause.form}
        wait |= {"options": pause.options, "labels": pause.labels}
        if answer:
            given = {"choose": answer.choices, "text": answer.text}
            wait |= {"answer": given, "answeredVia": answer.via, "answeredAt": answer.at}
    else:
        wait["resumeAt"] = pause.resume_at
    if pause.kind == "retry":
        wait |= {"owner": "run", "message": pause.message}
    if pause.kind == "event":
        wait["event"] = pause.event
        if answer:
            wait |= {"signaledAt": answer.at, "payload": answer.payload}
    return wait
