"""Serves the REST table, and the few routes that answer with something other than a struct."""

import mimetypes
import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from urllib.parse import unquote_to_bytes

import trio
from quart import Blueprint, Response, g, request

from actors.listeners.answers import liveness
from actors.listeners.console import events
from actors.listeners.console.downloads import TEXT, file_response, lasting
from actors.listeners.console.exchange import (
    context,
    from_body,
    from_query,
    imported,
    json_response,
    perform,
    root,
    runtime,
)
from actors.listeners.console.rest import TABLE, Endpoint
from archond.model.masking.masker import NO_SECRETS
from archond.operations.admin import health
from archond.operations.base import Nothing
from archond.operations.runs import files
from archond.operations.runs.masked_artifacts import masked_chunks, refuse_if_secret

routes = Blueprint("api", __name__)

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_UNBUFFERED = {"X-Accel-Buffering": "no"}
"""Or nginx holds a stream back until its buffer is full."""


async def _translate(route: Endpoint, /, **given: str) -> Response:
    operation = route.operation
    g.caller.require(operation.access)  # Before a body is read, or its mistakes are explained.
    if route.method == "GET":
        asked = from_query(operation.takes, given)
    else:
        asked = await from_body(operation.takes, given)
    return json_response(await perform(operation, asked))


for _route in (route for group in TABLE.values() for route in group):
    routes.add_url_rule(
        _route.path.replace("{", "<").replace("}", ">"),
        f"{_route.method} {_route.path}",
        partial(_translate, _route),
        methods=[_route.method],
    )


@routes.get("/health")
async def alive() -> Response:
    answer = await liveness(runtime())
    return json_response(answer.body, answer.status)


@routes.get("/api/health")
async def well() -> Response:
    if g.caller is None:
        return await alive()
    if trouble := await runtime().journal_trouble():
        return json_response({"status": "unavailable", "error": str(trouble)}, 503)
    return json_response(await health.health(context(), Nothing()))


@routes.get("/api/stream/__dashboard__")
async def stream() -> Response:
    events.require_room(runtime())
    frames = events.frames(runtime(), g.get("look_again"))
    return lasting(frames, "text/event-stream", _UNBUFFERED)


@routes.get("/api/artifacts/<run_id>/<path:path>")
async def artifact(run_id: str, path: str) -> Response:
    """Pictures and text are shown, and HTML and SVG only as their source. `?download` saves."""
    file, masker = await files.open_artifact(context(), run_id, _as_sent(path))
    name = path.rpartition("/")[2].replace("\ufffd", "_")  # Or Chromium ignores the name.
    shown = "download" not in request.args
    guess, compression = mimetypes.guess_type(f"/{name}")
    picture = guess if guess in _PICTURES and not compression else None
    start = await trio.to_thread.run_sync(os.pread, file.fileno(), 8192, 0)
    if not (picture or b"\0" in start or start.startswith(b"%PDF-")):
        return file_response(masked_chunks(file, masker), name, TEXT, shown=shown)
    if not g.caller.may_see_secrets:
        await runtime().offload(partial(refuse_if_secret, file, masker))
    exact = masked_chunks(file, NO_SECRETS)
    if picture:
        return file_response(exact, name, picture, shown=shown)
    return file_response(exact, name, "application/octet-stream", shown=False)


def _as_sent(path: str) -> str:
    """The end of the address, with the bytes that are not UTF-8, which the router has replaced."""
    sent = os.fsdecode(unquote_to_bytes(request.scope["raw_path"]))
    return "/".join(sent.split("/")[-1 - path.count("/") :])


@routes.get("/api/runs/<run_id>/transcript")
async def transcript(run_id: str) -> Response:
    chunks = masked_chunks(await files.open_log(context(), run_id), NO_SECRETS)
    return file_response(chunks, f"{run_id}.jsonl", "application/x-ndjson", shown=False)


@routes.get("/api/triggers/<name>/logs")
async def trigger_logs(name: str) -> Response:
    """What `archon logs` prints. It lasts no longer than the reader's credential does."""
    from archond.operations.triggers.logs import ReadLogs, open_logs

    pieces = await open_logs(context(), from_query(ReadLogs, {"name": name}))
    look_again = g.get("look_again")

    async def chunks() -> AsyncIterator[bytes]:
        async with aclosing(pieces):
            async for piece in pieces:
                if piece.text:
                    yield (f"-- {piece.text}\n" if piece.is_remark else piece.text).encode()
                elif look_again and not await look_again():
                    return

    return lasting(chunks(), TEXT, _UNBUFFERED)


@routes.get("/api/openapi.json")
async def openapi() -> Response:
    module = await imported("actors.listeners.console.openapi")
    return json_response(await runtime().offload(partial(module.document, root())))


@routes.get("/metrics")
async def metrics() -> Response:
    module = await imported("actors.listeners.console.metrics")
    return Response(await module.exposition(context()), content_type=module.CONTENT_TYPE)


@routes.post("/mcp")
async def mcp() -> Response:
    module = await imported("actors.listeners.console.mcp")
    status, headers, body = await module.answer(perform, request.scope, await request.get_data())
    return Response(body, status, headers)
