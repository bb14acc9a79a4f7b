"""The triggers, one trigger's page, and the forms that operate it."""

from typing import Any

from quart import Blueprint, Response, g, request
from werkzeug.datastructures import MultiDict

from actors.listeners.console import pictures
from actors.listeners.console.exchange import (
    context,
    from_query,
    from_values,
    imported,
    json_response,
    perform,
    runtime,
)
from actors.listeners.console.pages.frame import done, page
from actors.listeners.console.pages.receipts import land_on
from actors.listeners.console.rendering import render
from archond.errors import Conflict, Invalid
from archond.model.pointer import check_input_name
from archond.model.values import MESSAGE, as_value
from archond.operations.triggers import failures
from archond.operations.triggers.board import AskBoard, trigger_board
from archond.operations.triggers.describing import RUNS_SHOWN, AskDescription, describe_trigger
from archond.operations.triggers.fire_named import FireTrigger, fire_trigger
from archond.operations.triggers.outcomes import list_outcomes
from archond.operations.triggers.receipt_listing import ListReceipts
from archond.operations.triggers.status import AskStatus, trigger_status

routes = Blueprint("triggers_pages", __name__)

TILES = 24
BARS_ON_A_TILE = 20
RECEIPTS_SHOWN = 10
_INPUT = "input."


@routes.get("/triggers")
async def triggers() -> Response:
    given = {"limit": TILES, "runs": BARS_ON_A_TILE, "statuses": runtime().trigger_statuses}
    asked = from_query(AskBoard, given)
    board = await trigger_board(context(), asked)
    bars = {name: pictures.draw_runs(runs, BARS_ON_A_TILE) for name, runs in board.runs.items()}
    return await page("triggers", asked=asked, board=board, bars=bars)


@routes.get("/triggers/<name>")
async def trigger(name: str) -> Response:
    about = await describe_trigger(context(), AskDescription(name))
    recent = await list_outcomes(context(), ListReceipts(RECEIPTS_SHOWN, about.status.source))
    bars = pictures.draw_runs(about.runs, RUNS_SHOWN)
    return await page("trigger", about=about, bars=bars, receipts=recent)


@routes.post("/triggers/<name>/fire")
async def fire(name: str) -> Response:
    form = await _admins_form()
    fields = ((key, text) for key, text in form.items() if key.startswith(_INPUT) and text)
    texts = {key.removeprefix(_INPUT): text.replace("\r\n", "\n") for key, text in fields}
    texts |= _pairs(form.get("more", ""), "=", "an input as NAME=VALUE")
    try:
        for each in texts.keys() - {MESSAGE}:
            check_input_name("inputs", each)
    except ValueError as error:
        raise Invalid(str(error)) from error
    inputs = {key: as_value(text) for key, text in texts.items()}
    return land_on(await perform(fire_trigger, FireTrigger(name, inputs=inputs)), or_its_run=True)


@routes.post("/triggers/<name>/enable")
async def enable(name: str) -> Response:
    definitions = await _imported("definitions")
    await perform(definitions.enable_trigger, definitions.SwitchTriggers(name))
    return done(f"Enabled {name}")


@routes.post("/triggers/<name>/disable")
async def disable(name: str) -> Response:
    definitions = await _imported("definitions")
    await perform(definitions.disable_trigger, definitions.Disable(name))
    return done(f"Disabled {name}. What it has already asked for still runs.")


@routes.post("/triggers/<name>/retry")
async def retry(name: str) -> Response:
    which = await _which_failures(name)
    retried = await perform(failures.retry_failures, failures.RetryFailures(which.name, which.only))
    if retried.left:
        return done(
            f"Tried again: {len(retried.retries)}. Left: {len(retried.left)}, which could undo a"
            " later delivery's work. Each has its own Retry."
        )
    match retried.retries:
        case []:
            return done("There was nothing left to retry")
        case [one] if one.action == "resumed":
            return done("It goes on from its failed steps", go_to=f"/runs/{one.request_id}")
        case [one]:
            said = "It is asked for anew" if one.action == "asked_again" else "It is under way"
            return done(said, go_to=f"/receipts/{one.request_id}")
        case several:
            return done(f"{len(several)} failures are tried again")


@routes.post("/triggers/<name>/dismiss")
async def dismiss(name: str) -> Response:
    count = (await perform(failures.dismiss_failures, await _which_failures(name))).dismissed
    return done(f"Dismissed {count} failures" if count > 1 else "Dismissed")


@routes.post("/triggers/<name>/try")
async def try_sample(name: str) -> Response:
    form, testing = await _admins_form(), await _imported("testing")
    given = {
        "name": name,
        "body": form.get("body", "").encode(),
        "headers": _pairs(form.get("headers", ""), ":", "a header as Name: value"),
    }
    tried = await perform(testing.try_trigger, from_values(testing.TryTrigger, given))
    return json_response({"html": await render("sample", tried=tried).get_data(as_text=True)})


async def _admins_form() -> MultiDict[str, str]:
    g.caller.require("admin")  # Before a body is read, or its mistakes are explained.
    form: MultiDict[str, str] = await request.form
    return form


async def _which_failures(name: str) -> failures.WhichFailures:
    """A button for all of them must not reach one that came after the page was shown."""
    form = await _admins_form()
    if not (only := form.getlist("only")):
        (now,) = (await trigger_status(context(), AskStatus(name, recent=0))).triggers
        if now.open_failures > form.get("seen", 0, type=int):
            raise Conflict(
                "Another failure has come since this page was shown, so nothing was done"
            )
    return from_values(failures.WhichFailures, {"name": name, "only": only})


def _pairs(text: str, separator: str, wanted: str) -> dict[str, str]:
    pairs = {}
    for line in filter(str.strip, text.replace("\r\n", "\n").split("\n")):
        name, found, value = line.partition(separator)
        if not (found and name.strip()):
            raise Invalid(f"The line {line[:60]!r} has no name and value", hint=f"write {wanted}")
        pairs[name.strip()] = value.strip()
    return pairs


async def _imported(name: str) -> Any:
    g.caller.require("admin")  # Or any reader could make the daemon grow.
    return await imported(f"archond.operations.triggers.{name}")
