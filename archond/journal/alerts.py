"""The open alerts, and the notices that they call for. `model/damping.py` says when to speak.

A row outlives its recovery for a while, so that a relapse is known as one.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.journal import notices
from archond.journal.transaction import Transaction
from archond.model import alert_wording, damping
from archond.model.alert_wording import OpenAlert
from archond.model.base import Record
from archond.model.changes import TopicChanged
from archond.model.damping import Move, Standing
from archond.model.notice import Alert, run_path
from archond.model.run import Run

ALERTS_CHANGED = TopicChanged("alerts")
DUE_AT_ONCE = 100


class _Row(Record, frozen=True):
    alert: Alert
    since: Timestamp
    watch: str | None
    audience: list[str] | None
    standing: Standing | None
    """None in a row that the first release wrote."""

    @property
    def stands(self) -> Standing:
        since = clock.seconds(self.since)
        return self.standing or Standing(True, since, since)


def raise_alert(
    tx: Transaction, alert: Alert, watch: str | None = None, audience: list[str] | None = None
) -> bool:
    """Open an alert, or bring its words up to date. True if that has told anyone.

    `watch` names the check that will clear it. `audience` names routes, or is None for all.
    """
    before = _find(tx, alert.subject)
    move = damping.went_wrong(before.stands if before else None, clock.seconds(tx.now))
    since = before.since if before and before.stands.is_open else tx.now
    _apply(tx, _Row(alert, since, watch, audience, None), move)
    return move[1] is not None


def add_news(tx: Transaction, subject: str, *, is_urgent: bool) -> bool:
    """Tell of an open alert again, now or within the hour. True if that was now."""
    (row,) = tx.all(_Row, "alerts.by_subject", subject=subject)
    move = damping.got_worse(row.stands, clock.seconds(tx.now), is_urgent=is_urgent)
    _apply(tx, row, move)
    return move[1] is not None


def reword(tx: Transaction, alert: Alert) -> None:
    if row := _find(tx, alert.subject):
        _apply(tx, replace(row, alert=alert), (row.stands, None))


def is_raised(tx: Transaction, subject: str) -> bool:
    row = _find(tx, subject)
    return row is not None and row.stands.is_wrong


def clear_alert(
    tx: Transaction, subject: str, *, run: Run | None = None, by_person: bool = False
) -> bool:
    """The trouble is over. True if that has told anyone."""
    if (row := _find(tx, subject)) is None:
        return False
    stands, now = row.stands, clock.seconds(tx.now)
    move = damping.was_settled(stands) if by_person else damping.came_right(stands, now)
    if run and move[1]:
        row = replace(row, alert=replace(row.alert, path=run_path(run.id), run_id=run.id))
    _apply(tx, row, move)
    return move[1] is not None


def call_off(tx: Transaction, subject: str, why: str) -> None:
    """End an alert although its trouble is not over."""
    if row := _find(tx, subject):
        _apply(tx, row, (None, None))
        notices.close(tx, alert_wording.called_off(row.alert, why))


def speak_of_due(tx: Transaction) -> None:
    """Send some of the reminders and the late endings that are due."""
    for row in tx.all(_Row, "alerts.due", **_due(tx), limit=DUE_AT_ONCE):
        standing, word = damping.time_passed(row.stands, clock.seconds(tx.now))
        is_off = word == "reminder" and tx.value("alerts.is_disabled", subject=row.alert.subject)
        _apply(tx, row, (standing, None if is_off else word))


def any_is_due(tx: Transaction) -> bool:
    return bool(tx.rows("alerts.due", **_due(tx), limit=1))


def _due(tx: Transaction) -> dict[str, Timestamp]:
    return {"now": tx.now, "too_late": clock.after(tx.now, 2 * damping.REMINDER_SECONDS)}


def _find(tx: Transaction, subject: str) -> _Row | None:
    return tx.one(_Row, "alerts.by_subject", subject=subject)


def _apply(tx: Transaction, row: _Row, move: Move) -> None:
    (standing, word), subject = move, row.alert.subject
    if standing is None:
        tx.run("alerts.delete", subject=subject)
    else:
        tx.run(
            "alerts.save",
            subject=subject,
            watch=row.watch,
            since=row.since,
            alert=row.alert,
            audience=row.audience,
            standing=standing,
            is_open=int(standing.is_open),
            due_at=clock.stamp(standing.due_at + 0.001),  # A stamp is cut to the millisecond.
        )
    tx.announce(ALERTS_CHANGED)
    if word is None:
        return
    notice = alert_wording.in_words(
        row.alert, word, clock.seconds(tx.now) - clock.seconds(row.since)
    )
    if word == "end":
        notices.close(tx, notice)
    else:
        for route in notices.routes_that_hear(tx, row.audience):
            notices.owe_alert(tx, route, notice)


def tell_new_route(tx: Transaction, route_id: str) -> None:
    """Owe it the alerts that a check keeps open. It hears of failed runs with their reminders."""
    for row in tx.all(_Row, "alerts.watched", watch=None):
        if route_id in notices.routes_that_hear(tx, row.audience):
            notices.owe_alert(tx, route_id, row.alert)


def watched(tx: Transaction, watch: str) -> Sequence[Alert]:
    """The alerts whose trouble this check last found."""
    return [row.alert for row in tx.all(_Row, "alerts.watched", watch=watch) if row.stands.is_wrong]


def starting_with(tx: Transaction, prefix: str) -> list[Alert]:
    """The alerts whose trouble is not over, and whose subject is `prefix` and then hex digits."""
    rows = tx.all(_Row, "alerts.by_prefix", prefix=prefix)
    return [row.alert for row in rows if row.stands.is_wrong]


def newest(tx: Transaction, limit: int) -> list[OpenAlert]:
    rows = tx.all(_Row, "alerts.newest", limit=limit)
    return [OpenAlert(row.alert, row.since, row.stands.is_flapping) for row in rows]
