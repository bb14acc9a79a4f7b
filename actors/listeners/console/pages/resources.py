"""What holds each resource, and what waits for it."""

from quart import Blueprint, Response

from actors.listeners.console.exchange import context, from_query
from actors.listeners.console.pages.frame import PAGE, page
from archond.operations.runs.occupancy import MOST_COUNTED, AskOccupancy, list_occupancy
from archond.operations.runs.resources import ListResources, list_resources

routes = Blueprint("resources_pages", __name__)


@routes.get("/resources")
async def in_use() -> Response:
    asked = from_query(AskOccupancy, {"limit": 12})
    found = await list_occupancy(context(), asked)
    return await page("resources", asked=asked, found=found, most_counted=MOST_COUNTED)


@routes.get("/resources/all")
async def every_resource() -> Response:
    asked = from_query(ListResources, {"limit": PAGE + 1})
    found = await list_resources(context(), asked)
    return await page("all_resources", asked=asked, resources=found[:PAGE], more=len(found) > PAGE)
