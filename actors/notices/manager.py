"""An actor for each route and each plugin, kept in step with the settings and the subscriptions."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import trio

from actors.notices.heartbeat import beat
from actors.notices.plugin import keep_plugin, report
from actors.notices.route import serve_browser, serve_chat
from actors.runtime.live import Children, Live, Wanted
from archond.blocking.waiting import look_at_file
from archond.config.settings import Settings, read_settings
from archond.config.variables import read_env_file
from archond.errors import Hung, Invalid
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


class _Files(NamedTuple):
    settings: Settings
    variables: dict[str, str] | None
    """None while .env is broken or hung."""


async def _files(runtime: Live) -> _Files:
    """This also keeps both fresh for all else on the loop, when they are not at hand."""
    home, variables = runtime.home, None
    with suppress(Invalid):
        variables = await look_at_file(home.dotenv, partial(read_env_file, home.dotenv))
    with suppress(Hung):
        await look_at_file(home.settings, partial(read_settings, home))
    return _Files(read_settings(home), variables)


async def _settled(runtime: Live, files: _Files) -> _Files:
    await trio.sleep(SETTLE_SECONDS)
    return files if (now := await _files(runtime)) == files else await _settled(runtime, now)


class NoticeManager:
    """Made once for a daemon: routes and plugins outlive `run`, and so must the channels between
    them. They are separate branches, so that a notice on its way at a stop still has its plugin."""

    def __init__(
        self, runtime: Live, *, plugins: Children, routes: Children, monitors: Children
    ) -> None:
        self._runtime = runtime
        self._plugins, self._routes, self._monitors = plugins, routes, monitors
        self._wanted_plugins: dict[str, Wanted] = {}
        self._lending = defaultdict[str, trio.open_memory_channel[PluginProcess]](
            partial(trio.open_memory_channel, 0)
        )
        self._loading = trio.CapacityLimiter(1)
        self._warning: str | None = None

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Ready once the journal knows the routes, so that each is owed what happens next."""
        runtime = self._runtime
        with runtime.changes.subscribe(TopicChanged, look_first=False) as mailbox:
            await self._apply(applied := await _files(runtime))
            task_status.started()
            while True:
                changes = await mailbox.take(within=LOOK_SECONDS)
                if (files := await _files(runtime)) != applied:
                    files = await _settled(runtime, files)
                elif routes.ROUTES_CHANGED not in changes and Sweep() not in changes:
                    continue
                await self._apply(applied := files)

    async def _apply(self, files: _Files) -> None:
        runtime, settings = self._runtime, files.settings
        platforms = defaultdict[str, list[str]](list)
        chats: dict[str, str | None] = {}
        for chat in settings.attention_notices:
            route_id = chat_route(chat.platform, chat.destination)
            platforms[chat.platform].append(route_id)
            chats[route_id] = chat.name
        await runtime.commit(lambda tx: routes.set_chat_routes(tx, runtime.home.id, chats))

        await self._routes.reconcile(await self._wanted_routes(platforms))
        # A slip in .env makes runs fail, which is just when a working plugin is needed.
        as_they_are = self._wanted_plugins if files.variables is None else {}
        self._wanted_plugins = {
            platform: as_they_are.get(platform) or await self._wanted_plugin(platform, route_ids)
            for platform, route_ids in platforms.items()
        }
        await self._plugins.reconcile(self._wanted_plugins)
        heartbeat = settings.heartbeat
        await self._monitors.reconcile(
            {"heartbeat": Wanted(heartbeat, partial(beat, runtime, heartbeat))} if heartbeat else {}
        )

        warning = contact_warning(settings.web_push.subject)
        if warning and warning != self._warning:
            log.warning("push_contact_unreachable", hint=warning)
        self._warning = warning

    async def _wanted_routes(self, platforms: dict[str, list[str]]) -> dict[str, Wanted]:
        runtime = self._runtime
        wanted = {
            route.id: Wanted(found, partial(serve_browser, runtime, route.id, found, self._loading))
            for route in await runtime.read(partial(routes.of_home, home=runtime.home.id))
            if (found := route.subscription)
        }
        for platform, route_ids in platforms.items():
            borrow = self._lending[platform][1]
            for route_id in route_ids:
                serve = partial(serve_chat, runtime, route_id, borrow)
                wanted[masked(route_id)] = Wanted(route_id, serve)
        return wanted

    async def _wanted_plugin(self, platform: str, route_ids: list[str]) -> Wanted:
        runtime = self._runtime
        try:
            setup = await runtime.offload(partial(plugin_setup, runtime.home, platform))
        except Invalid as error:
            refuse = partial(report, runtime, route_ids, "misconfigured", str(error))
            return Wanted((str(error), route_ids), refuse)
        lend = self._lending[platform][0]
        wanted = Wanted((setup, route_ids), partial(keep_plugin, runtime, setup, route_ids, lend))
        before = self._wanted_plugins.get(platform)
        if before is None or before.definition != wanted.definition:
            await report(runtime, route_ids, "starting")
        return wanted
