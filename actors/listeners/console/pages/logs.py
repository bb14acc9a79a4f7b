"""The parts of a run's log that its page fetches."""

from functools import partial

from quart import Blueprint, Response

from actors.listeners.console.exchange import (
    context,
    from_query,
    runtime,
)
from actors.listeners.console.rendering import render
from archond.operations.runs import files

routes = Blueprint("logs_pages", __name__)


@routes.get("/runs/<run_id>/log")
async def log(run_id: str) -> Response:
    asked = from_query(files.ReadLog, {"id": run_id})
    found = await files.read_log(context(), asked)
    return await runtime().offload(partial(render, "log", asked=asked, log=found))
