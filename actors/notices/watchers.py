"""The watchers: of this host's triggers, of the queues, and the heartbeat for one outside."""

import math
import time
from contextlib import suppress
from functools import partial
from importlib import import_module

import trio

from actors.runtime.live import Live
from archond.config.settings import Heartbeat
from archond.errors import NotFound
from archond.journal import homes, line, notices
from archond.log import log
from archond.model.changes import Sweep, TopicChanged
from archond.model.notice import Alert
from archond.notices.errors import Undelivered
from archond.operations.notices import alerts
from archond.operations.triggers.status import AskStatus, TriggerView, trigger_status
from archond.triggers.file import RELOADED

CONFIRM_SECONDS = 1
"""Trouble must outlast this, as a port that is still opening or a file being saved does not."""
RECHECK_SECONDS = 5
"""How soon a recovery that nothing announces is noticed."""
LANES_AT_ONCE = 50


class TriggerWatcher:
    def __init__(self, runtime: Live) -> None:
        self._runtime = runtime
        self._watch = f"triggers:{runtime.home.id}"
        self._look_at: dict[str, float] = {}
        """When each trigger needs a look even if nothing is announced."""
        self._suspected: set[str] = set()

    async def run(self) -> None:
        with self._runtime.changes.subscribe(TopicChanged) as mailbox:
            while True:
                soonest = min(self._look_at.values(), default=math.inf)
                changes = await mailbox.take(within=soonest - time.time())
                names = {name for name, at in self._look_at.items() if at <= time.time()}
                names |= {
                    change.name
                    for change in changes
                    if isinstance(change, TopicChanged) and change.topic == "trigger"
                }
                everything = Sweep() in changes or RELOADED in changes
                if everything or names:
                    await self._look(None if everything else names)
                    # Also keeps a busy trigger from costing a look for each of its runs.
                    await trio.sleep(CONFIRM_SECONDS)

    async def _look(self, names: set[str] | None) -> None:
        runtime, now = self._runtime, time.time()
        views = await self._views(names)
        known = await runtime.read(partial(notices.watched_alerts, watch=self._watch))
        if runtime.stopping.is_set():
            return  # Its own ports closing is no trouble.
        opened = {alert.subject: alert for alert in known if names is None or alert.name in names}
        found = {a.subject: a for view in views for a in alerts.trigger_troubles(view, now)}
        new = [alert for subject, alert in found.items() if subject not in opened]
        enabled = {view.name for view in views if view.enabled}
        await alerts.settle(
            runtime,
            self._watch,
            raised=[alert for alert in new if alert.subject in self._suspected],
            cleared={
                subject: "" if alert.name in enabled else "It was disabled or removed."
                for subject, alert in opened.items()
                if subject not in found
            },
        )
        self._suspected = {alert.subject for alert in new}
        self._plan(names, views, new, now)

    async def _views(self, names: set[str] | None) -> list[TriggerView]:
        views: list[TriggerView] = []
        for name in (None,) if names is None else names:
            with suppress(NotFound):  # It was removed, or is another host's.
                asked = AskStatus(name, recent=0)
                views += (await trigger_status(self._runtime.operator, asked)).triggers
        return views

    def _plan(
        self, names: set[str] | None, views: list[TriggerView], new: list[Alert], now: float
    ) -> None:
        for name in list(self._look_at) if names is None else names:
            self._look_at.pop(name, None)
        for view in views:
            if view.status == "unavailable":
                self._look_at[view.name] = now + RECHECK_SECONDS
            elif (deadline := alerts.overdue_from(view)) and deadline > now:
                self._look_at[view.name] = deadline
        self._look_at |= {alert.name: now for alert in new}


async def watch_triggers(runtime: Live) -> None:
    await TriggerWatcher(runtime).run()


async def watch_queues(runtime: Live) -> None:
    """Every daemon on a journal does this, and comes to the same alerts."""
    own = {runtime.home.id}
    with runtime.changes.subscribe() as sweeps:
        while True:
            own.add(runtime.host or "")
            lanes = await runtime.read(lambda tx: list(line.busy_lanes(tx)))
            found: dict[str, Alert] = {}
            for first in range(0, len(lanes), LANES_AT_ONCE):
                some = lanes[first : first + LANES_AT_ONCE]
                silent = await runtime.read(partial(alerts.silent_hosts, lanes=some, own=own))
                found |= {alert.subject: alert for alert in silent}
                await trio.lowlevel.checkpoint()
            known = await runtime.read(partial(notices.watched_alerts, watch="queues"))
            opened = {alert.subject for alert in known}
            raised = [alert for subject, alert in found.items() if subject not in opened]
            await alerts.settle(runtime, "queues", raised, dict.fromkeys(opened - found.keys(), ""))
            await sweeps.take(within=RECHECK_SECONDS if found else math.inf)


async def forget_old_failures(runtime: Live) -> None:
    home = runtime.home.id
    while True:
        await runtime.commit(
            lambda tx: notices.forget_old_failures(tx, homes.trusted_time(tx, home))
        )
        await trio.sleep(3600)


async def beat(runtime: Live, heartbeat: Heartbeat) -> None:
    """Call a monitor for as long as the journal takes commits. When the calls stop, it alerts."""
    await runtime.offload(partial(import_module, "archond.notices.http"))
    from archond.notices import http

    async with await runtime.offload(http.open_client) as client:
        while True:
            next_beat = trio.current_time() + heartbeat.every_seconds
            await runtime.commit(lambda tx: None)
            try:
                reply = await http.request(client, "the monitor", heartbeat.url, method="GET")
                if not reply.ok:
                    # Only the status: an error page may quote the address.
                    raise Undelivered(f"The monitor answered {reply.status}")
            except Undelivered as error:
                log.warning("heartbeat_failed", error=str(error))
            await trio.sleep_until(next_beat)
