"""A run's page, and the forms that act on a run."""

from contextlib import suppress
from functools import partial

from quart import Blueprint, Response, request

from actors.listeners.console import drawing, shapes
from actors.listeners.console.exchange import context, from_values, perform
from actors.listeners.console.pages.frame import done, page
from actors.listeners.console.pages.receipts import land_on
from archond.errors import Invalid, NotFound
from archond.operations.base import ById
from archond.operations.runs import files, listing, starting
from archond.operations.runs.changes import run_changes
from archond.operations.runs.edits import run_edits
from archond.operations.runs.graph import run_graph
from archond.operations.runs.stopping import StopRun
from archond.operations.triggers import replaying

routes = Blueprint("run_pages", __name__)

STEPS = 300


@routes.get("/runs/<run_id>")
async def run(run_id: str) -> Response:
    detail = await listing.get_run(context(), ById(run_id))
    this = ById(detail.run.id)
    graph = await run_graph(context(), this)
    is_drawn = 1 < sum(map(len, graph.layers)) <= drawing.MAX_NODES
    changes = None
    with suppress(NotFound):  # Only a run in a container has any.
        changes = await run_changes(context(), this)
    return await page(
        "run",
        detail=detail,
        changes=changes,
        is_edited=detail.run.status == "failed" and (await run_edits(context(), this)).is_edited,
        questions=await listing.list_questions(context(), listing.ListQuestions(run_id=this.id)),
        description=graph.description,
        draw=partial(drawing.draw, graph.layers) if is_drawn else None,
        steps={step.node_id: step for step in detail.nodes},
        bars=drawing.bars(detail.nodes[-STEPS:]),
        artifacts=await files.list_artifacts(context(), this) if detail.on_this_home else None,
    )


@routes.get("/runs/<run_id>/outcome")
async def outcome(run_id: str) -> Response:
    """What became of a question, for its card."""
    detail = await listing.get_run(context(), ById(run_id))
    for action in detail.actions:
        if action.occurrence and action.occurrence == request.args.get("occurrence"):
            return done(f"{action.deed} by {action.doer}.")
    return done(f"No longer open: the run is {detail.run.status}.")


@routes.post("/runs/<run_id>/answer")
async def answer(run_id: str) -> Response:
    """`?text=` says what a button does with the text, as its `Button` has it."""
    form, text, use = await request.form, await _typed(), request.args.get("text")
    if use == "needed" and not text.strip():
        raise Invalid("Write what the next round should do first")
    given = {
        "id": run_id,
        "occurrence": form.get("occurrence"),
        "choose": form.getlist("choose"),
        "comment" if use == "comment" else "text": text,
    }
    try:
        return done((await perform(shapes.answer, from_values(shapes.GiveAnswer, given))).message)
    except Invalid as error:  # Its hint lists ids, where the card has labels.
        raise Invalid(error.message) from error


@routes.post("/runs/<run_id>/cancel")
async def cancel(run_id: str) -> Response:
    return done((await perform(shapes.cancel, await _stopping(run_id))).message)


@routes.post("/runs/<run_id>/abandon")
async def abandon(run_id: str) -> Response:
    return done((await perform(shapes.abandon, await _stopping(run_id))).message)


@routes.post("/runs/<run_id>/resume")
async def resume(run_id: str) -> Response:
    return done((await perform(shapes.resume, shapes.Resume(run_id, _seen()))).message)


@routes.post("/runs/<run_id>/again")
async def again(run_id: str) -> Response:
    earlier = (await listing.get_run(context(), ById(run_id))).run
    if start := earlier.metadata.get("resource_start"):
        asked = replaying.Replay(start["receiptId"], only=earlier.id)
        return land_on(await perform(replaying.replay, asked), or_its_run=True)
    started = await perform(starting.start_again, ById(earlier.id))
    return done("This is the new run.", go_to=f"/runs/{started.id}")


async def _stopping(run_id: str) -> StopRun:
    return from_values(StopRun, {"id": run_id, "occurrence": _seen(), "comment": await _typed()})


def _seen() -> str:
    """The state that the page showed. It is in a form's address, so a new one is a new button."""
    return request.args["occurrence"]


async def _typed() -> str:
    text: str = (await request.form).get("text", "")
    return text.replace("\r\n", "\n")
