"""One end of a two-way JSON-RPC 2.0 connection, with a message on each line."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from itertools import count
from typing import Any, Literal

import msgspec
import trio
from msgspec import Raw, Struct

from archond.errors import ArchonError
from archond.log import log
from archond.model.base import View
from archond.notices.errors import Undelivered
from archond.notices.protocol import Method, P, R

MAX_LINE_BYTES = 16 * 2**20
MAX_OPEN_REQUESTS = 32
REPLY_SECONDS = 30.0

_UNKNOWN_METHOD, _BAD_PARAMS, _INTERNAL, _FAILED = -32601, -32602, -32603, -32000
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Advice(View, frozen=True):
    retryable: bool = True
    retry_after: float = 0
    reached_some: bool = False


class _Error(Struct, frozen=True, omit_defaults=True):
    code: int
    message: str
    data: Any = None


class _Envelope(Struct, frozen=True, omit_defaults=True):
    jsonrpc: Literal["2.0"]
    id: int | str | None = None
    method: str | None = None
    params: Raw = Raw()
    result: Raw = Raw()
    error: _Error | None = None


class Peer:
    """Calls the other end and serves its calls, for as long as `run` does."""

    def __init__(self, stream: trio.abc.Stream, reply_seconds: float = REPLY_SECONDS) -> None:
        self._stream = stream
        self._reply_seconds = reply_seconds
        self._handlers: dict[str, tuple[type[Any], Callable[[Any], Awaitable[Any]]]] = {}
        self._ids = count(1)
        self._calls: dict[int | str | None, trio.MemorySendChannel[_Envelope]] = {}
        # One task writes, so that a cancelled caller can't leave half a line behind.
        self._outgoing, self._to_write = trio.open_memory_channel[_Envelope](0)
        self._running = trio.CancelScope()
        self.fault: str | None = None
        """What the other end did wrong, unless it simply closed the connection."""

    @property
    def closed(self) -> bool:
        return self._running.cancel_called

    def handle(self, method: Method[P, R], handler: Callable[[P], Awaitable[R]]) -> None:
        self._handlers[method.name] = method.params, handler

    async def run(self) -> None:
        """Return once the other end has closed, hung, or written something that is no message."""
        try:
            with self._running:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    await self._read(nursery)
                    self._running.cancel()
        finally:
            self._to_write.close()
            for waiting in self._calls.values():
                waiting.close()

    async def call(self, method: Method[P, R], params: P) -> R:
        reply = await self._exchange(method.name, params)
        if reply.error is not None:
            raise _failure(reply.error)
        try:
            return msgspec.json.decode(reply.result, type=method.result)
        except _UNREADABLE as error:
            raise Undelivered(f"The reply to {method.name} is invalid: {error}") from error

    async def _exchange(self, method: str, params: object) -> _Envelope:
        call_id = next(self._ids)
        self._calls[call_id], replies = trio.open_memory_channel[_Envelope](1)
        try:
            with trio.fail_after(self._reply_seconds):
                await self._outgoing.send(_Envelope("2.0", call_id, method, _raw(params)))
                return await replies.receive()
        except trio.TooSlowError:
            self._give_up(f"did not reply to {method} within {self._reply_seconds:g} s")
        except (trio.BrokenResourceError, trio.EndOfChannel):
            pass
        finally:
            self._calls.pop(call_id, None)
        raise Undelivered(f"The other end {self.fault or 'has stopped'}")

    def _give_up(self, fault: str) -> None:
        self.fault = self.fault or fault
        self._running.cancel()

    async def _write(self) -> None:
        with suppress(trio.BrokenResourceError):
            async for message in self._to_write:
                await self._stream.send_all(msgspec.json.encode(message) + b"\n")
        self._running.cancel()

    async def _read(self, nursery: trio.Nursery) -> None:
        # At the limit we stop reading, and the pipe holds the other end back.
        room = trio.Semaphore(MAX_OPEN_REQUESTS)
        async with aclosing(self._lines()) as lines:
            async for line in lines:
                try:
                    message = msgspec.json.decode(line, type=_Envelope)
                except _UNREADABLE:
                    # The line is not quoted: it could hold a token.
                    return self._give_up("wrote a line that is not JSON-RPC")
                if message.method is None:
                    if waiting := self._calls.pop(message.id, None):
                        waiting.send_nowait(message)
                elif message.id is not None:
                    await room.acquire()
                    nursery.start_soon(self._serve, message, room)
        return None

    async def _lines(self) -> AsyncGenerator[bytes, None]:
        line = bytearray()
        async for chunk in self._stream:
            *ends, start = chunk.split(b"\n")
            for end in ends:
                line += end
                if line.strip():
                    yield bytes(line)
                line.clear()
            line += start
            if len(line) > MAX_LINE_BYTES:
                self._give_up(f"wrote a line of over {MAX_LINE_BYTES // 2**20} MiB")
                return

    async def _serve(self, request: _Envelope, room: trio.Semaphore) -> None:
        outcome = await self._outcome(request)
        if isinstance(outcome, _Error):
            await self._outgoing.send(_Envelope("2.0", request.id, error=outcome))
        else:
            await self._outgoing.send(_Envelope("2.0", request.id, result=outcome))
        room.release()

    async def _outcome(self, request: _Envelope) -> Raw | _Error:
        if request.method not in self._handlers:
            return _Error(_UNKNOWN_METHOD, "No such method")
        kind, handler = self._handlers[request.method]
        try:
            params = msgspec.json.decode(request.params or b"{}", type=kind)
        except _UNREADABLE as error:
            return _Error(_BAD_PARAMS, str(error))
        try:
            return _raw(await handler(params))
        except Undelivered as error:
            advice = _Advice(error.retryable, error.retry_after, error.reached_some)
            return _Error(_FAILED, str(error), advice)
        except ArchonError as error:
            return _Error(_INTERNAL, str(error))
        except Exception:
            log.exception("chat_request_failed", method=request.method)
            return _Error(_INTERNAL, "Internal error")


def _raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


def _failure(error: _Error) -> Undelivered:
    advice = _Advice()
    with suppress(msgspec.ValidationError):
        advice = msgspec.convert(error.data, _Advice)
    return Undelivered(error.message, **msgspec.structs.asdict(advice))
