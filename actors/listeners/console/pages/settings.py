"""This browser, the other devices, where notices go, and the daemon."""

from quart import Blueprint, Response, g, request

from actors.listeners.console.exchange import context, from_values, perform
from actors.listeners.console.pages.frame import done, page
from archond.errors import Unavailable
from archond.model.notice import WEB_PUSH
from archond.operations.admin import access, daemon, devices
from archond.operations.base import ById, Nothing
from archond.operations.notices.routes import list_alerts, list_routes
from archond.operations.notices.trials import TryRoute, try_route

routes = Blueprint("settings_pages", __name__)


@routes.get("/settings")
async def settings() -> Response:
    return await page(
        "settings",
        me=await access.me(context(), Nothing()),
        has_session=g.caller.credential_id is not None,
        devices=await devices.list_devices(context(), Nothing()),
        routes=await list_routes(context(), Nothing()),
        alerts=await list_alerts(context(), Nothing()),
        status=await daemon.status(context(), Nothing()),
    )


@routes.post("/settings/test")
async def send_test() -> Response:
    route = (await request.form).get("route", "")
    trials = await perform(try_route, from_values(TryRoute, {"route": route}))
    if error := next((trial.error for trial in trials if trial.error), None):
        raise Unavailable(error)
    return done(
        f"A test notice was sent to {'this browser' if route.startswith(WEB_PUSH) else route}"
    )


@routes.post("/settings/devices/<device_id>/revoke")
async def revoke(device_id: str) -> Response:
    ended = await perform(devices.revoke_device, ById(device_id))
    return done(f"{ended.name} is signed out, and gets no notices")
