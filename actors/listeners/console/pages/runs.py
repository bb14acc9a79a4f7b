"""The list of runs, with its search and filters."""

from quart import Blueprint, Response

from actors.listeners.console.exchange import context, from_query
from actors.listeners.console.pages.frame import PAGE, page, trigger_choices
from actors.listeners.console.shapes import RunQuery
from archond.model.run import RunStatus
from archond.operations.runs import listing

routes = Blueprint("runs_pages", __name__)


@routes.get("/runs")
async def runs() -> Response:
    query = from_query(RunQuery, {})
    statuses: set[RunStatus] = {*query.status}
    if "running" in statuses:
        statuses.add("pending")
    asked = query.as_listing(statuses=sorted(statuses), limit=PAGE + 1)
    found = await listing.list_runs(context(), asked)
    return await page(
        "runs",
        query=query,
        runs=found.runs[:PAGE],
        more=len(found.runs) > PAGE,
        counts=found.counts,
        triggers=trigger_choices(),
    )
