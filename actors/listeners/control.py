"""The control socket: the API, for the daemon's own uid."""

import os
from typing import Any

import trio

from actors.listeners import http
from actors.runtime.live import Live
from archond.system.platform import peer_uid


async def serve_control_socket(runtime: Live, app: Any, task_status: trio.TaskStatus[None]) -> None:
    home = runtime.home
    home.run.chmod(0o700)
    home.control_socket.unlink(missing_ok=True)  # We hold the daemon's lock, so it is stale.
    with trio.socket.socket(trio.socket.AF_UNIX) as socket:
        with home.short_socket_path() as path:
            await socket.bind(path)
        try:
            socket.listen(128)
            listeners = [trio.SocketListener(socket)]
            await http.serve(
                runtime, "control", str(home.control_socket), listeners, app, task_status, _state_of
            )
        finally:
            home.control_socket.unlink(missing_ok=True)


def _state_of(stream: trio.SocketStream) -> dict[str, Any] | None:
    return {"operator": True} if peer_uid(stream.socket) == os.geteuid() else None
