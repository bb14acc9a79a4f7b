"""Where we depart from stock hypercorn. Each departure has a test that fails once it is needless.

| Stock hypercorn | Here |
|---|---|
| `serve()` ends on one malformed request | `http.py` does the accepting |
| A send to a client that does not read never ends, even if cancelled | `_write` |
| Each request costs a task for the idle timer, and a lock for each send | `_idle`, `_write` |
| A connection is held until its idle time is up, though the client has left | `_read_data` |
| It can only close an idle connection, under a request that may be on its way | `release` |
| It tells an app of a disconnect while that app's last send is under way | `for_quart` |
"""

import math
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import h11
import trio
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.trio.tcp_server import MAX_RECV, TCPServer

App = Callable[[Any, Any, Any], Awaitable[None]]

HEAD_SECONDS = 10
"""For a request's headers to arrive, and for an idle connection."""
SEND_SECONDS = 30
"""For a client to make room for more of a response."""


class HttpConnection(TCPServer):
    stream: Any

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.since = trio.current_time()
        """When it last became idle or busy."""
        self._idle = trio.CancelScope(deadline=self.since + HEAD_SECONDS)
        self._keep: Callable[[int], None] | None = None

    @property
    def is_idle(self) -> bool:
        """True also while a request's headers arrive."""
        return self._idle.deadline < math.inf

    def release(self, keep: Callable[[int], None]) -> None:
        """Let go of the connection as soon as it is between two requests, and give `keep` a
        descriptor for it. All of the next request is then still unread, for another to serve."""
        self._keep = keep
        socket = self.stream.socket
        if not self.is_idle or socket.fileno() < 0:
            return
        parser = getattr(getattr(self, "protocol", None), "protocol", None)
        if isinstance(parser, H11Protocol):
            state = parser.connection
            if state.their_state is not h11.IDLE or state.trailing_data[0]:
                return
        if parser is None or isinstance(parser, H11Protocol):  # HTTP/2 has state that can't go.
            keep(os.dup(socket.fileno()))
        socket.close()  # Unlike hypercorn's own closing, this sends nothing.

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, RawData):
            try:
                await self._write(event.data)
            except (OSError, trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
                self._idle.cancel()
        elif isinstance(event, Updated):
            self.since = trio.current_time()
            self._idle.deadline = self.since + HEAD_SECONDS if event.idle else math.inf
            if self._keep:
                self.release(self._keep)
        else:
            await super().protocol_send(event)

    async def _write(self, data: bytes) -> None:
        # Nearly every response fits the socket's buffer, and then needs no timer or task switch.
        if data and not self.send_lock.locked():
            with suppress(BlockingIOError):
                data = data[os.write(self.stream.socket.fileno(), data) :]
        if data:
            with trio.fail_after(SEND_SECONDS):
                async with self.send_lock:
                    await self.stream.send_all(data)

    async def _read_data(self) -> None:
        # trio's own receive lets other tasks run before it returns, and `release` would then miss
        # bytes that have left the socket but have not reached the parser.
        socket, data = self.stream.socket, None
        with suppress(OSError, trio.ClosedResourceError):
            while True:
                with suppress(BlockingIOError):
                    data = os.read(socket.fileno(), MAX_RECV)
                    await self.protocol.handle(RawData(data))
                if data == b"" or socket.fileno() < 0:
                    break
                await trio.lowlevel.wait_readable(socket)
        await self.protocol.handle(Closed())
        self._idle.cancel()

    async def _idle_timeout(self) -> None:
        with self._idle:
            await trio.sleep_forever()
        await self.stream.aclose()
        await self.protocol.handle(Closed())


def for_quart(app: App) -> App:
    """hypercorn ends a response by telling the app of a disconnect. Quart takes that as its cue to
    cancel that very send, before the connection is closed or made ready for the next request."""

    async def patched(scope: Any, receive: Any, send: Any) -> None:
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

    return patched
