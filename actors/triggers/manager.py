"""One actor for each enabled trigger, kept in step with triggers.toml."""

from collections.abc import Mapping
from functools import partial

import trio

from actors.runtime.live import Children, Live, Wanted
from actors.runtime.wall_clock import WallClock
from actors.triggers import missed
from actors.triggers.actor import TriggerActors
from archond import clock
from archond.blocking.jobs import Reach
from archond.blocking.waiting import look_at, look_at_file
from archond.config.files import version_of, write_atomically
from archond.journal import triggers, wrong_clock
from archond.journal.transaction import Lengthy
from archond.log import log
from archond.model.changes import TopicChanged
from archond.model.signal import trigger_source
from archond.sources.interface import WebhookSource
from archond.triggers.file import RELOAD, RELOADED, TriggersFile, read_triggers

LOOK_SECONDS = 0.5
"""How soon a hand edit, or a step of the clock, is noticed."""
SETTLE_SECONDS = 0.1
"""An editor may empty or remove the file before it writes the new one."""


class TriggerManager:
    """Made once for a daemon: the triggers' actors outlive `run`, and go on using this."""

    def __init__(self, runtime: Live, sources: Mapping[str, WebhookSource] | None) -> None:
        self.wall = WallClock()
        self._runtime = runtime
        self._actors = TriggerActors(runtime, self.wall)
        self._sources = missed.fetching_sources(sources)
        runtime.behind |= self._fetching(runtime.triggers)  # Before the webhook port opens.

    async def run(self, children: Children) -> None:
        runtime = self._runtime
        loaded: object = None
        correct_timers = partial(wrong_clock.correct_timers, home=runtime.home.id)
        # The clock may have been set while no daemon ran.
        await runtime.commit(partial(correct_timers, saw_step=False))
        with runtime.changes.subscribe(TopicChanged) as mailbox:
            while True:
                is_asked = RELOAD in await mailbox.take(within=LOOK_SECONDS)
                if self.wall.check() < -clock.SKEW_SECONDS:
                    await runtime.commit(partial(correct_timers, saw_step=True))
                if (state := (await self._version(), runtime.host)) == loaded and not is_asked:
                    continue
                if loaded and not is_asked:
                    await trio.sleep(SETTLE_SECONDS)
                read = partial(read_triggers, runtime.home)
                config = await look_at(Reach(runtime.home.triggers, "load"), read)
                if await self._version() == state[0]:
                    await self._apply(children, config)
                    loaded = state

    def _fetching(self, config: TriggersFile) -> set[str]:
        """The sources whose missed deliveries are fetched, be they named triggers or not."""
        host = self._runtime.host
        named = (each for each in config.triggers.values() if each.enabled and each.fetches_missed)
        return {*self._sources, *(trigger_source(host, each.name) for each in named if host)}

    async def _version(self) -> object:
        """A file that hangs makes this actor fail, by name. The triggers' actors go on."""
        path = self._runtime.home.triggers
        return await look_at_file(path, partial(version_of, path))

    async def _apply(self, children: Children, config: TriggersFile) -> None:
        """A trigger whose settings and binding are as they were is not disturbed."""
        runtime = self._runtime
        if config.problem:
            log.error("triggers_broken", error=config.problem, hint="the last good version goes on")
        wanted: dict[str, Wanted] = {}
        # No trigger's name has a colon.
        for_sources = {
            f"source:{name}": Wanted(
                None, partial(missed.fetch_for_source, self._actors.loop_runtime(), name, source)
            )
            for name, source in self._sources.items()
        }
        if host := runtime.host:
            wanted = {
                each.name: Wanted(
                    (each, config.bindings[each.binding], config.path),
                    partial(self._actors.run, host, config, each),
                )
                for each in config.triggers.values()
                if each.enabled
            }
            if config.renamings(host):  # The old name's actor must stop before its rows move.
                staying = children.names() & wanted.keys()
                await children.reconcile({name: wanted[name] for name in staying} | for_sources)
            put_in_force = partial(config.put_in_force, home=runtime.home, host=host)
            await runtime.commit(Lengthy(put_in_force))
            await children.reconcile(wanted | for_sources)
            disable_others = partial(triggers.disable_all_but, host=host, names=wanted.keys())
            await runtime.commit(Lengthy(disable_others))
        fetching = self._fetching(config)
        runtime.behind &= fetching
        # A commit, so that it comes after that of any delivery which is being deferred.
        if left := await runtime.commit(partial(missed.left_over, runtime, fetching)):
            for_sources["deferred:deliveries"] = Wanted(
                left, partial(missed.wind_up, runtime, left)
            )
        await children.reconcile(wanted | for_sources)
        runtime.triggers = config
        runtime.publish([RELOADED])
        if config.triggers and not config.problem:
            log.info("triggers_loaded", triggers=len(config.triggers), enabled=len(wanted))
        await runtime.offload(
            lambda: write_atomically(runtime.home.last_good_triggers, config.text)
        )
