"""Turning the health of this host's triggers, and of its files, into alerts.

Two tasks share the work. One looks at the disk for what triggers lack. The other judges them from
the journal, when something is announced or when time alone would change a verdict. A dead mount
can hang the first, and that is just when the second has stuck runs to report.
"""

import math
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from actors.runtime.live import Live
from archond import clock
from archond.blocking.jobs import Place
from archond.blocking.waiting import look_at
from archond.clock import Timestamp
from archond.errors import ConfigError, Hung
from archond.journal import alerts as open_alerts
from archond.journal import requests, triggers
from archond.journal.global_pause import PAUSE_CHANGED
from archond.journal.transaction import Transaction
from archond.model import alert as wording
from archond.model.binding import audience
from archond.model.changes import ReceiptRecorded, Sweep, TopicChanged
from archond.model.health import LEAST_WAIT_SECONDS, Status
from archond.model.notice import Alert
from archond.model.signal import trigger_of, trigger_source
from archond.operations.notices.alerts import broken_files, settle
from archond.operations.triggers.health import Assessment, assess
from archond.operations.triggers.readiness import needed_paths, what_is_missing
from archond.triggers.file import RELOADED, TriggersFile

CONFIRM_SECONDS = 1
"""Trouble must outlast this, as a port that is still opening or a file being saved does not."""
PROBE_SECONDS = 3
"""How soon a folder or a secret that has gone, or come back, is noticed."""
SLEEP_SECONDS = 60
"""If the wall clock has run this much further than ours, the machine has slept."""
AFTER_SLEEP_SECONDS = 300
"""Runs stood still meanwhile, and get this long to end before they are called stuck or overdue."""

_DISK_SEEN = TopicChanged("readiness")
_ALL_PATHS = Place(Path("the triggers' paths"))


async def watch_triggers(runtime: Live) -> None:
    await TriggerWatcher(runtime).run()


