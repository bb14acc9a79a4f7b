"""Turning the health of this host's triggers into alerts.

It judges them from the journal, when something is announced or when time alone would change a
verdict. The disk is left to a task of its own: a dead mount holds that up, and that is just when
there are stuck runs to report.
"""

import math
import time
from collections.abc import Callable
from functools import partial

import trio

from actors.notices.binding_watcher import watch_unnamed_bindings
from actors.notices.disk_probe import DISK_SEEN, PROBE_SECONDS, DiskProbe
from actors.notices.waking import Waking
from actors.runtime.live import Live
from archond.journal import alerts
from archond.journal.global_pause import PAUSE_CHANGED
from archond.journal.transaction import Transaction
from archond.model import alert_wording
from archond.model.binding import audience
from archond.model.changes import ReceiptRecorded, Sweep, TopicChanged
from archond.model.health import LEAST_WAIT_SECONDS, Status
from archond.model.notice import Alert
from archond.model.signal import trigger_of
from archond.operations.triggers.health import Assessment, assess
from archond.triggers.file import RELOADED, TriggersFile

CONFIRM_SECONDS = 1
"""Trouble must outlast this, as a port that is still opening or a file being saved does not."""


async def watch_triggers(runtime: Live) -> None:
    probe = DiskProbe(runtime)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(probe.run)
        nursery.start_soon(watch_unnamed_bindings, runtime)
        try:
            await TriggerWatcher(runtime, probe).run()
        finally:
            runtime.trigger_statuses = None


class TriggerWatcher:
    def __init__(
        self, runtime: Live, probe: DiskProbe, wall_time: Callable[[], float] = time.time
    ) -> None:
        self._runtime = runtime
        self._probe = probe
        self._time = wall_time
        self._watch = f"triggers:{runtime.home.id}"
        self._statuses: dict[str, Status] = {}
        """Of the triggers that are not `active`."""
        self._look_at: dict[str, float] = {}
        """When each trigger needs a look even if nothing is announced."""
        self._suspected: dict[str, float] = {}
        """For each trouble that is not yet an alert, from when it may be one."""
        self._waking = Waking(wall_time)

    async def run(self) -> None:
        with self._runtime.changes.subscribe(TopicChanged, ReceiptRecorded) as mailbox:
            while True:
                soonest = min(self._look_at.values(), default=math.inf)
                changes = await mailbox.take(within=soonest - self._time())
                now = self._time()
                names = {name for name, at in self._look_at.items() if at <= now}
                for change in changes:
                    match change:
                        case TopicChanged("trigger", name):
                            names.add(name)
                        case ReceiptRecorded(source) if named := trigger_of(source):
                            # Its request, or its run, can't be in trouble any sooner.
                            later = self._look_at.get(named[1], math.inf)
                            self._look_at[named[1]] = min(later, now + LEAST_WAIT_SECONDS)
                everything = not {Sweep(), RELOADED, PAUSE_CHANGED, DISK_SEEN}.isdisjoint(changes)
                if everything or names:
                    await self._look(None if everything else names)
                # Keeps a busy trigger from costing a look, or even a wake-up, for each of its runs.
                await trio.sleep(CONFIRM_SECONDS)

    async def _look(self, names: set[str] | None) -> None:
        runtime, config = self._runtime, self._runtime.triggers
        chosen = [
            trigger
            for name in (config.triggers if names is None else names)
            if (trigger := config.triggers.get(name)) and trigger.enabled
        ]
        assessed = await assess(runtime, config, chosen, self._probe.missing or {})
        if runtime.stopping.is_set():
            return  # Its own ports closing is no trouble.
        for name in list(self._look_at) if names is None else names:
            self._look_at.pop(name, None)
        for each in assessed:
            # Nothing announces that a port has opened, or that another binding's run has ended.
            is_quiet = each.health.status in ("unavailable", "blocked")
            at = min(each.health.changes_at, self._time() + PROBE_SECONDS if is_quiet else math.inf)
            if at < math.inf:
                self._look_at[each.trigger.name] = at
        await self._settle_alerts(config, assessed, names)
        self._show_changes(assessed)
        if names is None and self._probe.missing is not None:
            runtime.trigger_statuses = self._statuses

    async def _settle_alerts(
        self, config: TriggersFile, assessed: list[Assessment], names: set[str] | None
    ) -> None:
        found = {
            alert.subject: (alert, audience(config.bindings[each.trigger.binding]))
            for each in assessed
            for alert in alert_wording.of_concerns(
                each.progress.source, each.trigger.name, each.health.concerns
            )
        }
        known = await self._runtime.read(partial(alerts.watched, watch=self._watch))
        opened = {alert.subject: alert for alert in known if names is None or alert.name in names}
        new = [alert for subject, (alert, _) in found.items() if subject not in opened]
        raised = self._confirmed(new, names)
        if names is None:  # Its words count the time, so they are brought up to date only so often.
            raised += [now for key, (now, _) in found.items() if opened.get(key, now) != now]
        enabled = {each.trigger.name for each in assessed}
        ended = [
            alert
            for subject, alert in opened.items()
            if subject not in found
            and not (self._probe.missing is None and alert.kind == "unavailable")
        ]

        def record(tx: Transaction) -> None:
            for alert in raised:
                alerts.raise_alert(tx, alert, self._watch, found[alert.subject][1])
            for alert in ended:
                if alert.name in enabled:
                    alerts.clear_alert(tx, alert.subject)
                else:
                    alerts.call_off(tx, alert.subject, "It was disabled or removed.")

        if raised or ended:
            await self._runtime.commit(record)

    def _confirmed(self, new: list[Alert], names: set[str] | None) -> list[Alert]:
        """Those that have lasted. The others get another look."""
        now, rested_at = self._time(), self._waking.rested_at()
        earlier = self._suspected
        self._suspected = {
            subject: at
            for subject, at in earlier.items()
            if names is not None and subject.rpartition("/")[2] not in names
        }
        confirmed = []
        for alert in new:
            until_next_probe = PROBE_SECONDS if alert.kind == "unavailable" else 0
            at = min(earlier.get(alert.subject, math.inf), now + until_next_probe + CONFIRM_SECONDS)
            if alert.kind in ("stuck", "overdue"):
                at = max(at, rested_at)
            if at <= now:
                confirmed.append(alert)
            else:
                self._suspected[alert.subject] = at
                self._look_at[alert.name] = min(at, self._look_at.get(alert.name, math.inf))
        return confirmed

    def _show_changes(self, assessed: list[Assessment]) -> None:
        """No commit announces what time has changed, and an open console has to hear of it."""
        for each in assessed:
            name, status = each.trigger.name, each.health.status
            if status != self._statuses.pop(name, "active"):
                self._runtime.publish([TopicChanged("trigger", name)])
            if status != "active":
                self._statuses[name] = status
