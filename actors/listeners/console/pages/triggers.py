"""The list of triggers, and each one's page."""

from quart import Blueprint, Response

from actors.listeners.console.exchange import (
    context,
)
from actors.listeners.console.pages.frame import page
from archond.operations.triggers.status import AskStatus, trigger_status

routes = Blueprint("triggers_pages", __name__)

RECENT = 20


@routes.get("/triggers")
async def triggers() -> Response:
    return await page("triggers", found=await trigger_status(context(), AskStatus(recent=RECENT)))


@routes.get("/triggers/<name>")
async def trigger(name: str) -> Response:
    found = await trigger_status(context(), AskStatus(name, RECENT))
    return await page("trigger", trigger=found.triggers[0], problem=found.problem)
