"""`archon mcp`."""

import gc
from typing import Any

from archond.operations.base import Operation
from cli.support.calls import call
from cli.support.commands import command


@command()
def mcp() -> None:
    """Serve read-only MCP on standard input and output, with or without a daemon."""
    import trio

    from actors.listeners.console.mcp import serve_stdio

    async def perform(operation: Operation[Any, Any], request: Any) -> Any:
        return call(operation, request)

    gc.enable()
    trio.run(serve_stdio, perform)
