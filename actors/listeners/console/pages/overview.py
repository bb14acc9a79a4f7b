"""The first page: what needs a person, and what runs when."""

from quart import Blueprint, Response, request

from actors.listeners.console import pictures
from actors.listeners.console.exchange import context, from_query, perform, runtime
from actors.listeners.console.pages.frame import done, page
from archond.model.health import BY_DESIGN
from archond.operations.admin import pausing
from archond.operations.base import Nothing
from archond.operations.notices.routes import list_alerts, list_routes
from archond.operations.runs import listing
from archond.operations.triggers.board import AskBoard, trigger_board
from archond.operations.triggers.timeline import AskTimeline, timeline

routes = Blueprint("overview_pages", __name__)

TRACKS = 12
LATEST_RUNS = 6


@routes.get("/")
async def overview() -> Response:
    statuses = runtime().trigger_statuses
    board = first = await trigger_board(context(), AskBoard(limit=TRACKS, statuses=statuses))
    if start := from_query(AskBoard, {"statuses": None}).start:
        later = AskBoard(start=start, limit=TRACKS, statuses=statuses)
        board = await trigger_board(context(), later)
    tracked = {each.name: each for each in board.page.triggers}
    troubled = [each for each in first.page.triggers if each.status not in BY_DESIGN]
    # An alert's name is its trigger's, with the lane in brackets.
    told_of = {each.name for each in troubled} | (
        {"triggers.toml"} if first.page.problem else set()
    )
    alerts = await list_alerts(context(), Nothing())
    latest = await listing.list_runs(context(), listing.ListRuns(limit=LATEST_RUNS))
    return await page(
        "overview",
        questions=await listing.list_questions(context(), listing.ListQuestions()),
        board=board,
        troubled=troubled,
        alerts=[each for each in alerts if each.alert.name.partition(" (")[0] not in told_of],
        dead_routes=[
            each for each in await list_routes(context(), Nothing()) if each.needs_attention
        ],
        tracked=tracked,
        timeline=pictures.draw_timeline(await timeline(context(), AskTimeline([*tracked]))),
        start=start,
        tracks=TRACKS,
        latest=latest,
    )


@routes.post("/pause")
async def pause() -> Response:
    await perform(pausing.pause, pausing.BeginPause((await request.form).get("for") or None))
    return done("Paused. What is running goes on.")
