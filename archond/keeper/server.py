"""The keeper as a process of its own. Its daemon hands it a listening socket, and starts it as

    python -m archond.keeper SOCKET_DESCRIPTOR RECORDS_FOLDER

It exits once it has neither a step nor a daemon.
"""

import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

import msgspec

import archond.keeper.stopping  # noqa: F401 (now, since an upgrade may remove the files later)
from archond.keeper.executions import Keeper
from archond.keeper.loop import EventLoop, report
from archond.keeper.protocol import GREETING, READ_BYTES, Answer, Grew, Request, Unframer, frame

_REQUESTS: msgspec.msgpack.Decoder[Request] = msgspec.msgpack.Decoder(Request)
_RETRY_SECONDS = 0.2


def main(arguments: list[str]) -> None:
    if os.fork():
        os._exit(0)  # So it is nobody's child, and no daemon has to reap it.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)  # Steps would inherit what `nohup` has us ignore.
    # `killall archon` means the daemon. At a shutdown the steps get SIGTERM too, and so we exit.
    signal.signal(signal.SIGTERM, lambda *_: None)
    descriptor, records = arguments
    with socket.socket(fileno=int(descriptor)) as listener:
        _Server(listener, Path(records)).serve()


class _Server:
    def __init__(self, listener: socket.socket, records: Path) -> None:
        self.loop = EventLoop(is_shared=True)
        self.keeper = Keeper(self.loop, records)
        self.daemons: set[_Daemon] = set()
        self._listener = listener
        listener.setblocking(False)

    def serve(self) -> None:
        self._listen()
        self._accept()  # The daemon has connected before it started us.
        while self.daemons or not self.keeper.is_idle or self.loop.has_jobs:
            self.loop.turn(self.loop.seconds_free())

    def _listen(self) -> None:
        self.loop.watch(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except BlockingIOError:
            return
        except OSError:  # Out of descriptors or memory, so the connection has to wait.
            self.loop.unwatch(self._listener.fileno())
            self.loop.call_at(time.monotonic() + _RETRY_SECONDS, self._listen)
            return
        # All that a dead daemon had sent is done before its successor asks what became of it.
        for earlier in list(self.daemons):
            while earlier.receive():
                pass
        with suppress(OSError):
            connection.send(GREETING)
        self.daemons.add(_Daemon(self, connection))


class _Daemon:
    """One connection. Answers wait in memory for a daemon that is too busy to read them."""

    def __init__(self, server: _Server, connection: socket.socket) -> None:
        self._server, self._connection = server, connection
        self._requests = Unframer(_REQUESTS)
        self._unsent = bytearray()
        self._grown: set[str] = set()
        """Whose `Grew` is among the unsent."""
        connection.setblocking(False)
        server.loop.watch(connection.fileno(), self._ready)

    def answer(self, answer: Answer) -> None:
        was_waiting = bool(self._unsent)
        if isinstance(answer, Grew):
            if answer.id in self._grown:
                return
            self._grown.add(answer.id)
        self._unsent += frame(answer)
        if not was_waiting and not self._send():
            self._watch()

    def receive(self) -> bool:
        """False once there is no more to read, for now or for good."""
        try:
            data = self._connection.recv(READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        try:
            for request in self._requests.feed(data):
                self._server.keeper.handle(self.answer, request)
        except Exception as error:  # Hang up: a daemon then connects again, and takes over.
            report(error)
            data = b""
        if not data:
            self._server.daemons.remove(self)
            self._server.loop.unwatch(self._connection.fileno())
            self._connection.close()
            self._server.keeper.lose(self.answer)
        return bool(data)

    def _ready(self) -> None:
        if self._unsent and self._send():
            self._watch()
        self.receive()

    def _send(self) -> bool:
        """Whether all is sent, or can never be."""
        try:
            del self._unsent[: self._connection.send(self._unsent)]
        except BlockingIOError:
            return False
        except OSError:
            self._unsent.clear()
        if not self._unsent:
            self._grown.clear()
        return not self._unsent

    def _watch(self) -> None:
        descriptor = self._connection.fileno()
        self._server.loop.unwatch(descriptor)
        self._server.loop.watch(descriptor, self._ready, for_writing=bool(self._unsent))
