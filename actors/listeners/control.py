"""The control socket: any operation by its name, and the API, for the daemon's own uid."""

import os
import socket
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl

import trio
from msgspec.structs import replace

from actors.listeners.answers import JsonAnswer, refusal_of, refuse_nul
from actors.listeners.http import Listener
from actors.runtime.live import Live
from archond.blocking.waiting import in_thread
from archond.config.files import MAX_FILE_BYTES, from_json
from archond.config.home import Home
from archond.errors import Invalid, TooLarge
from archond.model.user import OPERATOR

# Other operations are imported when first called. These must work after an upgrade took the files.
from archond.operations.admin import daemon, lifetime  # noqa: F401
from archond.operations.base import Context, operation_named
from archond.operations.triggers import fire_named  # noqa: F401
from archond.system.platform import peer_uid

MAX_BODY_BYTES = 2 * MAX_FILE_BYTES
_BODY_SECONDS = 60
_OPERATIONS = "/api/operations/"


async def serve_control_socket(runtime: Live, app: Any, task_status: trio.TaskStatus[None]) -> None:
    path = runtime.home.control_socket
    listener = Listener(runtime, "control", str(path), partial(_route, runtime, app), _state_of)
    sockets = listener.inherited() or [await _listen(runtime.home)]
    try:
        await listener.serve(str(path), sockets, task_status)
    finally:
        if not listener.is_handed_over:
            path.unlink(missing_ok=True)


async def _route(runtime: Live, app: Any, scope: Any, receive: Any, send: Any) -> None:
    """Commands are served here, so that they never make the daemon load `app`. hypercorn does not
    cancel us when a caller hangs up, so that leaves nothing half done."""
    path, query = scope["path"], scope["query_string"]
    if scope.get("method") != "POST" or not path.startswith(_OPERATIONS):
        await app(scope, receive, send)
        return
    try:
        body = await _read(receive)
        refuse_nul(path, query)
        given = dict(parse_qsl(query.decode()))
        operation = operation_named(path.removeprefix(_OPERATIONS), given.get("module", ""))
        asked = from_json(body, operation.takes, where="The request")
        caller = replace(OPERATOR, cli_identity=given.get("as"))
        answer = JsonAnswer(await operation(Context(runtime, caller), asked))
    except Exception as error:
        answer = refusal_of(error, path)
    await answer.send_to(send)


async def _read(receive: Any) -> bytes:
    """One that is too large is still read to its end, or its sender would not get the refusal."""
    body = BytesIO()
    with trio.move_on_after(_BODY_SECONDS):
        while (message := await receive())["type"] == "http.request":
            if body.tell() <= MAX_BODY_BYTES:
                body.write(message["body"])
            if not message["more_body"]:
                if body.tell() > MAX_BODY_BYTES:
                    raise TooLarge("Request entity too large")
                return body.getvalue()
    raise Invalid("The request was cut short")


async def _listen(home: Home) -> trio.SocketListener:
    home.run.chmod(0o700)
    home.control_socket.unlink(missing_ok=True)  # We hold the daemon's lock, so it is stale.
    with ExitStack() as on_failure:
        listening = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        await in_thread(partial(_bind, listening, home))
        listening.listen(socket.SOMAXCONN)
        on_failure.pop_all()
    return trio.SocketListener(trio.socket.from_stdlib_socket(listening))


def _bind(listening: socket.socket, home: Home) -> None:
    with home.short_path(home.control_socket) as path:
        listening.bind(path)


def _state_of(stream: trio.SocketStream) -> dict[str, Any] | None:
    return {"operator": True} if peer_uid(stream.socket) == os.geteuid() else None
