"""A plugin's actor keeps one chat process connected, and lends it to that platform's routes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import trio

from actors.runtime.live import Live
from archond.journal import routes
from archond.log import log
from archond.model.notice import PluginState, destination_of
from archond.notices import protocol
from archond.notices.errors import Undelivered
from archond.notices.process import PluginProcess, Setup, open_plugin
from archond.operations.notices.chat import act

PING_SECONDS = 60
"""A plugin that hangs while nothing is sent would otherwise leave every button dead."""
REFUSED_START_SECONDS = 300
"""When a plugin says that trying again won't help, we still do, slowly: it may be wrong."""


async def keep_plugin(
    runtime: Live,
    setup: Setup,
    route_ids: Sequence[str],
    lend: trio.MemorySendChannel[PluginProcess],
) -> None:
    """Raises when the process fails, so that the supervisor starts another."""
    descriptor = setup.plugin.descriptor
    try:
        async with open_plugin(setup.plugin.argv, setup.environment) as connection:
            await connection.start(descriptor, partial(act, runtime, descriptor))
            usable = [
                route_id
                for route_id in route_ids
                if not descriptor.checks_destinations or await _check(runtime, connection, route_id)
            ]
            async with trio.open_nursery() as nursery:
                await nursery.start(_report_hearing, runtime, connection, usable)
                log.info("plugin_started", platform=descriptor.id)
                nursery.start_soon(_lend, connection, lend)
                nursery.start_soon(_ping, connection)
                fault = await connection.fault()
                nursery.cancel_scope.cancel()
            raise Undelivered(fault)
    except Undelivered as error:
        state: PluginState = "plugin_down" if error.retryable else "misconfigured"
        await report(runtime, route_ids, state, str(error))
        await trio.sleep(error.retry_after if error.retryable else REFUSED_START_SECONDS)
        raise


async def report(
    runtime: Live, route_ids: Sequence[str], state: PluginState, detail: str | None = None
) -> None:
    await runtime.commit(lambda tx: routes.report(tx, route_ids, runtime.home.id, state, detail))
    if state == "misconfigured":
        log.error("route_misconfigured", routes=route_ids, error=detail)


async def _check(runtime: Live, connection: PluginProcess, route_id: str) -> bool:
    """One wrong destination leaves the platform's other routes working."""
    try:
        await connection.call(protocol.CHECK, protocol.Check(destination_of(route_id)))
    except Undelivered as error:
        if connection.peer.closed:
            raise
        await report(runtime, [route_id], "misconfigured", str(error))
        return False
    return True


async def _report_hearing(
    runtime: Live,
    connection: PluginProcess,
    route_ids: Sequence[str],
    task_status: trio.TaskStatus[None],
) -> None:
    """A plugin that can't hear still sends, and its notices link to the console."""

    async def report_now() -> trio.Event:
        changed = connection.hearing_changed
        if problem := connection.deafness:
            log.warning("presses_unheard", routes=route_ids, error=problem)
            await report(runtime, route_ids, "failing", problem)
        else:
            await report(runtime, route_ids, "active")
        return changed

    changed = await report_now()
    task_status.started()
    while True:
        await changed.wait()
        changed = await report_now()


async def _lend(connection: PluginProcess, lend: trio.MemorySendChannel[PluginProcess]) -> None:
    """The channel holds nothing, so a route waits for as long as its plugin is down."""
    while True:
        await lend.send(connection)


async def _ping(connection: PluginProcess) -> None:
    while True:
        await trio.sleep(PING_SECONDS)
        with suppress(Undelivered):
            await connection.call(protocol.PING, protocol.Empty())
