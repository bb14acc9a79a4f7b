"""The notices that each route is owed.

A notice is stored in the same commit as the event that it tells of, for the routes that exist then.
It is sent before it is recorded as sent, so a crash between the two repeats it and never loses it.
"""

from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.journal.transaction import Transaction
from archond.model.base import Record, new_id
from archond.model.changes import NoticeOwed, TopicChanged
from archond.model.notice import (
    WEB_PUSH,
    Alert,
    Attention,
    FollowUp,
    Gate,
    Notice,
    follow_up,
    platform_of,
    question,
    retry_delay,
    subject_of,
)
from archond.model.run import LIVE, Run

ROUTE_STATE_CHANGED = TopicChanged("route-state")

LEASE_SECONDS = 60
"""Longer than any send may take. After it, another daemon takes over from one that died."""
REST_SECONDS = 1
"""However many notices wait, a failing service is asked no more often than this."""
MAX_UNSENT_ABOUT_ONE_SUBJECT = 4
MAX_UNSENT_REPORTS = 100
"""For each lane of a binding. While a route is down, older ones make way."""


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
        for route in routes_that_hear(tx, _routes_of(tx, run)):
            key = {"id": run.pause.id, "route": route, "subject": run.id}
            if tx.changed("notices.ask", **key, notice=asked, now=tx.now):
                tx.announce(NoticeOwed())
    elif run.status not in LIVE:
        close(tx, follow_up(run))


def _routes_of(tx: Transaction, run: Run) -> list[str] | None:
    """A question goes out even under `notify = "never"`, or its run would wait for ever."""
    parent = tx.one(Run, "runs.by_id", id=run.parent_id) if run.parent_id else None
    return _routes_of(tx, parent) if parent else run.controls.routes


def routes_that_hear(tx: Transaction, audience: list[str] | None) -> set[str]:
    """The ids of the routes that these names or platforms stand for. None stands for all.

    If none of them exists any more, all routes hear: a slip in a name must not silence a job.
    """
    known = tx.rows("routes.names")
    if audience is not None:
        named = {route for route, name in known if {name, platform_of(route)} & {*audience}}
        if named or not audience or WEB_PUSH in audience:
            return named
    return {route for route, _ in known}


def owe_alert(tx: Transaction, route: str, alert: Alert) -> None:
    """However long a route is down, it is owed little about a subject, and the last is true."""
    key = {"subject": alert.subject, "route": route}
    unsent = list(tx.rows("notices.unsent_about", **key))
    if not unsent:
        tx.run("notices.forget", **key)  # Or each reminder would leave a row.
    elif len(unsent) >= MAX_UNSENT_ABOUT_ONE_SUBJECT:
        if unsent[-1][1]:  # A recovery that no longer holds.
            tx.run("notices.delete", seq=unsent.pop()[0])
        tx.run("notices.reword", seq=unsent[-1][0], notice=alert)
        return
    owe(tx, route, alert)


def owe_report(tx: Transaction, route: str, report: Alert) -> None:
    unsent = tx.rows("notices.unsent_about", subject=report.subject, route=route)
    if len(unsent) >= MAX_UNSENT_REPORTS:
        tx.run("notices.delete", seq=unsent[0][0])
    owe(tx, route, report, closes=True)


def count_unsent(tx: Transaction, route_id: str) -> int:
    return int(tx.value("routes.waiting", id=route_id))


def failures_of(tx: Transaction, subject: str, route_id: str) -> tuple[int, str | None] | None:
    """How often a route has failed to take a notice, and its last error. None once it is gone."""
    return next(iter(tx.rows("notices.failures", subject=subject, route=route_id)), None)


def forget(tx: Transaction, subject: str, route_id: str | None = None) -> None:
    """Drop the notices about a subject, sent or not, for one route or for all."""
    tx.run("notices.forget", subject=subject, route=route_id)


def take_back(tx: Transaction, subject: str) -> None:
    """Spare the routes that have heard nothing yet of a subject all that they are owed about it."""
    tx.run("notices.take_back", subject=subject)


def close(tx: Transaction, notice: Notice) -> None:
    """Owe the last word on a subject to the routes that were told of it."""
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


def record_sent(
    tx: Transaction, owed: OwedNotice, conversation: str | None, error: str | None = None
) -> None:
    """`error` says why some of the route's recipients did not get it."""
    if owed.closes:
        tx.run("notices.close", subject=owed.subject, route=owed.route, id=owed.id)
    else:
        tx.run("notices.sent", seq=owed.seq, id=owed.id, conversation=conversation)
    tx.run("routes.sent", id=owed.route, now=tx.now)
    _note_error(tx, owed.route, error)


def record_failure(tx: Transaction, owed: OwedNotice, error: str, retry_after: float) -> None:
    """Put the notice behind the others, so that one which the service won't take blocks none."""
    due_at = clock.after(tx.now, retry_delay(owed.failures + 1))
    tx.run("notices.failed", seq=owed.seq, id=owed.id, due_at=due_at)
    until = clock.after(tx.now, max(retry_after, REST_SECONDS))
    tx.run("routes.failed", id=owed.route, until=until)
    _note_error(tx, owed.route, error)


def _note_error(tx: Transaction, route_id: str, error: str | None) -> None:
    if tx.changed("routes.note_error", id=route_id, error=error):
        tx.announce(ROUTE_STATE_CHANGED)
