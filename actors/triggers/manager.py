"""One actor for each enabled trigger, kept in step with triggers.toml."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from actors.runtime.children import Children, Wanted
from actors.runtime.live import Live
from actors.runtime.wall_clock import WallClock
from archond.config.files import write_atomically
from archond.config.triggers import RELOAD, RELOADED, TriggersFile, last_good_copy, read_triggers
from archond.errors import ArchonError
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.changes import TopicChanged
from archond.model.signal import trigger_source
from archond.model.trigger import Poll, Schedule, Trigger, Watch
from archond.operations.triggers.firing import arm
from archond.operations.triggers.timers import advance_poll, advance_schedule

LOOK_SECONDS = 0.5
"""How soon a hand edit, or a step of the clock, is noticed."""
STARTS_AT_ONCE = 10
"""Each trigger begins with commits, and deliveries must not queue behind them all."""
SETTLE_SECONDS = 0.1
"""An editor may empty or remove the file before it writes the new one."""


class TriggerManager:
    """Made once for a daemon: the triggers' actors outlive `run`, and go on using this."""

    def __init__(self, runtime: Live) -> None:
        self.wall = WallClock()
        self._runtime = runtime
        self._starting = trio.CapacityLimiter(STARTS_AT_ONCE)

    async def run(self, children: Children) -> None:
        runtime, path = self._runtime, self._runtime.home.triggers
        loaded: object = None
        with runtime.changes.subscribe(TopicChanged) as mailbox:
            while True:
                is_asked = RELOAD in await mailbox.take(within=LOOK_SECONDS)
                self.wall.check()
                if (state := (_version(path), runtime.host)) == loaded and not is_asked:
                    continue
                if loaded and not is_asked:
                    await trio.sleep(SETTLE_SECONDS)
                config = await runtime.offload(lambda: read_triggers(runtime.home))
                if _version(path) == state[0]:
                    await self._apply(children, config)
                    loaded = state

    async def _apply(self, children: Children, config: TriggersFile) -> None:
        """A trigger whose settings and binding are as they were is not disturbed."""
        runtime = self._runtime
        if config.problem:
            log.error("triggers_broken", error=config.problem, hint="the last good version goes on")
        wanted: dict[str, Wanted] = {}
        if host := runtime.host:
            wanted = {
                each.name: Wanted(
                    (each, config.bindings[each.binding], config.path),
                    partial(self._serve, host, config, each),
                )
                for each in config.triggers.values()
                if each.enabled
            }
            await children.reconcile(wanted)
            await runtime.commit(partial(triggers.disable_all_but, host=host, names=wanted.keys()))
        runtime.triggers = config
        runtime.publish([RELOADED])
        if config.triggers and not config.problem:
            log.info("triggers_loaded", triggers=len(config.triggers), enabled=len(wanted))
        await runtime.offload(lambda: write_atomically(last_good_copy(runtime.home), config.text))

    async def _serve(self, host: str, config: TriggersFile, trigger: Trigger) -> None:
        try:
            await self._act(host, config, trigger)
        except Exception as error:
            reason = str(error) if isinstance(error, ArchonError) else repr(error)
            source = trigger_source(host, trigger.name)
            with suppress(ArchonError):
                await self._runtime.commit(lambda tx: triggers.note_attempt(tx, source, reason))
            raise

    async def _act(self, host: str, config: TriggersFile, trigger: Trigger) -> None:
        runtime = self._runtime
        async with self._starting:
            armed = await runtime.commit(lambda tx: arm(tx, runtime.home, host, config, trigger))
        match trigger:
            case Schedule():
                await self._keep_time(
                    armed.source, partial(advance_schedule, armed=armed, schedule=trigger)
                )
            case Poll(looks=False):
                await self._keep_time(
                    armed.source, partial(advance_poll, armed=armed, poll=trigger)
                )
            case Poll():
                from actors.triggers.poll import PollActor

                await PollActor(runtime, self.wall, armed, trigger).run()
            case Watch():
                from actors.triggers.watch import WatchActor

                await WatchActor(runtime, armed, trigger).run()
            case _:  # A webhook needs no task: its deliveries come to the listener.
                await runtime.commit(armed.progress)
                await runtime.commit(lambda tx: triggers.note_attempt(tx, armed.source, None))

    async def _keep_time(self, source: str, advance: Callable[[Transaction], float]) -> None:
        def step(tx: Transaction) -> float:
            triggers.note_attempt(tx, source, None)
            return advance(tx)

        while True:
            await self.wall.sleep_until(await self._runtime.commit(step))


def _version(path: Path) -> object:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_ctime_ns
