"""The webhook app's limits, on a clock that jumps."""

import gc
import weakref

import pytest
import trio
import trio.testing

from actors.listeners.webhooks import app as deliveries
from actors.listeners.webhooks.app import WebhookApp, examine
from archond.errors import TooLarge
from archond.sources.bodies import MAX_BODY_BYTES
from archond.sources.interface import Delivery, Response

MIB = bytes(2**20)


class Client:
    def __init__(self, app, nursery):
        self.status = None
        self._chunks, received = trio.open_memory_channel(100)
        scope = {"type": "http", "method": "POST", "path": "/", "query_string": b"", "headers": []}
        nursery.start_soon(app, scope, received.receive, self._hear)

    async def _hear(self, message):
        self.status = message.get("status", self.status)

    async def send(self, *chunks, more=False):
        for chunk in chunks:
            self._chunks.send_nowait({"type": "http.request", "body": chunk, "more_body": True})
        self._chunks.send_nowait({"type": "http.request", "body": b"", "more_body": more})
        await trio.testing.wait_all_tasks_blocked()
        return self


@pytest.fixture
def app():
    async def endpoint(delivery):
        if len(delivery.body) >= len(MIB):
            await trio.sleep(30)
        return Response(200)

    return WebhookApp(lambda *_: endpoint, max_concurrent=8)


async def test_whole_bodies_that_wait_leave_room_for_a_small_one(app, nursery):
    large = [await Client(app, nursery).send(*[MIB] * size) for size in (32, 32, 32, 16, 16)]
    assert [client.status for client in large] == [None, None, 429, None, 429]
    assert (await Client(app, nursery).send(b"{}")).status == 200


async def test_the_largest_upload_yields_its_bytes(app, nursery):
    uploads = [await Client(app, nursery).send(*[MIB] * n, more=True) for n in (30, 31, 25)]
    assert [client.status for client in uploads] == [None, 429, None]


async def test_the_oldest_upload_yields_its_place(app, nursery):
    slow = [await Client(app, nursery).send(b"{", more=True) for _ in range(8)]
    assert (await Client(app, nursery).send(b"{}")).status == 200
    assert [client.status for client in slow] == [429, *[None] * 7]


async def test_a_body_has_a_size_and_a_deadline(app, nursery, autojump_clock):
    autojump_clock.autojump_threshold = 0.01
    assert (await Client(app, nursery).send(bytes(MAX_BODY_BYTES), b"x")).status == 413
    slow = await Client(app, nursery).send(b"{", more=True)
    await trio.sleep(deliveries.BODY_SECONDS + 1)
    assert slow.status == 408


async def test_a_refused_body_is_freed_without_the_collector():
    unpacked = weakref.WeakSet()

    def refuse(delivery):
        unpacked.add(content := memoryview(bytes(10)))
        raise TooLarge(f"{len(content)} bytes")

    gc.disable()
    try:
        with pytest.raises(TooLarge, match="10 bytes"):
            await examine(refuse, Delivery({"content-encoding": "gzip"}, b""))
        assert not unpacked
    finally:
        gc.enable()
