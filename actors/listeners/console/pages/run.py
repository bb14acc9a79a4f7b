"""A run's page, and the forms that act on a run."""

from functools import partial

from quart import Blueprint, Response, request

from actors.listeners.console import drawing
from actors.listeners.console.exchange import (
    context,
    from_values,
    perform,
)
from actors.listeners.console.pages.frame import done, page
from actors.listeners.console.shapes import GiveAnswer, answer
from archond.operations.base import ById
from archond.operations.runs import files, listing
from archond.operations.runs.graph import run_graph

routes = Blueprint("run_pages", __name__)

STEPS = 300


@routes.get("/runs/<run_id>")
async def run(run_id: str) -> Response:
    detail = await listing.get_run(context(), ById(run_id))
    this = ById(detail.run.id)
    graph = await run_graph(context(), this)
    is_drawn = 1 < sum(map(len, graph.layers)) <= drawing.MAX_NODES
    return await page(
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


@routes.post("/runs/<run_id>/answer")
async def answer_form(run_id: str) -> Response:
    form = await request.form
    given = {
        "id": run_id,
        "occurrence": form.get("occurrence"),
        "choose": form.getlist("choose"),
        "text": form.get("text", "").replace("\r\n", "\n"),
    }
    return done((await perform(answer, from_values(GiveAnswer, given))).message)
