"""When something counts as having gone wrong, and the words for that and for its recovery."""

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.model.base import Record
from archond.model.notice import Alert, run_path
from archond.model.run import Run

MAX_DETAIL_CHARACTERS = 500

_RECOVERED = {
    "failed": "{name} works again",
    "overdue": "{name} is no longer overdue",
    "failing": "{name} is no longer failing",
    "unavailable": "{name} is no longer unavailable",
    "silent": "The host {name} no longer holds up a queue",
}


class OpenAlert(Record, frozen=True):
    alert: Alert
    since: Timestamp


def runs_subject(run: Run) -> str:
    """One lane's success says nothing of another's failure."""
    return f"runs:{run.source}:{run.binding_id}:{run.lane}"


def run_failed(run: Run) -> Alert:
    name = run.binding_id or run.plan.workflow_name
    return Alert(
        subject=runs_subject(run),
        kind="failed",
        name=name,
        title=f"{name} failed" + (f" for {run.lane}" if run.lane else ""),
        detail=(run.error or "")[:MAX_DETAIL_CHARACTERS],
        path=run_path(run.id),
        run_id=run.id,
    )


def recovery(alert: Alert, run: Run | None = None) -> Alert:
    title = _RECOVERED[alert.kind].format(name=alert.name)
    recovered = replace(alert, kind="recovered", title=title, detail="")
    return replace(recovered, path=run_path(run.id), run_id=run.id) if run else recovered
