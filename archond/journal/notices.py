"""The notices that each route is owed, and the open alerts.

A notice is stored in the same commit as the event that it tells of, for the routes that exist then.
It is sent before it is recorded as sent, so a crash between the two repeats it and never loses it.
"""

from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.journal.transaction import Transaction
from archond.model import alert as alerts
from archond.model.alert import OpenAlert
from archond.model.base import Record, new_id
from archond.model.changes import NoticeOwed, TopicChanged
from archond.model.notice import (
    Alert,
    Attention,
    FollowUp,
    Gate,
    Notice,
    follow_up,
    question,
    retry_delay,
    subject_of,
)
from archond.model.receipt import Request
from archond.model.run import LIVE, Run

ALERTS_CHANGED = TopicChanged("alerts")

LEASE_SECONDS = 60
"""Longer than any send may take. After it, another daemon takes over from one that died."""
REST_SECONDS = 1
"""However many notices wait, a failing service is asked no more often than this."""
MAX_UNSENT_ABOUT_ONE_SUBJECT = 4
FAILURE_REMEMBERED_SECONDS = 30 * 86_400
"""Then a failed run's alert is dropped, since its binding may never run again to clear it."""


class OwedNotice(Record, frozen=True):
    """One notice, for one route."""

    seq: int
    id: str
    """For a question, its occurrence."""
    route: str
    subject: str
    closes: int
    notice: Notice
    due_at: Timestamp
    failures: int
    conversation: str | None


def note_run(tx: Transaction, before: Run, run: Run) -> None:
    """Store the notices that a run's change of status calls for."""
    if run.status == before.status:
        return
    if run.status == "paused" and run.pause and run.pause.needs_person:
        asked = question(run, run.pause)
        if tx.run("notices.ask", id=run.pause.id, subject=run.id, notice=asked, now=tx.now):
            tx.announce(NoticeOwed())
    elif run.status not in LIVE:
        _close(tx, follow_up(run))
        if run.source and run.status == "failed":
            raise_alert(tx, alerts.run_failed(run))
        elif run.source and run.status == "completed":
            clear_alert(tx, alerts.runs_subject(run.source, run.binding_id, run.lane), run=run)


def note_rejection(tx: Transaction, request: Request, reason: str) -> None:
    raise_alert(tx, alerts.request_rejected(request, reason))


def raise_alert(tx: Transaction, alert: Alert, watch: str | None = None) -> None:
    """Open an alert, and owe it to each route that has not been told of it."""
    tx.run("alerts.open", subject=alert.subject, watch=watch, now=tx.now, alert=alert)
    tx.announce(ALERTS_CHANGED)
    told = tx.rows("notices.open_routes", subject=alert.subject)
    for (route,) in set(tx.rows("routes.ids")).difference(told):
        unsent = tx.rows("notices.unsent_about", subject=alert.subject, route=route)
        if len(unsent) < MAX_UNSENT_ABOUT_ONE_SUBJECT:
            owe(tx, route, alert)
        else:
            # It flaps while the route is down. Dropping the unsent recovery leaves the alert open.
            tx.run("notices.delete", seq=unsent[-1][0])


def clear_alert(tx: Transaction, subject: str, *, run: Run | None = None, why: str = "") -> None:
    if cleared := tx.one(OpenAlert, "alerts.clear", subject=subject):
        tx.announce(ALERTS_CHANGED)
        _close(tx, alerts.recovery(cleared.alert, run, why))


def forget_old_failures(tx: Transaction, now: Timestamp) -> None:
    before = clock.after(now, -FAILURE_REMEMBERED_SECONDS)
    for (subject,) in tx.rows("alerts.forget", before=before):
        forget(tx, subject)


def watched_alerts(tx: Transaction, watch: str | None = None) -> list[Alert]:
    return [found.alert for found in tx.all(OpenAlert, "alerts.watched", watch=watch)]


def newest_alerts(tx: Transaction, limit: int) -> list[OpenAlert]:
    return tx.all(OpenAlert, "alerts.newest", limit=limit)


def count_unsent(tx: Transaction, route_id: str) -> int:
    return int(tx.value("routes.waiting", id=route_id))


def failures_of(tx: Transaction, subject: str, route_id: str) -> tuple[int, str | None] | None:
    """How often a route has failed to take a notice, and its last error. None once it is gone."""
    return next(iter(tx.rows("notices.failures", subject=subject, route=route_id)), None)


def forget(tx: Transaction, subject: str, route_id: str | None = None) -> None:
    """Drop the notices about a subject, sent or not, for one route or for all."""
    tx.run("notices.forget", subject=subject, route=route_id)


def _close(tx: Transaction, notice: Notice) -> None:
    for (route,) in tx.rows("notices.open_routes", subject=subject_of(notice)):
        owe(tx, route, notice, closes=True)


def owe(tx: Transaction, route: str, notice: Notice, *, closes: bool = False) -> None:
    tx.run(
        "notices.insert",
        id=new_id(),
        route=route,
        subject=subject_of(notice),
        closes=int(closes),
        notice=notice,
        now=tx.now,
    )
    tx.announce(NoticeOwed())


def next_due(tx: Transaction, route_id: str, home: str) -> tuple[OwedNotice, Timestamp] | None:
    """What a route is owed next, and from when this home may send it."""
    owed = tx.one(OwedNotice, "notices.next", route=route_id)
    if owed is None:
        return None
    [(held_by, held_until)] = tx.rows("routes.held", id=route_id)
    # A home has one daemon, so a lease of our own is left over from before a restart.
    return owed, owed.due_at if held_by == home else max(owed.due_at, held_until)


def claim(tx: Transaction, route_id: str, home: str) -> OwedNotice | None:
    """Become the one sender of the route's next notice, with the conversation that it closes."""
    due = next_due(tx, route_id, home)
    if due is None or due[1] > tx.now:
        return None
    owed = due[0]
    told = tx.rows("notices.last_sent_about", subject=owed.subject, route=route_id)
    asks = isinstance(owed.notice, Gate | Attention)
    answered = asks and tx.value("notices.open_question", run_id=owed.subject) != owed.id
    if answered or (isinstance(owed.notice, FollowUp) and not told):
        tx.run("notices.delete", seq=owed.seq)
        return None
    tx.run("routes.hold", id=route_id, home=home, until=clock.after(tx.now, LEASE_SECONDS))
    return replace(owed, conversation=told[0][0]) if owed.closes and told else owed


def record_sent(tx: Transaction, owed: OwedNotice, conversation: str | None) -> None:
    if owed.closes:
        tx.run("notices.close", subject=owed.subject, route=owed.route, id=owed.id)
    else:
        tx.run("notices.sent", seq=owed.seq, id=owed.id, conversation=conversation)
    tx.run("routes.sent", id=owed.route, now=tx.now)


def record_failure(tx: Transaction, owed: OwedNotice, error: str, retry_after: float) -> None:
    """Put the notice behind the others, so that one which the service won't take blocks none."""
    due_at = clock.after(tx.now, retry_delay(owed.failures + 1))
    tx.run("notices.failed", seq=owed.seq, id=owed.id, due_at=due_at)
    until = clock.after(tx.now, max(retry_after, REST_SECONDS))
    tx.run("routes.failed", id=owed.route, until=until, error=error)
