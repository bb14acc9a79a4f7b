"""Serves an ASGI app on hypercorn, so that no connection can hurt another, or the listener.

Stock `serve()` ends on one malformed request, waits for ever on a client that does not read, and
can't tell who is at the other end of a Unix socket. So we accept, and hypercorn does the rest.
"""

import errno
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import LifespanState

from actors.listeners.hypercorn_patches import HttpConnection
from actors.runtime.live import Live
from archond.errors import ConfigError
from archond.log import log

MAX_CONNECTIONS = 1024
"""For each listener. One more closes the oldest."""


async def serve_tcp(
    runtime: Live, name: str, app: Any, host: str, port: int, task_status: trio.TaskStatus[None]
) -> None:
    try:
        listeners = await trio.open_tcp_listeners(port, host=host)
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        raise ConfigError(
            f"The {name} listener can't open {host}:{port}: {error.strerror}",
            hint="stop what uses that port, or choose another" if taken else None,
        ) from error
    bound = listeners[0].socket.getsockname()[1]
    await serve(
        runtime,
        name,
        f"http://{f'[{host}]' if ':' in host else host}:{bound}",
        listeners,
        app,
        task_status,
    )


async def serve(
    runtime: Live,
    name: str,
    address: str,
    listeners: Sequence[trio.SocketListener],
    app: Any,
    task_status: trio.TaskStatus[None],
    state_of: Callable[[trio.SocketStream], dict[str, Any] | None] = lambda _: {},
) -> None:
    """`state_of` gives a connection's `scope["state"]`, or None to hang up on it."""
    config = Config()
    config.errorlog = logging.getLogger("hypercorn")
    config.include_server_header = False
    config.keep_alive_max_requests = 1_000_000
    wrapped, context = ASGIWrapper(partial(_finishing, app)), WorkerContext(None)
    connections: dict[trio.CancelScope, None] = {}

    async def converse(stream: trio.SocketStream) -> None:
        if len(connections) >= MAX_CONNECTIONS:
            oldest = next(iter(connections))
            connections.pop(oldest)
            oldest.cancel()
        with trio.CancelScope() as scope:
            connections[scope] = None
            try:
                if (state := state_of(stream)) is not None:
                    await HttpConnection(
                        wrapped, config, context, LifespanState(state), stream
                    ).run()
            except Exception as error:
                log.debug("connection_failed", listener=name, error=repr(error))
            finally:
                connections.pop(scope, None)

    runtime.addresses[name] = address
    log.info("listening", listener=name, address=address)
    task_status.started()
    try:
        await trio.serve_listeners(converse, list(listeners))
    finally:
        del runtime.addresses[name]


async def _finishing(app: Any, scope: Any, receive: Any, send: Any) -> None:
    """hypercorn ends a response by telling the app, which Quart takes as its cue to cancel that
    very send, before the connection is closed or made ready for the next request."""
    is_finishing = False

    async def send_noting_end(message: Any) -> None:
        nonlocal is_finishing
        is_finishing = message["type"] == "http.response.body" and not message.get("more_body")
        await send(message)

    async def receive_until_end() -> Any:
        message = await receive()
        while is_finishing:
            await receive()
        return message

    await app(scope, receive_until_end, send_noting_end)
