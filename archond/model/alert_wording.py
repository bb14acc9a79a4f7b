"""The text of each kind of alert, and of its recovery."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.model.base import View, new_id
from archond.model.damping import STEADY_SECONDS, Word
from archond.model.duration import roughly
from archond.model.health import Concern
from archond.model.notice import MAX_REPORT_CHARACTERS, Alert, Route, masked, platform_of, run_path
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.signal import trigger_of
from archond.model.spending import FIXES, Hold
from archond.model.values import digest

MAX_DETAIL_CHARACTERS = 500
MAX_ITEM_CHARACTERS = 120
PAUSE_SUBJECT = "pause"
DISMISSED = "It was dismissed."

_TROUBLED = {
    "missed": "The trigger {name} missed a slot",
    "gap": "The trigger {name} may have missed events",
    "refused": "The trigger {name} refuses its deliveries",
}
_RECOVERED = {
    "failed": "{name} works again",
    "overdue": "{name} is no longer overdue",
    "failing": "{name} is no longer failing",
    "unavailable": "{name} is available again",
    "stuck": "{name} is no longer stuck",
    "standstill": "{name} works again",
    "missed": "{name} is back on schedule",
    "gap": "{name} has no gap that is still open",
    "refused": "{name} takes deliveries again",
    "configuration": "{name} is in order again",
    "route": "The route {name} works again",
    "silent": "The host {name} no longer holds up any work",
    "limit": "No request waits for {name} any more",
}


class OpenAlert(View, frozen=True):
    alert: Alert
    since: Timestamp
    flapping: bool = False


def runs_subject(source: str | None, binding_id: str | None, lane: str, item: str | None) -> str:
    """Each lane has its own: one branch's success says nothing of another's failure.

    All items share one, so that a hundred bad files are not a hundred alerts.
    """
    return f"runs:{digest((source, binding_id, '' if item else lane))}"


def run_failed(run: Run) -> Alert:
    return replace(_about_run(run, "failed"), detail=shortened(run.error or ""))


def run_report(run: Run, printed: str) -> Alert:
    """How a run ended, for a binding whose `notify` asks to hear more than alerts."""
    cancelled = "was superseded" if run.was_superseded else "was cancelled"
    verb = cancelled if run.status == "cancelled" else run.status
    about = _about_run(run, verb)
    return replace(
        about,
        subject=f"report:{about.subject}",
        kind="failed" if run.status == "failed" else "report",
        detail=shortened(run.error) if run.error else _end_of(printed),
    )


def _end_of(printed: str) -> str:
    is_whole = len(printed) < MAX_REPORT_CHARACTERS
    return printed if is_whole else f"(Its start is only in the log.)\n…{printed}"


def request_rejected(request: Request, reason: str) -> Alert:
    work = request.source, request.binding.binding_id, request.lane, request.item
    about = _about_work(*work, "could not start")
    return replace(about, detail=shortened(reason), path=f"receipts/{request.receipt_id}")


def _about_run(run: Run, verb: str) -> Alert:
    about = _about_work(run.source or "", run.binding_id or "", run.lane, run.item, verb)
    return replace(about, path=run_path(run.id), run_id=run.id)


def _about_work(source: str, binding_id: str, lane: str, item: str | None, verb: str) -> Alert:
    name = named[1] if (named := trigger_of(source)) else binding_id
    name += f" ({lane})" if lane and not item else ""
    # An item is a stranger's text, and a line break in a title would start the body.
    which = f" for {shortened(' '.join(item.split()), MAX_ITEM_CHARACTERS)}" if item else ""
    subject = runs_subject(source, binding_id, lane, item)
    return Alert(subject, "failed", name, f"{name} {verb}{which}")


def finally_subjects(source: str) -> str:
    """How the subjects of a source's failed `finally` commands begin."""
    return f"finally:{digest(source)[:16]}"


def finally_subject(request: Request) -> str:
    """One for each binding and lane. A trigger has one binding, which may be renamed with it."""
    binding_id = None if trigger_of(request.source) else request.binding.binding_id
    return finally_subjects(request.source) + digest((binding_id, request.lane))[:16]


def finally_failed(request: Request, error: str) -> Alert:
    about = _about_work(request.source, request.binding.binding_id, request.lane, None, "")
    name, has_run = f"The `finally` of {about.name}", request.status == "admitted"
    path = run_path(request.id) if has_run else f"receipts/{request.receipt_id}"
    subject, run_id = finally_subject(request), request.id if has_run else None
    return Alert(subject, "failed", name, f"{name} failed", shortened(error), path, run_id)


def among_others(alert: Alert, open_failures: int) -> Alert:
    return replace(alert, title=f"{alert.title} ({open_failures} failures are open)")


def of_concerns(source: str, name: str, concerns: Sequence[Concern]) -> Iterator[Alert]:
    """From failing to unavailable is no news, but being overdue or stuck as well is."""
    for kind, alike in groupby(concerns, lambda concern: concern.alert):
        if kind:
            found = list(alike)
            subject = f"{'broken' if kind in ('failing', 'unavailable') else kind}:{source}"
            title = _TROUBLED.get(kind, "The trigger {name} is " + kind).format(name=name)
            detail = shortened("\n".join(map(str, found)))
            yield Alert(subject, kind, name, title, detail, found[0].path or f"triggers/{name}")


