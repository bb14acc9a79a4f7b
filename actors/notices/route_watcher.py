"""Telling the routes that work of one that does not.

A failing route is owed its own alert too. One whose buttons are dead can still say so, and for one
that can't send, that notice is what finds out when it works again.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import trio

from actors.runtime.live import Live
from archond.journal import alerts, notices, routes
from archond.journal.transaction import Transaction
from archond.model.alert_wording import route_failing, route_subject
from archond.model.changes import Sweep, TopicChanged
from archond.model.notice import Alert

GRACE_SECONDS = 120
"""A route gets this long to recover by its retries, as after a sleep or a service's hiccup."""
REST_SECONDS = 1
"""Keeps busy triggers, whose changes come to the same mailbox, from waking us for each run."""

_PROMPTS = {routes.ROUTES_CHANGED, notices.ROUTE_STATE_CHANGED, Sweep()}


class _Findings(NamedTuple):
    failing: dict[str, Alert]
    """By subject, as are the others."""
    raised: dict[str, Alert]
    recovered: set[str]
    removed: set[str]


async def watch_routes(runtime: Live) -> None:
    home = runtime.home.id
    due_at: dict[str, float] = {}
    wake_at = math.inf
    with runtime.changes.subscribe(TopicChanged) as mailbox:
        while True:
            changes = await mailbox.take(within=wake_at - trio.current_time())
            now = trio.current_time()
            if now >= wake_at or not _PROMPTS.isdisjoint(changes):
                found = await runtime.read(partial(_look, home=home))
                due_at = {each: due_at.get(each, now + GRACE_SECONDS) for each in found.failing}
                wake_at = min((at for at in due_at.values() if at > now), default=math.inf)
                news = {
                    subject: alert
                    for subject, alert in found.failing.items()
                    if due_at[subject] <= now and alert != found.raised.get(subject)
                }
                if news or found.recovered or found.removed:
                    await runtime.commit(partial(_record, home=home, news=news, found=found))
            await trio.sleep(REST_SECONDS)


def _watch(home: str) -> str:
    return f"routes:{home}"


def _look(tx: Transaction, home: str) -> _Findings:
    known = {route_subject(home, route.id): route for route in routes.of_home(tx, home)}
    failing = {key: route_failing(home, route) for key, route in known.items() if route.problem}
    raised = {alert.subject: alert for alert in alerts.watched(tx, _watch(home))}
    # A plugin that is starting again has not recovered yet.
    well = {key for key, route in known.items() if route.subscription or route.state == "active"}
    recovered = (well & raised.keys()) - failing.keys()
    return _Findings(failing, raised, recovered, raised.keys() - known.keys())


def _record(tx: Transaction, home: str, news: Mapping[str, Alert], found: _Findings) -> None:
    for alert in news.values():
        alerts.raise_alert(tx, alert, _watch(home))
    for subject in found.recovered:
        # Or, once a machine is back online, each route would tell of the others' outage.
        notices.take_back(tx, subject)
        alerts.clear_alert(tx, subject)
    for subject in found.removed:
        alerts.call_off(tx, subject, "The route was removed.")
