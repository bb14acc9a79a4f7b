"""What stands before the Quart app, so that a daemon loads that only once someone needs it.

Quart, its libraries and our routes are a fifth of a daemon's memory and a third of its start.
Many daemons only ever hear from commands and from a monitor, which need none of them.
"""

from typing import Any

import trio

from actors.listeners.answers import (
    PROTECTIVE_HEADERS,
    JsonAnswer,
    liveness,
    refusal_of,
    refuse_nul,
)
from actors.listeners.hypercorn_patches import App
from actors.runtime.live import Live
from archond.blocking.waiting import in_thread
from archond.errors import Unavailable
from archond.log import log


class Front:
    def __init__(self, runtime: Live) -> None:
        self._runtime = runtime
        self._app: App | None = None
        self._loading = trio.Lock()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
            return
        try:
            reply = await self._probed(scope) if _is_probe(scope) else await self._loaded()
        except Exception as error:
            reply = refusal_of(error, scope["path"])
        if isinstance(reply, JsonAnswer):
            await reply._replace(headers={**PROTECTIVE_HEADERS, **reply.headers}).send_to(send)
        else:
            await reply(scope, receive, send)

    async def _probed(self, scope: Any) -> JsonAnswer:
        refuse_nul(scope["path"], scope["query_string"])
        return await liveness(self._runtime)

    async def _loaded(self) -> App:
        if self._app is None:
            async with self._loading:
                self._app = self._app or await in_thread(self._load)
        return self._app

    def _load(self) -> App:
        try:
            from actors.listeners.console.app import create_app

            return create_app(self._runtime)
        except Exception as error:
            log.error("console_not_loaded", exc_info=error)
            raise Unavailable(
                "The daemon can't load its console", hint="after an upgrade, run `archon restart`"
            ) from error


def _is_probe(scope: Any) -> bool:
    """One that brings a token goes on to the app, which refuses a wrong token anywhere."""
    is_asking = scope["path"] == "/health" and scope["method"] in ("GET", "HEAD")
    return is_asking and b"authorization" not in dict(scope["headers"])
