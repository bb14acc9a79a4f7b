"""Raising alerts for the stuck bindings of Archon's JSON files, which have no trigger."""

import time
from functools import partial

from actors.notices.waking import Waking
from actors.runtime.live import Live
from archond.journal import alerts
from archond.journal.transaction import Transaction
from archond.operations.notices.unnamed_bindings import Stuck, stuck_bindings


async def watch_unnamed_bindings(runtime: Live) -> None:
    """Their limits are a quarter of an hour or more, so the sweep of each minute is enough."""
    watch, waking = f"bindings:{runtime.home.id}", Waking(time.time)

    def record(found: list[Stuck], ended: set[str], tx: Transaction) -> None:
        for alert, routes in found:
            alerts.raise_alert(tx, alert, watch, routes)
        for subject in ended:
            alerts.clear_alert(tx, subject)

    with runtime.changes.subscribe(look_first=False) as sweeps:
        while True:
            await sweeps.take()
            if waking.rested_at() > time.time():
                continue
            found = await stuck_bindings(runtime)
            known = await runtime.read(partial(alerts.watched, watch=watch))
            ended = {alert.subject for alert in known} - {alert.subject for alert, _ in found}
            if found or ended:
                await runtime.commit(partial(record, found, ended))
