"""Noticing within seconds that a folder, a secret or a settings file has gone, broken or come back.

Checking all that triggers need is too dear to do so often. A few `stat` calls show whether
anything has changed, and only then, or at a sweep, is it all checked again.
"""

import stat
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from actors.runtime.live import Live
from archond import clock
from archond.blocking.jobs import Reach
from archond.blocking.waiting import look_at
from archond.clock import Timestamp
from archond.errors import ConfigError, Hung
from archond.journal import alerts, timers, triggers
from archond.journal.transaction import Transaction
from archond.model.changes import TopicChanged
from archond.model.notice import Alert
from archond.model.signal import trigger_source
from archond.operations.notices.alerts import broken_files, settle
from archond.triggers.file import TriggersFile
from archond.triggers.readiness import needed_paths, what_is_missing

PROBE_SECONDS = 3
DISK_SEEN = TopicChanged("readiness")
"""Published after the first look. Later ones name each trigger whose needs have changed."""

_ALL_PATHS = Reach("The triggers' paths")


class DiskProbe:
    def __init__(self, runtime: Live) -> None:
        self.missing: dict[str, list[str]] | None = None
        """For each trigger that lacks something. None until the disk has been looked at."""
        self._runtime = runtime
        self._missing_since: dict[str, Timestamp] = {}
        self._broken: list[Alert] = []

    async def run(self) -> None:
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
                checks_all = has_changed or is_sweep
                if checks_all or self._broken:
                    await self._check_files(config)
                if checks_all or self.missing:
                    with suppress(ConfigError):  # A broken .env, which has its own alert.
                        await self._check_needs(config, None if checks_all else self.missing)

    async def _check_needs(self, config: TriggersFile, names: Container[str] | None) -> None:
        runtime, before = self._runtime, self.missing
        chosen = [
            trigger
            for trigger in config.triggers.values()
            if trigger.enabled and (names is None or trigger.name in names)
        ]
        found = await what_is_missing(runtime, config, chosen)
        self.missing = {name: lacks for name, lacks in found.items() if lacks}
        since, last_probe = self._missing_since, clock.after(clock.now(), -2 * PROBE_SECONDS)
        self._missing_since = {name: since.get(name, last_probe) for name in self.missing}
        if before is None:
            runtime.publish([DISK_SEEN])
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
        known = await runtime.read(partial(alerts.watched, watch=watch))
        raised = [each for each in self._broken if each.subject in earlier and each not in known]
        mended = {each.subject for each in known} - {each.subject for each in self._broken}
        await settle(runtime, watch, raised, mended)


def _go_on(tx: Transaction, host: str, missing_since: dict[str, Timestamp]) -> None:
    """What these triggers lacked is back, so the failures that it caused are over."""
    for name, since in missing_since.items():
        source = trigger_source(host, name)
        if (triggers.get(tx, source).last_error_at or "") >= since:
            triggers.note_attempt(tx, source, None)
        timers.retry_all_from(tx, source)


def _versions(paths: Iterable[Path]) -> list[object]:
    """A folder's times change with each file in it, so only its mode and its disk count."""

    def version(path: Path) -> object:
        try:
            found = path.stat()
        except (OSError, ValueError):
            return None
        return found.st_dev, found.st_mode, 0 if stat.S_ISDIR(found.st_mode) else found.st_ctime_ns

    return [version(path) for path in paths]
