"""Routes and open alerts, as people see them."""

from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.config.settings import read_settings
from archond.journal import alerts, notices, routes
from archond.journal.transaction import Transaction
from archond.model.alert_wording import OpenAlert
from archond.model.base import View
from archond.model.notice import WEB_PUSH, Route, chat_route, masked
from archond.notices import vapid
from archond.operations.base import Context, Nothing, Runtime, operation

MAX_ALERTS_LISTED = 200
_STARTING = "The plugin is starting"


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


@operation("route.list", "read")
async def list_routes(context: Context, request: Nothing) -> list[RouteView]:
    """Web Push and each chat route, with its state and what waits to be sent."""
    runtime, caller = context.runtime, context.caller
    warning = vapid.contact_warning(read_settings(runtime.home).web_push.subject)

    def look(tx: Transaction) -> list[RouteView]:
        known = known_routes(tx, runtime)
        chats = [_chat_view(tx, runtime, route) for route in known if not route.subscription]
        if not caller.may_see_secrets:
            chats = [replace(chat, id=masked(chat.id)) for chat in chats]
        return [_push_view(tx, _browsers(known), warning), *chats]

    return await runtime.read(look)


def known_routes(tx: Transaction, runtime: Runtime) -> list[Route]:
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
