"""Who holds each resource, and who waits for it."""

from quart import Blueprint, Response

from actors.listeners.console.exchange import (
    context,
    from_query,
)
from actors.listeners.console.pages.frame import PAGE, page
from archond.operations.base import ById
from archond.operations.runs import resources
from archond.operations.triggers import receipts

routes = Blueprint("resources_pages", __name__)


@routes.get("/resources")
async def resource_list() -> Response:
    asked = from_query(resources.ListResources, {"limit": PAGE + 1})
    found = await resources.list_resources(context(), asked)
    heads = {
        head.id: (await receipts.inspect(context(), ById(head.id))).request
        for resource in found
        for head in resource.waiting[:1]
        if head.kind != "continuation"
    }
    return await page(
        "resources",
        resources=found[:PAGE],
        heads=heads,
        more=len(found) > PAGE,
        is_later=asked.after,
    )
