"""What can go wrong while nobody looks, in the words of its alert and of its recovery."""

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.model.base import View, new_id
from archond.model.notice import Alert, Trouble, run_path
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.values import digest

MAX_DETAIL_CHARACTERS = 500

_RECOVERED = {
    "failed": "{name} works again",
    "overdue": "{name} is no longer overdue",
    "failing": "{name} is no longer failing",
    "unavailable": "{name} is available again",
    "silent": "The host {name} no longer holds up a queue",
}


class OpenAlert(View, frozen=True):
    alert: Alert
    since: Timestamp


def runs_subject(source: str | None, binding_id: str | None, lane: str) -> str:
    """Each lane has its own: one branch's success says nothing of another's failure."""
    return f"runs:{digest((source, binding_id, lane))}"


def run_failed(run: Run) -> Alert:
    alert = _failed(run.source or "", run.binding_id or "", run.lane, "failed", run.error or "")
    return replace(alert, path=run_path(run.id), run_id=run.id)


def request_rejected(request: Request, reason: str) -> Alert:
    binding_id = request.binding.binding_id
    alert = _failed(request.source, binding_id, request.lane, "could not start", reason)
    return replace(alert, path=f"receipts/{request.receipt_id}")


def _failed(source: str, binding_id: str, lane: str, verb: str, reason: str) -> Alert:
    name = source.rpartition("/")[2] if source.startswith("trigger:") else binding_id
    name += f" ({lane})" if lane else ""
    subject = runs_subject(source, binding_id, lane)
    return Alert(subject, "failed", name, f"{name} {verb}", reason[:MAX_DETAIL_CHARACTERS])


def trigger_trouble(source: str, name: str, kind: Trouble, detail: str) -> Alert:
    """From failing to unavailable is no news, but being overdue as well is."""
    subject = f"{'overdue' if kind == 'overdue' else 'broken'}:{source}"
    title = f"The trigger {name} is {kind}"
    return Alert(subject, kind, name, title, detail[:MAX_DETAIL_CHARACTERS], "triggers")


def host_silent(host: str, resource: str, release: str) -> Alert:
    title = f"The host {host} is silent, and holds up a queue"
    detail = f"Nothing else starts on {resource}. Bring the host back, or run: {release}"
    return Alert(f"silent:{host}", "silent", host, title, detail, "resources")


def trial() -> Alert:
    return Alert(f"test:{new_id()}", "test", "archond", "A test from archond", "This route works.")


def recovery(alert: Alert, run: Run | None, why: str) -> Alert:
    title = _RECOVERED[alert.kind].format(name=alert.name)
    recovered = replace(alert, kind="recovered", title=title, detail=why)
    return replace(recovered, path=run_path(run.id), run_id=run.id) if run else recovered
