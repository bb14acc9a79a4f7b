"""This browser, where notices go, and the daemon."""

from quart import Blueprint, Response, request

from actors.listeners.console.exchange import (
    context,
)
from actors.listeners.console.guard import cookie_name
from actors.listeners.console.pages.frame import page
from archond.operations.admin import access, daemon
from archond.operations.base import Nothing
from archond.operations.notices.routes import list_alerts, list_routes

routes = Blueprint("settings_pages", __name__)


@routes.get("/settings")
async def settings() -> Response:
    return await page(
        "settings",
        me=await access.me(context(), Nothing()),
        has_session=cookie_name() in request.cookies,
        routes=await list_routes(context(), Nothing()),
        alerts=await list_alerts(context(), Nothing()),
        status=await daemon.status(context(), Nothing()),
    )
