"""The list of receipts, one receipt's page, and its forms."""

from msgspec.structs import replace
from quart import Blueprint, Response, request

from actors.listeners.console.exchange import context, from_query, from_values, perform, runtime
from actors.listeners.console.pages.frame import PAGE, done, page, trigger_choices
from archond.journal.receipt_views import ReceiptView
from archond.operations.base import ById
from archond.operations.runs.listing import source_of
from archond.operations.triggers import outcomes, receipts, replaying
from archond.operations.triggers.receipt_listing import ListReceipts

routes = Blueprint("receipts_pages", __name__)

_NOT_STARTED = {
    "rejected": "It was rejected, and nothing runs",
    "skipped": "It was skipped, as another run is in the way",
    "coalesced": "It joined a request that was waiting with the same inputs",
}


@routes.get("/receipts")
async def receipt_list() -> Response:
    asked = query = from_query(ListReceipts, {"limit": PAGE + 1})
    if name := request.args.get("trigger"):
        asked = replace(query, source=await source_of(runtime(), name))
    found = await outcomes.list_outcomes(context(), asked)
    more = len(found) > PAGE
    shown = {"receipts": found[:PAGE], "triggers": trigger_choices(), "trigger": name}
    return await page("receipts", query=query, more=more, **shown)


@routes.get("/receipts/<receipt_id>")
async def receipt(receipt_id: str) -> Response:
    found = (await receipts.inspect(context(), ById(receipt_id))).receipt
    story = await outcomes.receipt_story(context(), ById(found.id))
    return await page("receipt", receipt=found, outcome=story.outcome, replays=story.replays)


@routes.post("/receipts/<receipt_id>/replay")
async def replay(receipt_id: str) -> Response:
    form = await request.form
    given = {"id": receipt_id, "asRecorded": "as_recorded" in form, "comment": form.get("text", "")}
    return land_on(await perform(replaying.replay, from_values(replaying.Replay, given)))


@routes.post("/receipts/<request_id>/withdraw")
async def withdraw(request_id: str) -> Response:
    await perform(receipts.withdraw, ById(request_id))
    return done("Withdrawn, so it will not run")


def land_on(receipt: ReceiptView, *, or_its_run: bool = False) -> Response:
    """Says what came of asking for a run, which is not always one."""
    states = [each.request_status or each.status for each in receipt.bindings]
    started = [each.request_id for each in receipt.bindings if each.run_status]
    said = "Started" if len(started) == len(states) else "It waits in line"
    said = next((words for state, words in _NOT_STARTED.items() if state in states), said)
    if len(set(states)) > 1:
        said = f"{len(started)} of its {len(states)} bindings started"
    has_one_run = or_its_run and len(started) == len(states) == 1
    return done(said, go_to=f"/runs/{started[0]}" if has_one_run else f"/receipts/{receipt.id}")
