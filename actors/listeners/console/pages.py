"""The console's pages. Each shows what operations give, and fetches itself again when told to."""

from functools import partial

from quart import Blueprint, Response, g, request

from actors.listeners.console import drawing
from actors.listeners.console.exchange import (
    context,
    from_query,
    from_values,
    json_response,
    perform,
    runtime,
    see_other,
)
from actors.listeners.console.guard import cookie_name
from actors.listeners.console.rendering import render
from actors.listeners.console.shapes import GiveAnswer, RunQuery, answer
from archond.errors import ArchonError
from archond.model.run import RunStatus
from archond.operations.admin import access, daemon, health, pausing
from archond.operations.base import ById, Nothing
from archond.operations.notices.routes import list_alerts, list_routes
from archond.operations.runs import files, listing, resources
from archond.operations.runs.graph import run_graph
from archond.operations.triggers import receipt_listing, receipts
from archond.operations.triggers.status import AskStatus, trigger_status

routes = Blueprint("pages", __name__)

PAGE = 30
RECENT = 20
STEPS = 300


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
    return await _page(
        "feed",
        query=query,
        runs=found.runs[:PAGE],
        more=len(found.runs) > PAGE,
        counts=found.counts,
        questions=await listing.list_questions(context(), listing.ListQuestions()),
        alerts=await list_alerts(context(), Nothing()),
    )


@routes.get("/runs/<run_id>")
async def run(run_id: str) -> Response:
    detail = await listing.get_run(context(), ById(run_id))
    this = ById(detail.run.id)
    graph = await run_graph(context(), this)
    is_drawn = 1 < sum(map(len, graph.layers)) <= drawing.MAX_NODES
    return await _page(
        "run",
        detail=detail,
        questions=await listing.list_questions(context(), listing.ListQuestions(run_id=this.id)),
        description=graph.description,
        draw=partial(drawing.draw, graph.layers) if is_drawn else None,
        box=(drawing.BOX_WIDTH, drawing.BOX_HEIGHT),
        steps={step.node_id: step for step in detail.nodes},
        bars=drawing.bars(detail.nodes[-STEPS:]),
        artifacts=await files.list_artifacts(context(), this) if detail.on_this_home else None,
    )


@routes.get("/runs/<run_id>/log")
async def log(run_id: str) -> Response:
    asked = from_query(files.ReadLog, {"id": run_id})
    found = await files.read_log(context(), asked)
    return await runtime().offload(partial(render, "log", asked=asked, log=found))


@routes.post("/runs/<run_id>/answer")
async def answer_form(run_id: str) -> Response:
    form = await request.form
    given = {
        "id": run_id,
        "occurrence": form.get("occurrence"),
        "choose": form.getlist("choose"),
        "text": form.get("text", "").replace("\r\n", "\n"),
    }
    done = await perform(answer, from_values(GiveAnswer, given))
    return json_response(done) if "HX-Request" in request.headers else see_other("/")


@routes.get("/triggers")
async def triggers() -> Response:
    return await _page("triggers", found=await trigger_status(context(), AskStatus(recent=RECENT)))


@routes.get("/triggers/<name>")
async def trigger(name: str) -> Response:
    found = await trigger_status(context(), AskStatus(name, RECENT))
    return await _page("trigger", trigger=found.triggers[0], problem=found.problem)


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
    return await _page(
        "resources",
        resources=found[:PAGE],
        heads=heads,
        more=len(found) > PAGE,
        is_later=asked.after,
    )


@routes.get("/receipts")
async def receipt_list() -> Response:
    query = from_query(receipt_listing.ListReceipts, {"limit": PAGE + 1})
    found = await receipt_listing.list_receipts(context(), query)
    whole = [(await receipts.inspect(context(), ById(each.id))).receipt for each in found[:PAGE]]
    return await _page("receipts", query=query, receipts=whole, more=len(found) > PAGE)


@routes.get("/receipts/<receipt_id>")
async def receipt(receipt_id: str) -> Response:
    found = await receipts.inspect(context(), ById(receipt_id))
    return await _page("receipt", receipt=found.receipt)


@routes.get("/settings")
async def settings() -> Response:
    return await _page(
        "settings",
        me=await access.me(context(), Nothing()),
        has_session=cookie_name() in request.cookies,
        routes=await list_routes(context(), Nothing()),
        alerts=await list_alerts(context(), Nothing()),
        status=await daemon.status(context(), Nothing()),
    )


async def _page(template: str, **values: object) -> Response:
    asking = await health.count_questions(context(), Nothing())
    paused = (await pausing.pause_state(context(), Nothing())).paused
    hang = runtime().keeper.trouble
    return render(template, asking=asking, paused=paused, keeper_trouble=hang, may=_may, **values)


def _may(starter_id: str | None = None) -> bool:
    """Whether to offer the buttons for a run, or an admin's. The operations decide again."""
    try:
        g.caller.require("act" if starter_id else "admin")
        g.caller.require_starter(starter_id)
    except ArchonError:
        return False
    return True
