"""The watchers of what is no one trigger's: hosts, standstills and open alerts."""

import math
from functools import partial

import trio

from actors.runtime.live import Live
from archond.journal import alerts, failures, homes, line
from archond.model.alert_wording import PAUSE_SUBJECT, keeper_subject
from archond.model.notice import Alert
from archond.operations.notices.alerts import gone_hosts, settle, silent_hosts, standstills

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
    found: list[Alert] = []
    for first in range(0, len(lanes), LANES_AT_ONCE):
        some = lanes[first : first + LANES_AT_ONCE]
        found += await runtime.read(partial(silent_hosts, lanes=some, own=own))
        await trio.lowlevel.checkpoint()
    return found


async def watch_standstills(runtime: Live) -> None:
    """The sweep of each minute is soon enough, and passes over a keeper that was only slow."""
    home, watch = runtime.home.id, "standstills"
    ours = {PAUSE_SUBJECT, keeper_subject(home)}  # The pause is every host's.
    with runtime.changes.subscribe(look_first=False) as sweeps:
        while True:
            await sweeps.take()
            found = await runtime.read(partial(standstills, home, runtime.keeper.trouble))
            known = await runtime.read(partial(alerts.watched, watch=watch))
            ended = (ours & {each.subject for each in known}) - {each.subject for each in found}
            await settle(runtime, watch, [each for each in found if each not in known], ended)


async def remind(runtime: Live) -> None:
    """Reminders are due by the hour or the day, so the sweep of each minute is timer enough."""
    with runtime.changes.subscribe(look_first=False) as sweeps:
        while True:
            await sweeps.take()
            while await runtime.read(alerts.any_is_due):
                await runtime.commit(alerts.speak_of_due)


async def forget_old_failures(runtime: Live) -> None:
    home = runtime.home.id
    while True:
        await runtime.commit(lambda tx: failures.forget_old(tx, homes.trusted_time(tx, home)))
        await trio.sleep(3600)
