"""Serves an ASGI app on hypercorn, so that no connection can hurt another, or the listener.

We accept, and hypercorn does the rest. That also lets us ask who is at the other end of a Unix
socket, bound the connections, and hand the sockets to the next program in a restart.
"""

import errno
import logging
import os
import resource
from collections.abc import Callable, Sequence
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
from archond.system.handover import Sockets

MAX_CONNECTIONS = 1024
"""For each listener. One more closes another."""
SHARE_OF_DESCRIPTORS = 1 / 8
"""Each of the three listeners may have this much of a low `ulimit -n`. The rest is for runs."""
FINISH_SECONDS = 1
"""For the requests that are under way when a listener closes."""

StateOf = Callable[[trio.SocketStream], dict[str, Any] | None]


class Listener:
    def __init__(
        self, runtime: Live, name: str, configured: str, app: Any, state_of: StateOf = lambda _: {}
    ) -> None:
        """`state_of` gives a connection's `scope["state"]`, or None to hang up on it."""
        self._configured = configured
        self.is_handed_over = False
        self._runtime, self._name, self._state_of = runtime, name, state_of
        config = Config()
        config.errorlog = logging.getLogger("hypercorn")
        config.include_server_header = False
        config.keep_alive_max_requests = 1_000_000
        self._hypercorn = ASGIWrapper(app), config, WorkerContext(None)
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._limit = min(MAX_CONNECTIONS, int(descriptors * SHARE_OF_DESCRIPTORS))
        self._connections: dict[HttpConnection, trio.CancelScope] = {}
        self._accepting = trio.CancelScope()
        self._keep: Callable[[int], None] | None = None
        self._inherited = runtime.inherited.pop(name, Sockets(configured))
        if self._inherited.address != configured:
            self._inherited.close()
            self._inherited = Sockets(configured)

    def inherited(self) -> list[trio.SocketListener]:
        """What listened at this address before a restart, if anything did. To be called once."""
        return [trio.SocketListener(_socket(each)) for each in self._inherited.listening]

    async def serve(
        self,
        address: str,
        sockets: Sequence[trio.SocketListener],
        task_status: trio.TaskStatus[None],
    ) -> None:
        runtime, self._sockets = self._runtime, sockets
        async with trio.open_nursery() as self._conversations:
            runtime.addresses[self._name], runtime.listeners[self._name] = address, self
            log.info("listening", listener=self._name, address=address)
            try:
                for descriptor in self._inherited.connections:
                    self._take_up(trio.SocketStream(_socket(descriptor)))
                task_status.started()
                with self._accepting:
                    async with trio.open_nursery() as nursery:
                        for each in sockets:
                            nursery.start_soon(self._accept, each)
                await trio.sleep_forever()
            finally:
                del runtime.addresses[self._name], runtime.listeners[self._name]
                for each in sockets:
                    each.socket.close()
                with trio.CancelScope(shield=True):
                    await self._wind_down(os.close, FINISH_SECONDS)

    async def until_none_is_older_than(self, seconds: float) -> None:
        """Wait for a moment at which no request has been under way for long."""
        while any(  # noqa: ASYNC110
            not each.is_idle and each.since < trio.current_time() - seconds
            for each in self._connections
        ):
            await trio.sleep(0.05)

    async def hand_over(self, within: float) -> Sockets:
        """Stop accepting, answer the requests that have begun, and give the sockets, still open."""
        self.is_handed_over = True
        kept = Sockets(self._configured, [os.dup(each.socket.fileno()) for each in self._sockets])
        self._accepting.cancel()
        await self._wind_down(kept.connections.append, within)
        return kept

    async def _wind_down(self, keep: Callable[[int], None], within: float) -> None:
        self._keep = keep
        for connection in self._connections:
            connection.release(keep)
        with trio.move_on_after(within):
            await trio.lowlevel.checkpoint()  # An accept that has just succeeded gets its turn.
            while self._connections:  # noqa: ASYNC110
                await trio.sleep(0.005)
        for connection in list(self._connections):
            self._cut_off(connection)

    def _cut_off(self, connection: HttpConnection) -> None:
        """Closed first, or hypercorn would answer 500 to what may well have been recorded."""
        connection.stream.socket.close()
        self._connections.pop(connection).cancel()

    async def _accept(self, socket: trio.SocketListener) -> None:
        while True:
            try:
                self._take_up(await socket.accept())
            except OSError as error:
                if error.errno not in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS):
                    raise
                log.error("accept_failed", listener=self._name, error=error.strerror)
                await trio.sleep(1)

    def _take_up(self, stream: trio.SocketStream) -> None:
        if (state := self._state_of(stream)) is None:
            stream.socket.close()
            return
        if len(self._connections) >= self._limit:
            self._make_room()
        connection = HttpConnection(*self._hypercorn, LifespanState(state), stream)
        # Shielded, so that `_wind_down` can give it time.
        scope = self._connections[connection] = trio.CancelScope(shield=True)
        self._conversations.start_soon(self._converse, connection, scope)
        if self._keep:
            connection.release(self._keep)

    def _make_room(self) -> None:
        """Close the one that has been idle longest. When few are idle, those may be senders that
        have only just connected, so the request that has taken longest goes instead."""
        idle = [each for each in self._connections if each.is_idle]
        among = idle if len(idle) > self._limit // 4 else self._connections
        self._cut_off(min(among, key=lambda each: each.since))

    async def _converse(self, connection: HttpConnection, scope: trio.CancelScope) -> None:
        with scope, connection.stream.socket:
            try:
                await connection.run()
            except Exception as error:
                log.debug("connection_failed", listener=self._name, error=repr(error))
            finally:
                self._connections.pop(connection, None)


async def serve_tcp(
    runtime: Live, name: str, app: Any, host: str, port: int, task_status: trio.TaskStatus[None]
) -> None:
    listener = Listener(runtime, name, f"{host}:{port}", app)
    sockets = listener.inherited() or await open_port(name, host, port)
    bound = sockets[0].socket.getsockname()[1]
    address = f"http://{f'[{host}]' if ':' in host else host}:{bound}"
    await listener.serve(address, sockets, task_status)


async def open_port(name: str, host: str, port: int) -> list[trio.SocketListener]:
    try:
        return await trio.open_tcp_listeners(port, host=host)
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        raise ConfigError(
            f"The {name} listener can't open {host}:{port}: {error.strerror}",
            hint="stop what uses that port, or choose another" if taken else None,
        ) from error


def _socket(descriptor: int) -> trio.socket.SocketType:
    return trio.socket.socket(fileno=descriptor)
