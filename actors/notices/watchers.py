"""Watchers that only the passing of time wakes: standstills, reminders and old failures."""

from functools import partial

import trio

from actors.runtime.live import Live
from archond.journal import alerts, failures, homes
from archond.model.alert_wording import PAUSE_SUBJECT, keeper_subject
from archond.operations.notices.alerts import settle, standstills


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