class TriggerWatcher:
    def __init__(self, runtime: Live, wall_time: Callable[[], float] = time.time) -> None:
        self._runtime = runtime
        self._time = wall_time
        self._watch = f"triggers:{runtime.home.id}"
        self._missing: dict[str, list[str]] | None = None
        """None until the disk has been looked at."""
        self._missing_since: dict[str, Timestamp] = {}
        self._broken: list[Alert] = []
        self._statuses: dict[str, Status] = {}
        """Of the triggers that are not `active`."""
        self._look_at: dict[str, float] = {}
        """When each trigger needs a look even if nothing is announced."""
        self._suspected: dict[str, float] = {}
        """For each trouble that is not yet an alert, from when it may be one."""
        self._offset = self._time() - trio.current_time()
        self._woke_at = -math.inf

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._probe_disk)
            await self._judge_triggers()

    async def _judge_triggers(self) -> None:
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
                everything = not {Sweep(), RELOADED, PAUSE_CHANGED, _DISK_SEEN}.isdisjoint(changes)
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
        assessed = await assess(runtime, config, chosen, self._missing or {})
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

    async def _settle_alerts(
        self, config: TriggersFile, assessed: list[Assessment], names: set[str] | None
    ) -> None:
        found = {
            alert.subject: (alert, audience(config.bindings[each.trigger.binding]))
            for each in assessed
            for alert in wording.of_concerns(
                each.progress.source, each.trigger.name, each.health.concerns
            )
        }
        known = await self._runtime.read(partial(open_alerts.watched, watch=self._watch))
        opened = {alert.subject: alert for alert in known if names is None or alert.name in names}
        new = [alert for subject, (alert, _) in found.items() if subject not in opened]
        raised = self._confirmed(new, names)
        if names is None:  # Its words count the time, so they are brought up to date only so often.
            raised += [now for key, (now, _) in found.items() if opened.get(key, now) != now]
        enabled = {each.trigger.name for each in assessed}
        ended = [
            alert
            for subject, alert in opened.items()
            if subject not in found and not (self._missing is None and alert.kind == "unavailable")
        ]

        def record(tx: Transaction) -> None:
            for alert in raised:
                open_alerts.raise_alert(tx, alert, self._watch, found[alert.subject][1])
            for alert in ended:
                if alert.name in enabled:
                    open_alerts.clear_alert(tx, alert.subject)
                else:
                    open_alerts.call_off(tx, alert.subject, "It was disabled or removed.")

        if raised or ended:
            await self._runtime.commit(record)

    def _confirmed(self, new: list[Alert], names: set[str] | None) -> list[Alert]:
        """Those that have lasted. The others get another look."""
        now = self._time()
        if (offset := now - trio.current_time()) - self._offset > SLEEP_SECONDS:
            self._woke_at = now
        self._offset = offset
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
            if alert.kind in ("stuck", "overdue") and self._woke_at <= now:
                at = max(at, self._woke_at + AFTER_SLEEP_SECONDS)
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

    async def _probe_disk(self) -> None:
        """A few `stat` calls show whether anything has changed. Only then is all checked again."""
        runtime = self._runtime
        config: TriggersFile | None = None
        paths: list[Path] = []
        seen: object = None
        with runtime.changes.subscribe() as sweeps:
            while True:
                is_sweep = bool(await sweeps.take(within=PROBE_SECONDS))
                if config is not runtime.triggers:
                    config, seen = runtime.triggers, None
                    paths = await runtime.offload(partial(needed_paths, runtime.home, config))
                try:
                    state: object = await look_at(_ALL_PATHS, partial(_versions, paths))
                except Hung:
                    state = object()  # Unlike any other, as we can't tell what has changed.
                has_changed, seen = state != seen, state
                if has_changed or is_sweep or self._broken:
                    await self._check_files(config)
                lacking = {name for name, lacks in (self._missing or {}).items() if lacks}
                if has_changed or is_sweep or lacking:
                    with suppress(ConfigError):  # A broken .env, which has its own alert.
                        await self._check_needs(
                            config, None if has_changed or is_sweep else lacking
                        )

    async def _check_needs(self, config: TriggersFile, names: set[str] | None) -> None:
        runtime, before = self._runtime, self._missing
        chosen = [
            trigger
            for trigger in config.triggers.values()
            if trigger.enabled and (names is None or trigger.name in names)
        ]
        found = await what_is_missing(runtime, config, chosen)
        self._missing = {name: lacks for name, lacks in found.items() if lacks}
        since, last_probe = self._missing_since, clock.stamp(self._time() - 2 * PROBE_SECONDS)
        self._missing_since = {name: since.get(name, last_probe) for name in self._missing}
        if before is None:
            runtime.publish([_DISK_SEEN])
            return
        changed = [name for name, lacks in found.items() if lacks != before.get(name, [])]
        if back := {name: since[name] for name in changed if not found[name]}:
            await runtime.commit(partial(_go_on, host=runtime.host or "", missing_since=back))
        runtime.publish([TopicChanged("trigger", name) for name in changed])

    async def _check_files(self, config: TriggersFile) -> None:
        """A file must be broken at two looks in a row, as one that is being edited often is."""
        runtime, watch = self._runtime, f"files:{self._runtime.home.id}"
        earlier = {alert.subject for alert in self._broken}
        self._broken = await runtime.offload(partial(broken_files, runtime.home, config))
        known = await runtime.read(partial(open_alerts.watched, watch=watch))
        raised = [each for each in self._broken if each.subject in earlier and each not in known]
        mended = {each.subject for each in known} - {each.subject for each in self._broken}
        await settle(runtime, watch, raised, mended)


def _go_on(tx: Transaction, host: str, missing_since: dict[str, Timestamp]) -> None:
    """What these triggers lacked is back, so the failures that it caused are over."""
    for name, since in missing_since.items():
        source = trigger_source(host, name)
        if (triggers.get(tx, source).last_error_at or "") >= since:
            triggers.note_attempt(tx, source, None)
        requests.retry_all_from(tx, source)


def _versions(paths: Iterable[Path]) -> list[object]:
    """A folder's times change with each file in it, so only its mode and its disk count."""

    def version(path: Path) -> object:
        try:
            found = path.stat()
        except (OSError, ValueError):
            return None
        return found.st_dev, found.st_mode, 0 if stat.S_ISDIR(found.st_mode) else found.st_ctime_ns

    return [version(path) for path in paths]
