"""A client's way to a keeper: over the daemon's socket, or inside this process."""

import math
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Protocol

import msgspec
import trio

from archond.keeper.protocol import READ_BYTES, Answer, Grew, Request, Unframer, frame


class KeeperLost(Exception):
    """The execution can't go on as it is, and its run must be recovered."""

    def __init__(self, proof: str | None = None) -> None:
        super().__init__(proof or "the keeper has gone")
        self.proof = proof
        """Set if it is known that nobody can take the execution over."""


class Expected:
    """The answer to one request."""

    def __init__(self) -> None:
        self.answer: Answer | None = None
        self.news = trio.Event()
        """Set by the answer, by a `Grew`, and by the link's end."""


class Link(ABC):
    outlives_us: bool
    """Whether the keeper is another process."""

    def __init__(self) -> None:
        self.is_broken = False
        self.was_let_go = False
        """Whether we hung up in order to leave the steps to our successor."""
        self._expected: dict[str, Expected] = {}

    @property
    def is_awaited(self) -> bool:
        return bool(self._expected)

    @abstractmethod
    def send(self, request: Request, *, now: bool = True) -> None:
        """Without `now` it may wait for the next request, or the next `flush`."""

    @abstractmethod
    async def flush(self) -> None:
        """Return once all that was sent will reach the keeper, even if this process is killed."""

    @contextmanager
    def expect(self, answer_id: str) -> Iterator[Expected]:
        expected = self._expected[answer_id] = Expected()
        try:
            yield expected
        finally:
            del self._expected[answer_id]

    async def check(self) -> None:
        """Once we have let go nothing may happen any more, as if this process had been killed."""
        if self.was_let_go:
            await trio.sleep_forever()
        if self.is_broken:
            raise KeeperLost

    def _hear(self, answer: Answer) -> None:
        if expected := self._expected.get(answer.id):
            expected.answer = None if isinstance(answer, Grew) else answer
            expected.news.set()

    def _break(self) -> None:
        self.is_broken = True
        for expected in self._expected.values():
            expected.news.set()


class Keepers(Protocol):
    """Where a process gets its link from."""

    @property
    def trouble(self) -> str | None:
        """Set while the keeper is known to hang, or can't be started."""

    async def link(self) -> Link: ...

    async def run(self, task_status: trio.TaskStatus[None] = ...) -> None:
        """Carry the links' messages, until cancelled."""

    def let_go(self) -> None:
        """Leave the running steps to the next daemon, if they can outlive this process."""


class SocketLink(Link):
    outlives_us = True

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connection = connection
        self._unsent = bytearray()
        self._is_full = trio.Event()
        self._drained = trio.Event()
        connection.setblocking(False)

    def send(self, request: Request, *, now: bool = True) -> None:
        if not self.is_broken:
            self._unsent += frame(request)
            if now:
                self._write()

    async def flush(self) -> None:
        while not self.is_broken and not self._write():
            await self._drained.wait()
        await self.check()

    def let_go(self) -> None:
        self.was_let_go = True
        self._break()

    async def carry(self) -> None:
        """Returns when the keeper hangs up."""
        answers = Unframer[Answer](msgspec.msgpack.Decoder(Answer))
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write_backlog)
                while data := await self._read():
                    for answer in answers.feed(data):
                        self._hear(answer)
                nursery.cancel_scope.cancel()
        finally:
            self._break()
            self._drained.set()
            self._connection.close()

    async def _read(self) -> bytes:
        await trio.lowlevel.wait_readable(self._connection)
        try:
            return self._connection.recv(READ_BYTES)
        except ConnectionError:
            return b""

    async def _write_backlog(self) -> None:
        while True:
            await self._is_full.wait()
            await trio.lowlevel.wait_writable(self._connection)
            self._is_full = trio.Event()
            self._write()
            self._drained.set()
            self._drained = trio.Event()

    def _write(self) -> bool:
        """Whether all is sent."""
        try:
            if self._unsent:
                del self._unsent[: self._connection.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._break()
            return True
        if self._unsent:
            self._is_full.set()
        return not self._unsent


class OwnKeeper(Link):
    """A keeper inside this process, whose steps end with it."""

    outlives_us = False
    trouble: str | None = None

    def __init__(self, records: Path | None = None) -> None:
        from archond.keeper.executions import Keeper
        from archond.keeper.loop import EventLoop

        super().__init__()
        self._loop = EventLoop(is_shared=False)
        self._keeper = Keeper(self._loop, records)
        self._waiting = trio.CancelScope()

    async def link(self) -> Link:
        return self

    def let_go(self) -> None:
        pass

    def send(self, request: Request, *, now: bool = True) -> None:
        self._keeper.handle(self._hear, request)
        if self._loop.seconds_free() < math.inf:
            self._waiting.cancel()

    async def flush(self) -> None:
        pass

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        task_status.started()
        with closing(self._loop):
            while True:
                with trio.move_on_after(self._loop.seconds_free()) as self._waiting:
                    await trio.lowlevel.wait_readable(self._loop.fileno())
                self._loop.turn()


@asynccontextmanager
async def own_keeper(records: Path | None = None) -> AsyncIterator[OwnKeeper]:
    """It works until the block has ended, also after a cancellation: that is when steps stop."""
    keeper, working = OwnKeeper(records), trio.CancelScope(shield=True)

    async def work() -> None:
        with working:
            await keeper.run()

    trio.lowlevel.spawn_system_task(work)
    try:
        yield keeper
    finally:
        working.cancel()
