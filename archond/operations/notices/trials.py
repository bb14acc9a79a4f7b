"""Trying a route out with a test notice."""

from contextlib import aclosing
from functools import partial

from archond.config.settings import read_settings
from archond.errors import ArchonError, NotFound
from archond.journal import notices, routes
from archond.journal.transaction import Transaction
from archond.model import alert_wording
from archond.model.base import View
from archond.model.notice import Alert, Route, destination_of, platform_of
from archond.notices import vapid
from archond.operations.base import Context, Runtime, operation
from archond.operations.notices.routes import known_routes

TRIAL_SECONDS = 45
_POLL_SECONDS = 0.02


class TryRoute(View, frozen=True):
    route: str | None = None
    """A route's id, or a platform for all of its routes. Absent means every route."""


class Trial(View, frozen=True):
    route: str
    error: str | None


@operation("route.test", "act")
async def try_route(context: Context, request: TryRoute) -> list[Trial]:
    """Send a test notice, once, and say what came of it. A member reaches only their browsers."""
    runtime, caller = context.runtime, context.caller
    chosen = [
        route
        for route in await runtime.read(partial(known_routes, runtime=runtime))
        if request.route in (None, route.id, platform_of(route.id))
        and (caller.role == "admin" or route.user_id == caller.user_id)
    ]
    if not chosen:
        raise NotFound(
            f"There is no route {request.route!r}" if request.route else "There is no route",
            hint="add one to attentionNotices in config.yaml, or subscribe a browser",
        )
    attempt = _try_in_line if runtime.is_daemon else _try_here
    return [
        Trial(route.id, await attempt(runtime, route, alert_wording.trial())) for route in chosen
    ]


async def _try_in_line(runtime: Runtime, route: Route, trial: Alert) -> str | None:
    """Send a test notice as any other goes: recorded first, and sent by the route's actor."""

    def registered(tx: Transaction) -> Route | None:
        return next((r for r in routes.of_home(tx, runtime.home.id) if r.id == route.id), None)

    error, owed = f"It was not sent within {TRIAL_SECONDS} s", False
    for _ in range(int(TRIAL_SECONDS / _POLL_SECONDS)):
        now = await runtime.read(registered)
        if now is None and route.subscription:
            return "The push service no longer knows this browser"
        if now and now.detail and now.state != "failing":
            error = now.detail
            break
        if now and not owed:
            await runtime.commit(partial(notices.owe, route=route.id, notice=trial, closes=True))
            owed = True
        elif now:
            match await runtime.read(lambda tx: notices.failures_of(tx, trial.subject, route.id)):
                case None if sent := await runtime.read(registered):
                    return sent.error or (sent.detail and f"It was sent. {sent.detail}")
                case (failures, str(reason)) if failures:
                    error = reason
                    break
        await runtime.sleep(_POLL_SECONDS)
    await runtime.commit(lambda tx: notices.forget(tx, trial.subject, route.id))
    return error


async def _try_here(runtime: Runtime, route: Route, trial: Alert) -> str | None:
    """Send a test notice from this process, when there is no daemon. This needs trio."""
    from archond.notices.process import open_plugin, plugin_setup
    from archond.operations.notices.chat import act

    try:
        if route.subscription:
            from archond.notices.push import Pusher

            async with aclosing(Pusher(route.subscription, vapid.key_pair(runtime.home))) as pusher:
                await pusher.send(trial, read_settings(runtime.home))
        else:
            setup = plugin_setup(runtime.home, platform_of(route.id))
            descriptor = setup.plugin.descriptor
            async with open_plugin(setup.plugin.argv, setup.environment) as connection:
                await connection.start(descriptor, partial(act, runtime, descriptor))
                await connection.deliver(destination_of(route.id), trial, None)
                if connection.deafness:
                    return f"It was sent. {connection.deafness}"
    except ArchonError as error:
        return str(error)
    return None
