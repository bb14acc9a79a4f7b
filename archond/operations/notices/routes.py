"""Routes as people see them: their states, subscribing a browser, and trying one out."""

from contextlib import aclosing
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.config.settings import read_settings
from archond.errors import ArchonError, NotFound, Overloaded, Unauthenticated
from archond.journal import alerts, notices, routes
from archond.journal.transaction import Transaction
from archond.model import alert_wording
from archond.model.alert_wording import OpenAlert
from archond.model.base import View
from archond.model.notice import (
    WEB_PUSH,
    Alert,
    Route,
    Subscription,
    browser_route,
    chat_route,
    masked,
)
from archond.notices import vapid
from archond.notices.addresses import check_endpoint
from archond.operations.base import Context, Nothing, Runtime, operation

MAX_BROWSERS = 100
MAX_ALERTS_LISTED = 200
TRIAL_SECONDS = 45
_POLL_SECONDS = 0.02
_STARTING = "The plugin is starting"


class PushKey(View, frozen=True):
    public_key: str


class Unsubscribe(View, frozen=True):
    endpoint: str


class Recognize(View, frozen=True):
    endpoint: str


class Recognized(View, frozen=True):
    route: str | None
    """Absent unless pushes go to that endpoint, for the caller."""


class Browser(View, frozen=True):
    id: str
    service: str
    user_id: str | None
    error: str | None
    last_sent_at: Timestamp | None


class RouteView(View, frozen=True):
    id: str
    state: Literal["active", "failing", "no_subscribers", "plugin_down", "misconfigured"]
    detail: str | None
    """Why its last send failed, why it can't hear presses, or why it is down."""
    waiting: int
    last_sent_at: Timestamp | None
    browsers: list[Browser] = []

    @property
    def needs_attention(self) -> bool:
        return self.state not in ("active", "no_subscribers") and self.detail != _STARTING


class TryRoute(View, frozen=True):
    route: str | None = None
    """A route's id, or a platform for all of its routes. Absent means every route."""


class Trial(View, frozen=True):
    route: str
    error: str | None


@operation("push.key", "read")
async def push_key(context: Context, request: Nothing) -> PushKey:
    """The key that a browser subscribes with."""
    runtime = context.runtime
    return PushKey((await runtime.offload(partial(vapid.key_pair, runtime.home))).public_key)


@operation("push.subscribe", "act")
async def subscribe_browser(context: Context, request: Subscription) -> Nothing:
    """Push notices to this browser from now on."""
    runtime, user_id = context.runtime, _signed_in(context)
    check_endpoint(request.endpoint, read_settings(runtime.home).web_push.allow_private)
    await runtime.offload(partial(vapid.check_browser_key, request))

    def subscribe(tx: Transaction) -> Nothing:
        routes.subscribe(tx, request, user_id, runtime.home.id)
        _tie(tx, browser_route(request.endpoint), context)
        if len(_browsers(routes.of_home(tx, runtime.home.id))) > MAX_BROWSERS:
            raise Overloaded(f"{MAX_BROWSERS} browsers are subscribed", hint="unsubscribe one")
        return Nothing()

    return await runtime.commit(subscribe)


@operation("push.unsubscribe", "act")
async def unsubscribe_browser(context: Context, request: Unsubscribe) -> Nothing:
    """Stop pushing to a browser."""
    _signed_in(context)
    route_id, runtime = browser_route(request.endpoint), context.runtime
    await runtime.commit(partial(routes.remove, route_id=route_id, home=runtime.home.id))
    return Nothing()


@operation("push.recognize", "act")
async def recognize_browser(context: Context, request: Recognize) -> Recognized:
    """Say whether a browser is subscribed. If so, it ends with the caller's session from now on."""
    runtime, route_id, user_id = (
        context.runtime,
        browser_route(request.endpoint),
        _signed_in(context),
    )
    for route in await runtime.read(partial(routes.of_home, home=runtime.home.id)):
        if (route.id, route.user_id) == (route_id, user_id):
            if context.caller.credential_id not in (None, route.credential_id):
                await runtime.commit(partial(_tie, route_id=route_id, context=context))
            return Recognized(route_id)
    return Recognized(None)


