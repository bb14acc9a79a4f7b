"""Open failures: what becomes of a triggered run's ending, or of a request's rejection.

A failure is about an item, or else about some work of its lane (`work_of`). Only a later success
of the same closes it, and a later failure takes its place (`order.py`). The failures of one subject
share an alert, which is raised for as long as any is open. Retention keeps their runs and receipts.

What `trigger retry` has put in line leaves it when its failure closes or is replaced,
so that old work never follows the newer work that has made it needless.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.journal import alerts, line, notices, order, triggers
from archond.journal.settling import settle
from archond.journal.transaction import Transaction
from archond.model import alert_wording
from archond.model.binding import Controls, audience, control_values
from archond.model.failure import PUSH, OpenFailure, work_of
from archond.model.notice import Alert
from archond.model.receipt import Request
from archond.model.retry import DISK_AWAY
from archond.model.run import LIVE, Run

TOLD_ONE_BY_ONE = 3
"""So many failures of a subject each get a notice. Further ones are gathered."""
REMEMBERED_SECONDS = 30 * 86_400
"""Then a lane's or a branch's failure is dropped, since that may never run again. One of an item,
or of inputs of its own, stays."""


class _Worded(OpenFailure, frozen=True):
    alert: Alert


def note_run(tx: Transaction, before: Run, run: Run, printed: str) -> None:
    if not run.source or run.status == before.status or run.status in LIVE:
        return
    notify = run.controls.notify
    if run.status == "failed":
        is_told = _open(tx, _request_of(tx, run), run.controls, alert_wording.run_failed(run))
        wants_report = notify in ("output", "always") and not is_told
    elif run.status == "completed":
        is_told = _close_for(tx, run)
        wants_report = (notify == "always" and not is_told) or (
            notify in ("output", "always") and bool(printed)
        )
    else:
        if before.status == "failed":
            dismiss_run(tx, run.id, "Its run was abandoned.")
        wants_report = notify == "always" and before.status != "failed"
    if wants_report:
        for route in notices.routes_that_hear(tx, audience(run.controls)):
            notices.owe_report(tx, route, alert_wording.run_report(run, printed))


def note_rejection(tx: Transaction, request: Request, reason: str) -> None:
    _open(tx, request, request.binding, alert_wording.request_rejected(request, reason))


def _request_of(tx: Transaction, run: Run) -> Request:
    (request,) = tx.all(Request, "requests.by_id", id=run.id)
    return request


def _work(tx: Transaction, request: Request) -> str:
    """What is asked anew stands for the work that failed, under whichever binding."""
    failure = of_request(tx, request.id)
    return failure.work if failure else work_of(request, order.age(tx, request).origin)


def _open(tx: Transaction, request: Request, controls: Controls, alert: Alert) -> bool:
    """True if anyone is told."""
    subject, item, work = alert.subject, request.item or "", _work(tx, request)
    if _newer_is_open(tx, request, subject, work):
        return False
    replaced = _take(tx, subject, item, work)
    tx.run(
        "failures.insert",
        subject=subject,
        item=item,
        work=work,
        source=request.source,
        request_id=request.id,
        receipt_id=request.receipt_id,
        now=tx.now,
        error=alert.detail,
        alert=alert,
    )
    in_all = int(tx.value("failures.count_about", subject=subject))
    if alerts.raise_alert(tx, _standing_for(alert, in_all), audience=audience(controls)):
        return True
    is_another = bool(item or work) and replaced is None
    return is_another and alerts.add_news(tx, subject, is_urgent=in_all <= TOLD_ONE_BY_ONE)


def _standing_for(latest: Alert, in_all: int) -> Alert:
    return alert_wording.among_others(latest, in_all) if in_all > 1 else latest


def _close_for(tx: Transaction, run: Run) -> bool:
    """True if anyone is told."""
    subject = alert_wording.runs_subject(run.source, run.binding_id, run.lane, run.item)
    if not alerts.is_raised(tx, subject):
        return False  # The one query that a healthy job's run pays.
    request = _request_of(tx, run)
    works = [w for w in {_work(tx, request), ""} if not _newer_is_open(tx, request, subject, w)]
    closed = [_take(tx, subject, run.item or "", work) for work in works]
    if _others_are_open(tx, subject):
        return False
    was_retried = any(each and each.request_id == run.id for each in closed)
    return alerts.clear_alert(tx, subject, run=run, by_person=was_retried)


def _newer_is_open(tx: Transaction, request: Request, subject: str, work: str) -> bool:
    key = {"subject": subject, "item": request.item or "", "work": work}
    failed_id = tx.value("failures.request_of_work", **key)
    return failed_id is not None and not order.makes_up_for(tx, request, failed_id)


def _others_are_open(tx: Transaction, subject: str) -> bool:
    """If so, their alert now names the newest of them."""
    if latest := tx.one(_Worded, "failures.newest_about", subject=subject):
        in_all = int(tx.value("failures.count_about", subject=subject))
        alerts.reword(tx, _standing_for(latest.alert, in_all))
    return latest is not None


def _take(tx: Transaction, subject: str, item: str, work: str) -> OpenFailure | None:
    taken = tx.one(OpenFailure, "failures.delete", subject=subject, item=item, work=work)
    if taken:
        _call_off_retry(tx, taken)
    return taken


def _call_off_retry(tx: Transaction, failure: OpenFailure) -> None:
    if tx.value("failures.is_failed_run", id=failure.request_id):
        line.leave(tx, failure.request_id)
    else:
        settle(tx, failure.request_id, "withdrawn")  # If it was asked for anew, and still waits.


def of_source(
    tx: Transaction, source: str, after: OpenFailure | None, limit: int
) -> list[OpenFailure]:
    """One page, oldest first."""
    at, request_id = (after.failed_at, after.request_id) if after else ("", "")
    key = {"source": source, "failed_at": at, "request_id": request_id}
    return tx.all(OpenFailure, "failures.page", **key, limit=limit)


def newest(tx: Transaction, source: str, limit: int) -> list[OpenFailure]:
    return tx.all(OpenFailure, "failures.newest", source=source, limit=limit)


def count(tx: Transaction, source: str) -> int:
    return int(tx.value("failures.count", source=source))


def of_request(tx: Transaction, request_id: str) -> OpenFailure | None:
    return tx.one(OpenFailure, "failures.by_request", request_id=request_id)


def resume(tx: Transaction, run: Run, request: Request, today: Controls) -> bool:
    """Put a failed run in line, under today's controls: its old `timeout` may be why it failed.

    False if it waits already.
    """
    binding = replace(request.binding, **control_values(today))
    tx.run("failures.renew_request", id=request.id, binding=binding)
    tx.run("failures.renew_run", id=run.id, controls=binding.controls)
    return line.join_as_failed(tx, run)


def resume_with_disk(tx: Transaction, source: str) -> None:
    """A disk is back, so the runs go on whose retries ran out while they could not begin."""
    for run in tx.all(Run, "failures.with_error", source=source, pattern=f"{DISK_AWAY}%"):
        if run.controls.retries != 0:
            line.join_as_failed(tx, run)


def asked_again(tx: Transaction, failure: OpenFailure, again: Request) -> None:
    """It stays open, and now stands or falls with the new request."""
    subject = alert_wording.runs_subject(
        again.source, again.binding.binding_id, again.lane, again.item
    )
    if subject != failure.subject:
        dismiss(tx, [failure], "It was asked for again, under another binding or lane.")
    elif of_request(tx, again.id):  # It has been rejected already.
        dismiss_run(tx, failure.request_id, "It was asked for again.")
    else:
        _call_off_retry(tx, failure)
        tx.run("failures.follow", old=failure.request_id, new=again.id, receipt=again.receipt_id)


def dismiss(tx: Transaction, chosen: Iterable[OpenFailure], why: str) -> None:
    taken = [found for each in chosen if (found := _take(tx, each.subject, each.item, each.work))]
    for subject in {each.subject for each in taken}:
        if not _others_are_open(tx, subject):
            alerts.call_off(tx, subject, why)
    for source in {each.source for each in taken}:
        if not newest(tx, source, 1):
            triggers.forgive_failed_runs(tx, source)
        triggers.announce(tx, source)


def dismiss_run(tx: Transaction, run_id: str, why: str) -> None:
    if failure := of_request(tx, run_id):
        dismiss(tx, [failure], why)


def forget_old(tx: Transaction, now: Timestamp) -> None:
    """In silence: the last reminder was a day ago, and nothing has been mended."""
    before = clock.after(now, -REMEMBERED_SECONDS)
    for failure in tx.all(OpenFailure, "failures.old_of_lanes", before=before, push=f"{PUSH}%"):
        _take(tx, failure.subject, failure.item, failure.work)
    for (subject,) in tx.rows("alerts.forget", before=before):
        notices.forget(tx, subject)
