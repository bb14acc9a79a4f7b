"""Serves the REST table, and the few routes that answer with something other than a struct."""

import mimetypes
import os
from collections.abc import AsyncIterator
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO
from urllib.parse import quote

import trio
from quart import Blueprint, Response, g, request

from actors.listeners.console import events
from actors.listeners.console.exchange import (
    context,
    from_body,
    from_query,
    json_response,
    perform,
    root,
    runtime,
)
from actors.listeners.console.rest import TABLE, Endpoint
from archond.operations.admin import health
from archond.operations.base import Nothing
from archond.operations.runs import files

routes = Blueprint("api", __name__)

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CHUNK_BYTES = 256 * 1024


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
    if await runtime().journal_trouble():
        return json_response({"status": "unavailable"}, 503)
    return json_response({"status": "ok"})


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
    # Without the header, nginx holds events back until its buffer is full.
    return _lasting(frames, "text/event-stream", {"X-Accel-Buffering": "no"})


@routes.get("/api/artifacts/<run_id>/<path:path>")
async def artifact(run_id: str, path: str) -> Response:
    """Pictures and text are shown, and HTML and SVG only as their source."""
    file, name = await files.open_artifact(context(), run_id, path), path.rpartition("/")[2]
    guess, compression = mimetypes.guess_type(f"/{name}")
    if guess in _PICTURES and not compression:
        return _file(file, name, guess, "inline")
    if b"\0" in await trio.to_thread.run_sync(os.pread, file.fileno(), 8192, 0):
        return _file(file, name, "application/octet-stream", "attachment")
    return _file(file, name, "text/plain; charset=utf-8", "inline")


@routes.get("/api/runs/<run_id>/transcript")
async def transcript(run_id: str) -> Response:
    file = await files.open_log(context(), run_id)
    return _file(file, f"{run_id}.jsonl", "application/x-ndjson", "attachment")


@routes.get("/api/openapi.json")
async def openapi() -> Response:
    module = await _imported("openapi")
    return json_response(await runtime().offload(partial(module.document, root())))


@routes.get("/metrics")
async def metrics() -> Response:
    module = await _imported("metrics")
    return Response(await module.exposition(context()), content_type=module.CONTENT_TYPE)


@routes.post("/mcp")
async def mcp() -> Response:
    module = await _imported("mcp")
    status, headers, body = await module.answer(perform, request.scope, await request.get_data())
    return Response(body, status, headers)


async def _imported(name: str) -> Any:
    """Most daemons never need these. The first use takes long, so deliveries go on meanwhile."""
    return await runtime().offload(partial(import_module, f"actors.listeners.console.{name}"))


def _file(file: BinaryIO, name: str, content_type: str, disposition: str) -> Response:
    async def chunks() -> AsyncIterator[bytes]:
        with file:
            while chunk := await trio.to_thread.run_sync(file.read, _CHUNK_BYTES):
                yield chunk

    headers = {
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    }
    return _lasting(chunks(), content_type, headers)


def _lasting(body: AsyncIterator[bytes], content_type: str, headers: dict[str, str]) -> Response:
    """It may take any time, as long as the client keeps reading."""
    response = Response(body, 200, headers, content_type=content_type)
    response.timeout = None
    return response