def _tie(tx: Transaction, route_id: str, context: Context) -> None:
    caller = context.caller
    if (
        caller.credential_id and not caller.token
    ):  # A session is one browser, with one subscription.
        for replaced in set(routes.of_credential(tx, caller.credential_id)) - {route_id}:
            routes.remove(tx, replaced, context.runtime.home.id)
    routes.tie(tx, route_id, caller.credential_id)


def _signed_in(context: Context) -> str:
    if context.caller.user_id is None:
        raise Unauthenticated("Only a signed-in user has a browser", hint="run `archon open`")
    return context.caller.user_id


@operation("route.list", "read")
async def list_routes(context: Context, request: Nothing) -> list[RouteView]:
    """Web Push and each chat route, with its state and what waits to be sent."""
    runtime, caller = context.runtime, context.caller
    warning = vapid.contact_warning(read_settings(runtime.home).web_push.subject)

    def look(tx: Transaction) -> list[RouteView]:
        known = _routes(tx, runtime)
        chats = [_chat_view(tx, runtime, route) for route in known if not route.subscription]
        if caller.role != "admin" or caller.read_only:
            chats = [replace(chat, id=masked(chat.id)) for chat in chats]
        return [_push_view(tx, _browsers(known), warning), *chats]

    return await runtime.read(look)


def _routes(tx: Transaction, runtime: Runtime) -> list[Route]:
    """The browsers, and the chat routes of the settings even if no daemon has seen them yet."""
    known = {route.id: route for route in routes.of_home(tx, runtime.home.id)}
    written = read_settings(runtime.home).attention_notices
    ids = [chat_route(route.platform, route.destination) for route in written]
    return _browsers(list(known.values())) + [known.get(each) or Route(each) for each in ids]


def _browsers(known: list[Route]) -> list[Route]:
    return [route for route in known if route.subscription]


def browser_view(route: Route) -> Browser:
    assert route.subscription is not None
    service = urlsplit(route.subscription.endpoint).hostname or ""
    return Browser(route.id, service, route.user_id, route.error, route.last_sent_at)


def _push_view(tx: Transaction, subscribed: list[Route], warning: str | None) -> RouteView:
    browsers = [browser_view(each) for each in subscribed]
    error = next((each.error for each in browsers if each.error), None)
    return RouteView(
        id=WEB_PUSH,
        state="failing" if error else "active" if browsers else "no_subscribers",
        detail=error or warning,
        waiting=sum(notices.count_unsent(tx, each.id) for each in browsers),
        last_sent_at=max(filter(None, (each.last_sent_at for each in browsers)), default=None),
        browsers=browsers,
    )


def _chat_view(tx: Transaction, runtime: Runtime, route: Route) -> RouteView:
    view = partial(
        RouteView,
        route.id,
        waiting=notices.count_unsent(tx, route.id),
        last_sent_at=route.last_sent_at,
    )
    if not runtime.is_daemon:
        return view("plugin_down", "The daemon is not running")
    if route.state == "starting":
        return view("plugin_down", _STARTING)
    return view(
        "failing" if route.state == "active" and route.error else route.state, route.problem
    )


@operation("alert.list", "read")
async def list_alerts(context: Context, request: Nothing) -> list[OpenAlert]:
    """What has gone wrong and not yet recovered, newest first."""
    return await context.runtime.read(partial(alerts.newest, limit=MAX_ALERTS_LISTED))


@operation("route.test", "act")
async def try_route(context: Context, request: TryRoute) -> list[Trial]:
    """Send a test notice, once, and say what came of it. A member reaches only their browsers."""
    runtime, caller = context.runtime, context.caller
    chosen = [
        route
        for route in await runtime.read(partial(_routes, runtime=runtime))
        if request.route in (None, route.id, route.id.partition(":")[0])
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
            platform, _, destination = route.id.partition(":")
            setup = plugin_setup(runtime.home, platform)
            descriptor = setup.plugin.descriptor
            async with open_plugin(setup.plugin.argv, setup.environment) as connection:
                await connection.start(descriptor, partial(act, runtime, descriptor))
                await connection.deliver(destination, trial, None)
                if connection.deafness:
                    return f"It was sent. {connection.deafness}"
    except ArchonError as error:
        return str(error)
    return None
