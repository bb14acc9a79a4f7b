"""The control socket: the API, for the daemon's own uid."""

import os
import socket
from contextlib import ExitStack
from functools import partial
from typing import Any

import trio

from actors.listeners.http import Listener
from actors.runtime.live import Live
from archond.blocking.waiting import in_thread
from archond.config.home import Home
from archond.system.platform import peer_uid


async def serve_control_socket(runtime: Live, app: Any, task_status: trio.TaskStatus[None]) -> None:
    path = runtime.home.control_socket
    listener = Listener(runtime, "control", str(path), app, _state_of)
    sockets = listener.inherited() or [await _listen(runtime.home)]
    try:
        await listener.serve(str(path), sockets, task_status)
    finally:
        if not listener.is_handed_over:
            path.unlink(missing_ok=True)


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
