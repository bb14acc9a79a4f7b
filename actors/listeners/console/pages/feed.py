"""The first page: open questions, and the list of runs."""

from quart import Blueprint, Response

from actors.listeners.console.exchange import (
    context,
    from_query,
)
from actors.listeners.console.pages.frame import PAGE, page
from actors.listeners.console.shapes import RunQuery
from archond.model.run import RunStatus
from archond.operations.base import Nothing
from archond.operations.notices.routes import list_alerts
from archond.operations.runs import listing

routes = Blueprint("feed_pages", __name__)


@routes.get("/")
async def feed() -> Response:
    query = from_query(RunQuery, {})
    statuses: set[RunStatus] = {*query.status}
    if "running" in statuses:
        statuses.add("pending")
    found = await listing.list_runs(
        context(),
        listing.ListRuns(
            statuses=sorted(statuses),
            workflow=query.workflow,
            source=query.source,
            mine=query.mine,
            before=query.before,
            limit=PAGE + 1,
        ),
    )
    return await page(
        "feed",
        query=query,
        runs=found.runs[:PAGE],
        more=len(found.runs) > PAGE,
        counts=found.counts,
        questions=await listing.list_questions(context(), listing.ListQuestions()),
        alerts=await list_alerts(context(), Nothing()),
    )
