"""Subscribing a browser to Web Push."""

from functools import partial

from archond.config.settings import read_settings
from archond.errors import Overloaded, Unauthenticated
from archond.journal import routes
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.notice import Subscription, browser_route
from archond.notices import vapid
from archond.notices.addresses import check_endpoint
from archond.operations.base import Context, Nothing, operation

MAX_BROWSERS = 100


class PushKey(View, frozen=True):
    public_key: str


class Unsubscribe(View, frozen=True):
    endpoint: str


class Recognize(View, frozen=True):
    endpoint: str


class Recognized(View, frozen=True):
    route: str | None
    """Absent unless pushes go to that endpoint, for the caller."""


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
        if (
            sum(bool(each.subscription) for each in routes.of_home(tx, runtime.home.id))
            > MAX_BROWSERS
        ):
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
    runtime, user_id = context.runtime, _signed_in(context)
    route_id = browser_route(request.endpoint)
    for route in await runtime.read(partial(routes.of_home, home=runtime.home.id)):
        if (route.id, route.user_id) == (route_id, user_id):
            if context.caller.credential_id not in (None, route.credential_id):
                await runtime.commit(partial(_tie, route_id=route_id, context=context))
            return Recognized(route_id)
    return Recognized(None)


def _tie(tx: Transaction, route_id: str, context: Context) -> None:
    caller = context.caller
    # A session is one browser, with one subscription.
    if caller.credential_id and not caller.token:
        for replaced in set(routes.of_credential(tx, caller.credential_id)) - {route_id}:
            routes.remove(tx, replaced, context.runtime.home.id)
    routes.tie(tx, route_id, caller.credential_id)


def _signed_in(context: Context) -> str:
    if context.caller.user_id is None:
        raise Unauthenticated("Only a signed-in user has a browser", hint="run `archon open`")
    return context.caller.user_id
