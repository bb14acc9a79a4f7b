"""An actor for each route and each plugin, kept in step with the settings and the subscriptions."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import trio

from actors.notices.plugin import keep_plugin, report
from actors.notices.route import serve_browser, serve_chat
from actors.notices.watchers import beat
from actors.runtime.crew import Crew
from actors.runtime.live import Live
from archond.config.env_file import read_env_file
from archond.config.settings import Settings, read_settings
from archond.errors import ConfigError
from archond.journal import routes
from archond.log import log
from archond.model.changes import Sweep, TopicChanged
from archond.model.notice import chat_route, masked
from archond.notices.process import PluginProcess, plugin_setup
from archond.notices.vapid import contact_warning

LOOK_SECONDS = 1
"""How soon an edit of config.yaml or .env is noticed."""
SETTLE_SECONDS = 0.2
"""An editor may empty the file before it writes, and a route that goes loses what it is owed."""

_PLUGIN = "-plugin"


class _Child(NamedTuple):
    definition: object
    """It is replaced when this changes, and otherwise left alone."""
    run: Callable[[], Awaitable[object]]


async def keep_routes(runtime: Live, crew: Crew) -> None:
    manager = _Manager(runtime, crew)
    try:
        with runtime.changes.subscribe(TopicChanged, look_first=False) as mailbox:
            await manager.apply(applied := _files(runtime))
            while True:
                changes = await mailbox.take(within=LOOK_SECONDS)
                if (files := _files(runtime)) != applied:
                    files = await _settled(runtime, files)
                elif routes.ROUTES_CHANGED not in changes and Sweep() not in changes:
                    continue
                await manager.apply(applied := files)
    finally:
        # Routes go first, so that a notice on its way still has its plugin.
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as nursery:
                for name in crew.names():
                    if not name.endswith(_PLUGIN):
                        nursery.start_soon(crew.stop, name)


class _Files(NamedTuple):
    settings: Settings
    variables: dict[str, str] | None
    """None while .env is broken."""


def _files(runtime: Live) -> _Files:
    variables = None
    with suppress(ConfigError):
        variables = read_env_file(runtime.home.dotenv)
    return _Files(read_settings(runtime.home), variables)


async def _settled(runtime: Live, files: _Files) -> _Files:
    await trio.sleep(SETTLE_SECONDS)
    return files if (now := _files(runtime)) == files else await _settled(runtime, now)


class _Manager:
    def __init__(self, runtime: Live, crew: Crew) -> None:
        self._runtime = runtime
        self._crew = crew
        self._running: dict[str, _Child] = {}
        self._lending = defaultdict[str, trio.open_memory_channel[PluginProcess]](
            partial(trio.open_memory_channel, 0)
        )
        self._loading = trio.CapacityLimiter(1)
        self._warning: str | None = None

    async def apply(self, files: _Files) -> None:
        wanted = await self._wanted(files)
        kept = {name for name, child in wanted.items() if self._is_running(name, child)}
        for name in self._crew.names() - kept:
            await self._crew.stop(name)
        for name, child in wanted.items():
            if name not in kept:
                self._crew.start(name, child.run)
        self._running = wanted

        warning = contact_warning(files.settings.web_push.subject)
        if warning and warning != self._warning:
            log.warning("push_contact_unreachable", hint=warning)
        self._warning = warning

    def _is_running(self, name: str, child: _Child) -> bool:
        return name in self._running and self._running[name].definition == child.definition

    async def _wanted(self, files: _Files) -> dict[str, _Child]:
        runtime, home, settings = self._runtime, self._runtime.home.id, files.settings
        platforms = defaultdict[str, list[str]](list)
        for chat in settings.attention_notices:
            platforms[chat.platform].append(chat_route(chat.platform, chat.destination))
        chats = {route_id for ids in platforms.values() for route_id in ids}
        await runtime.commit(lambda tx: routes.set_chat_routes(tx, home, chats))

        wanted = {
            route.id: _Child(found, partial(serve_browser, runtime, route.id, found, self._loading))
            for route in await runtime.read(partial(routes.of_home, home=home))
            if (found := route.subscription)
        }
        for platform, route_ids in platforms.items():
            # A slip in .env makes runs fail, which is just when a working plugin is needed.
            as_it_is = self._running.get(platform + _PLUGIN) if files.variables is None else None
            wanted[platform + _PLUGIN] = as_it_is or await self._plugin(platform, route_ids)
            borrow = self._lending[platform][1]
            for route_id in route_ids:
                serve = partial(serve_chat, runtime, route_id, borrow)
                wanted[masked(route_id)] = _Child(route_id, serve)
        if heartbeat := settings.heartbeat:
            wanted["heartbeat"] = _Child(heartbeat, partial(beat, runtime, heartbeat))
        return wanted

    async def _plugin(self, platform: str, route_ids: list[str]) -> _Child:
        runtime = self._runtime
        try:
            setup = await runtime.offload(partial(plugin_setup, runtime.home, platform))
        except ConfigError as error:
            refuse = partial(report, runtime, route_ids, "misconfigured", str(error))
            return _Child((str(error), route_ids), refuse)
        lend = self._lending[platform][0]
        child = _Child((setup, route_ids), partial(keep_plugin, runtime, setup, route_ids, lend))
        if not self._is_running(platform + _PLUGIN, child):
            await report(runtime, route_ids, "starting")
        return child
