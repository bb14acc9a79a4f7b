"""The console's port."""

from functools import partial
from typing import Any
from urllib.parse import unquote

import trio

from actors.listeners import http
from actors.runtime.live import Live
from archond.config.console import console_address, console_prefix


async def serve_console(runtime: Live, app: Any, task_status: trio.TaskStatus[None]) -> None:
    address = console_address(runtime.home)
    await http.serve_tcp(runtime, "console", partial(_unwrap, runtime, app), *address, task_status)


async def _unwrap(runtime: Live, app: Any, scope: Any, receive: Any, send: Any) -> None:
    """Some proxies strip their sub-path and some keep it. The app sees neither."""
    prefix = unquote(console_prefix(runtime.home))
    if f"{scope['path']}/".startswith(f"{prefix}/"):
        scope["path"] = scope["path"].removeprefix(prefix) or "/"
    await app(scope, receive, send)
