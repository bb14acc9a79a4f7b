"""hypercorn's connection, with sends that time out or are cancelled, and a cheaper idle timer."""

import math
import os
from contextlib import suppress
from typing import Any

import trio
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.trio.tcp_server import MAX_RECV, TCPServer

HEAD_SECONDS = 10
"""For a request's headers to arrive, and for an idle connection."""
SEND_SECONDS = 30
"""For a client to make room for more of a response."""


class HttpConnection(TCPServer):
    stream: Any

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # hypercorn starts a task for each idle spell. Moving one deadline does the same.
        self._idle = trio.CancelScope(deadline=trio.current_time() + HEAD_SECONDS)

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, RawData):
            try:
                await self._write(event.data)
            except (OSError, trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
                self._idle.cancel()
        elif isinstance(event, Updated):
            self._idle.deadline = trio.current_time() + HEAD_SECONDS if event.idle else math.inf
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
        with suppress(trio.ClosedResourceError, trio.BrokenResourceError):
            while data := await self.stream.receive_some(MAX_RECV):
                await self.protocol.handle(RawData(data))
            await self.protocol.handle(RawData(b""))
        await self.protocol.handle(Closed())
        self._idle.cancel()

    async def _idle_timeout(self) -> None:
        with self._idle:
            await trio.sleep_forever()
        await self.stream.aclose()
        await self.protocol.handle(Closed())
