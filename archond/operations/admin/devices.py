"""Devices: each signed-in browser with its push subscription. Revoking one ends both."""

from functools import partial

from archond.clock import Timestamp
from archond.errors import NotFound
from archond.journal import credentials, routes, users
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.user import Caller
from archond.operations.base import ById, Context, Nothing, operation
from archond.operations.notices.routes import Browser, browser_view


class Device(View, frozen=True, kw_only=True):
    """A subscription outlives a session that merely expires, or someone who only reads their
    notices would lose them after a month. Such a device has no session, and its route's id."""

    id: str
    name: str
    user_id: str
    user: str
    is_current: bool = False
    read_only: bool = False
    signed_in_at: Timestamp | None = None
    last_used_at: Timestamp | None = None
    push: Browser | None = None


@operation("device.list", "read")
async def list_devices(context: Context, request: Nothing) -> list[Device]:
    """The browsers that are signed in or subscribed: all for an admin, or else one's own."""
    runtime = context.runtime
    return await runtime.read(partial(_devices, home=runtime.home.id, caller=context.caller))


@operation("device.revoke", "act")
async def revoke_device(context: Context, request: ById) -> Device:
    """Sign a browser out, and stop its pushes."""
    home = context.runtime.home.id

    def end(tx: Transaction) -> Device:
        for device in _devices(tx, home, context.caller):
            if request.id in (device.id, device.push and device.push.id):
                credentials.revoke(tx, device.id)
                if device.push:
                    routes.remove(tx, device.push.id, home)
                return device
        raise NotFound("That device has been revoked already, or is not yours")

    return await context.runtime.commit(end)


def _devices(tx: Transaction, home: str, caller: Caller) -> list[Device]:
    """The caller's own first, and then the most recently used."""

    def owner(user_id: str) -> str:
        return users.get(tx, user_id).display_name

    subscribed = [route for route in routes.of_home(tx, home) if route.subscription]
    pushes = {route.credential_id: browser_view(route) for route in subscribed}
    found = [
        Device(
            id=session.id,
            name=session.name or "A browser",
            user_id=session.user_id,
            user=owner(session.user_id),
            is_current=session.id == caller.credential_id,
            read_only=session.scope == "read",
            signed_in_at=session.created_at,
            last_used_at=session.last_used_at or session.created_at,
            push=pushes.get(session.id),
        )
        for session in credentials.current(tx)
        if session.kind == "session"
    ]
    listed = {device.push.id for device in found if device.push}
    found += [
        Device(
            id=route.id,
            name=route.device or "A browser",
            user_id=route.user_id,
            user=owner(route.user_id),
            push=browser_view(route),
        )
        for route in subscribed
        if route.user_id and route.id not in listed
    ]
    sees_all = caller.role == "admin" and not caller.read_only
    shown = [device for device in found if sees_all or device.user_id == caller.user_id]
    return sorted(shown, key=lambda each: (each.is_current, each.last_used_at or ""), reverse=True)