def binding_stuck(source: str, binding_id: str, concerns: Sequence[Concern]) -> Alert:
    """For one that has no named trigger."""
    subject, detail = f"stuck:{digest((source, binding_id))}", "\n".join(map(str, concerns))
    title, path = f"{binding_id} is stuck", concerns[0].path or "resources"
    return Alert(subject, "stuck", binding_id, title, shortened(detail), path)


def spend_subject(binding: str) -> str:
    return f"spend:{binding}"


def spend_reached(first: Request, hold: Hold) -> Alert:
    """`first` is the oldest request that waits."""
    name, path = first.binding.binding_id, f"receipts/{first.receipt_id}"
    title = f"{name} has reached its spend of {hold.setting}"
    subject = spend_subject(first.binding.key)
    return Alert(subject, "limit", f"the spend of {name}", title, _at_limit(hold), path)


def event_rate_subject(home: str) -> str:
    return f"event-rate:{home}"


def event_rate_reached(home: str, hold: Hold) -> Alert:
    title = f"Events have reached their limit of {hold.setting} agent runs"
    subject = event_rate_subject(home)
    return Alert(subject, "limit", "agents.eventRate", title, _at_limit(hold), "triggers")


def _at_limit(hold: Hold) -> str:
    return f"Further requests wait. The next may start at {hold.until} ({FIXES[hold.limit]})."


def file_broken(home: str, name: str, problem: str) -> Alert:
    subject = f"configuration:{home}/{name}"
    return Alert(
        subject, "configuration", name, f"{name} is broken", shortened(problem), "triggers"
    )


def keeper_subject(home: str) -> str:
    return f"keeper:{home}"


def keeper_stuck(home: str, problem: str) -> Alert:
    title = "No step can start or end"
    return Alert(
        keeper_subject(home), "standstill", "archon", title, shortened(problem), "triggers"
    )


def pause_forgotten(since: Timestamp) -> Alert:
    detail = f"Nothing has started since {since}. Run `archon unpause`, or `pause --for 2d`."
    return Alert(
        PAUSE_SUBJECT, "standstill", "archon", "archon is still paused", detail, "triggers"
    )


def host_holds_up_queue(host: str, resource: str, release: str) -> Alert:
    title = f"The host {host} is silent, and holds up a queue"
    detail = f"Nothing else starts on {resource}. Bring the host back, or run: {release}"
    return Alert(f"silent:{host}", "silent", host, title, detail, "resources")


def host_gone(host: str, seen_at: Timestamp) -> Alert:
    title = f"The host {host} is silent, so its triggers don't fire"
    detail = (
        f"It was last heard from at {seen_at}. Bring it back or, if it is gone for good, run: "
        f"archon trigger dismiss --host {host}"
    )
    return Alert(f"silent:{host}", "silent", host, title, detail, "resources")


def route_subject(home: str, route_id: str) -> str:
    return f"route:{digest((home, route_id))[:32]}"


def route_failing(home: str, route: Route) -> Alert:
    name = _name_of(route)
    title, detail = f"The route {name} is failing", shortened(route.problem or "")
    return Alert(route_subject(home, route.id), "route", name, title, detail, "settings")


def browser_gone(home: str, route: Route) -> Alert:
    name = _name_of(route)
    detail = "Its push service no longer knows it. To go on, turn it on again in that browser."
    title = f"The route {name} has ended"
    return Alert(f"gone:{route_subject(home, route.id)}", "route", name, title, detail, "settings")


def _name_of(route: Route) -> str:
    """Other routes have other readers, so this is never its destination."""
    name = route.name or route.device
    return f"{name} ({platform_of(route.id)})" if name else masked(route.id)


def trial() -> Alert:
    return Alert(f"test:{new_id()}", "test", "archond", "A test from archond", "This route works.")


def in_words(alert: Alert, word: Word, open_for: float) -> Alert:
    """The notice that says `word` of an alert."""
    match word:
        case "start":
            return alert
        case "reminder":
            return replace(alert, title=f"Still open after {roughly(open_for)}: {alert.title}")
        case "flapping":
            rule = f"You hear again once it has been steady for {roughly(STEADY_SECONDS)}."
            detail = f"It comes and goes. {rule}\n{alert.detail}"
            return replace(alert, kind="flapping", title=f"Flapping: {alert.title}", detail=detail)
    title = _RECOVERED[alert.kind].format(name=alert.name)
    return replace(alert, kind="recovered", title=title, detail="")


def renamed(alert: Alert, subject: str, old: str, new: str) -> Alert:
    """An alert about a trigger that has a new name."""
    word = re.compile(rf"(?<!\S){re.escape(old)}(?!\S)")
    name, title = (word.sub(new, text, count=1) for text in (alert.name, alert.title))
    path = f"triggers/{new}" if alert.path == f"triggers/{old}" else alert.path
    return replace(alert, subject=subject, name=name, title=title, path=path)


def called_off(alert: Alert, why: str) -> Alert:
    """The end of an alert whose trouble was not mended, which must not read as an all-clear."""
    return replace(alert, kind="closed", title=f"Closed: {alert.title}", detail=why)


def shortened(text: str, limit: int = MAX_DETAIL_CHARACTERS) -> str:
    """An error's start says what failed, and its end says why. So the middle goes."""
    start = limit // 4
    return text if len(text) <= limit else f"{text[:start]} … {text[start + 3 - limit :]}"
