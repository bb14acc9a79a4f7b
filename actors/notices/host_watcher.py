"""Raising alerts for the hosts of a shared journal that have gone silent."""

import math
from functools import partial

import trio

from actors.runtime.live import Live
from archond.journal import alerts, line
from archond.journal.paging import read_in_pages
from archond.model.notice import Alert
from archond.operations.notices.alerts import gone_hosts, settle, silent_hosts

RECHECK_SECONDS = 5
"""How soon a recovery that nothing announces is noticed."""
GONE_SECONDS = 45
"""After an outage of the database every host looks silent, until each has connected again."""
LANES_AT_ONCE = 50


async def watch_hosts(runtime: Live) -> None:
    """Every daemon on a journal does this, and comes to the same alerts."""
    own = {runtime.home.id}
    missed_since: dict[str, float] = {}
    with runtime.changes.subscribe() as sweeps:
        while True:
            own.add(runtime.host or "")
            gone = await runtime.read(partial(gone_hosts, own=own))
            holding_up = await _hosts_that_hold_up_queues(runtime, own)
            now = trio.current_time()
            missed_since = {each.subject: missed_since.get(each.subject, now) for each in gone}
            sure = [each for each in gone if now - missed_since[each.subject] >= GONE_SECONDS]
            found = {alert.subject: alert for alert in (*sure, *holding_up)}
            known = await runtime.read(partial(alerts.watched, watch="queues"))
            opened = {alert.subject for alert in known}
            raised = [alert for subject, alert in found.items() if subject not in opened]
            await settle(runtime, "queues", raised, opened - {*found, *missed_since})
            await sweeps.take(within=RECHECK_SECONDS if found or gone else math.inf)


async def _hosts_that_hold_up_queues(runtime: Live, own: set[str]) -> list[Alert]:
    lanes = await runtime.read(lambda tx: list(line.busy_lanes(tx)))
    return await read_in_pages(runtime, lanes, LANES_AT_ONCE, partial(silent_hosts, own=own))
