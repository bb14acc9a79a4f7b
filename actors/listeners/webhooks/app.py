"""The webhook app. It is plain ASGI, since Quart buffers bodies without back-pressure.

Nobody is authenticated until their whole body is here, so room goes to those who use least of
it: when bytes run out the largest upload is refused, and when places run out the oldest is.
"""

from collections.abc import Awaitable, Callable
from io import BytesIO
from typing import Any, TypeVar

import msgspec
import trio

from archond.blocking.waiting import in_thread
from archond.errors import ArchonError, Overloaded, TooLarge
from archond.log import log
from archond.sources.bodies import MAX_BODY_BYTES, is_packed, is_slow_to_read
from archond.sources.interface import Delivery, Response
from archond.system import platform

T = TypeVar("T")
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

MAX_BUFFERED_BYTES = 3 * MAX_BODY_BYTES
RESERVED_BYTES = 16 * 2**20
"""The part of that which only small bodies get. Whole bodies that wait can't be made to yield."""
UNPACKED_AT_ONCE = 2
"""A packed body counts as the few bytes that arrived, but may become as large as any."""
BODY_SECONDS = 60
_SMALL_BYTES = 256 * 1024
_LINGER_SECONDS = 2
_RETRY_AFTER = {429: b"1", 503: b"5"}


Endpoint = Callable[[Delivery], Awaitable[Response]]


def refusal(status: int, error: str) -> Response:
    return Response(status, msgspec.json.encode({"error": error}))


async def examine(receive: Callable[[Delivery], T], delivery: Delivery) -> T:
    """Verify and parse a delivery, in a thread if it is large enough to hold up others."""
    if len(delivery.body) <= _SMALL_BYTES and not is_slow_to_read(delivery.headers):
        return receive(delivery)

    # An error that is raised across threads ends up in a cycle with its traceback. That would keep
    # each refused body in memory, unpacked, until the collector next happens to run.
    def without_traceback() -> T | ArchonError:
        try:
            return receive(delivery)
        except ArchonError as error:
            error.__cause__ = error.__context__ = None
            return error.with_traceback(None)

    outcome = await in_thread(without_traceback)
    try:
        if isinstance(outcome, ArchonError):
            raise outcome
        return outcome
    finally:
        del outcome


class _Upload:
    def __init__(self) -> None:
        self.scope = trio.move_on_after(BODY_SECONDS)
        self.size = 0
        self.evicted = False


class WebhookApp:
    def __init__(
        self, route: Callable[[str, str], Endpoint | Response], max_concurrent: int
    ) -> None:
        """`route` takes a method and a path. A response from it refuses the body unread."""
        self._route = route
        self._max_concurrent = max_concurrent
        self._deliveries = 0
        self._buffered = 0
        self._uploading: dict[_Upload, None] = {}
        self._unpacking = trio.CapacityLimiter(UNPACKED_AT_ONCE)

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        upload = _Upload()
        self._deliveries += 1
        try:
            headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
            endpoint = self._route(scope["method"], scope["path"])
            if isinstance(endpoint, Response):
                raise _Refused(endpoint)
            body = await self._read(upload, int(headers.get("content-length", 0)), receive)
            query = scope["query_string"].decode("latin-1")
            delivery = Delivery(headers, body, scope["method"], query)
            if is_packed(headers):
                platform.expect_large_blocks()
                async with self._unpacking:
                    reply = await _answer(endpoint, delivery)
            else:
                reply = await _answer(endpoint, delivery)
        except _Refused as refused:
            early: Response | None = refused.reply
        else:
            early = None
        finally:
            self._deliveries -= 1
            self._buffered -= upload.size
        await (_refuse_unread(early, receive, send) if early else _send(reply, send))

    async def _read(self, upload: _Upload, announced: int, receive: Receive) -> bytes:
        body = BytesIO()  # Unlike a join of chunks, this never holds the body twice.
        self._uploading[upload] = None
        try:
            if self._deliveries > self._max_concurrent:
                self._evict(next(iter(self._uploading)))
            with upload.scope:
                while max(announced, upload.size) <= MAX_BODY_BYTES:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise _Refused(refusal(400, "The body was cut short"))
                    if upload.evicted:
                        break
                    body.write(message["body"])
                    self._buffer(upload, len(message["body"]))
                    if not message["more_body"] and not upload.evicted:
                        return body.getvalue()
                else:
                    raise _Refused(refusal(TooLarge.status, "Payload too large"))
            if upload.evicted:
                raise _Refused(refusal(Overloaded.status, "Too many deliveries at once"))
            raise _Refused(refusal(408, f"The body took over {BODY_SECONDS} seconds"))
        finally:
            self._uploading.pop(upload, None)
            body.close()

    def _buffer(self, upload: _Upload, size: int) -> None:
        upload.size += size
        self._buffered += size
        if upload.size > _SMALL_BYTES:
            platform.expect_large_blocks()
        if self._buffered > MAX_BUFFERED_BYTES - RESERVED_BYTES:
            largest = max(self._uploading, key=lambda each: each.size)
            if largest.size > _SMALL_BYTES or self._buffered > MAX_BUFFERED_BYTES:
                self._evict(largest)

    def _evict(self, upload: _Upload) -> None:
        del self._uploading[upload]
        self._buffered -= upload.size
        upload.size, upload.evicted = 0, True
        upload.scope.cancel()


class _Refused(Exception):
    def __init__(self, reply: Response) -> None:
        self.reply = reply


async def _answer(endpoint: Endpoint, delivery: Delivery) -> Response:
    """The sender learns what it did wrong. What went wrong on our side is for the log alone."""
    try:
        return await endpoint(delivery)
    except ArchonError as error:
        if error.status < 500:
            return refusal(
                error.status, "Unauthenticated" if error.status == 401 else error.message
            )
        log.error("delivery_failed", error=str(error))
        return refusal(
            error.status, "Try again later" if error.status == 503 else "Internal server error"
        )
    except Exception:
        log.exception("delivery_crashed")
        return refusal(500, "Internal server error")


async def _send(reply: Response, send: Send, *, more: bool = False) -> None:
    headers = [(b"content-type", reply.content_type), (b"content-length", b"%d" % len(reply.body))]
    headers += reply.headers
    if reply.status in _RETRY_AFTER:
        headers.append((b"retry-after", _RETRY_AFTER[reply.status]))
    if more:
        headers.append((b"connection", b"close"))
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body, "more_body": more})


async def _refuse_unread(reply: Response, receive: Receive, send: Send) -> None:
    """Answer, then discard input for a moment: closing at once would reset the answer away."""
    await _send(reply, send, more=True)
    with trio.move_on_after(_LINGER_SECONDS):
        while (await receive()).get("more_body"):
            pass

    async def discard() -> None:
        while True:
            await receive()  # hypercorn can't close while its queue to us is full.

    async with trio.open_nursery() as nursery:
        nursery.start_soon(discard)
        await send({"type": "http.response.body"})
        nursery.cancel_scope.cancel()
