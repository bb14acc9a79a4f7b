"""The console's port."""

from typing import Any

from actors import listener
from actors.runtime import Live
from archond.config.console import console_address


async def serve_console(runtime: Live, app: Any) -> None:
    await listener.serve_tcp(runtime, "console", app, *console_address(runtime.home))
