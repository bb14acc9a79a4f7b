"""Each patch beside stock hypercorn. When a "stock" case fails, its patch can be deleted."""

from functools import partial

import pytest
import trio
import trio.testing
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio import serve
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from quart_trio import QuartTrio

from actors.listeners.hypercorn_patches import SEND_SECONDS, HttpConnection, for_quart

GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
both = pytest.mark.parametrize("kind", [TCPServer, HttpConnection], ids=["stock", "ours"])


async def answer(scope, receive, send, body=b"ok"):
    if scope["type"] == "http":
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def connect(nursery, kind, app=answer, ends=None):
    """A client's stream, the server's connection, and an event for the end of its task."""
    client, server = (end and trio.SocketStream(end) for end in ends or trio.socket.socketpair())
    connection, ended = (
        kind(ASGIWrapper(app), Config(), WorkerContext(None), {}, server),
        trio.Event(),
    )

    async def run():
        await connection.run()
        ended.set()

    nursery.start_soon(run)
    return client, connection, ended


async def settle():
    await trio.testing.wait_all_tasks_blocked()


async def ask(client, request=GET):
    await client.send_all(request)
    await settle()
    return await client.receive_some()


async def test_stock_serve_ends_on_one_malformed_request():
    """That ours does not is in tests/acceptance/test_daemon.py."""
    config = Config.from_mapping(bind="127.0.0.1:0", errorlog=None)
    with pytest.raises(ExceptionGroup), trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            (address,) = await nursery.start(partial(serve, answer, config, mode="asgi"))
            async with await trio.open_tcp_stream(
                "127.0.0.1", int(address.split(":")[-1])
            ) as client:
                upgrade = b"Connection: Upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: \xff\r\n\r\n"
                await client.send_all(GET.removesuffix(b"\r\n") + upgrade)
                await trio.sleep_forever()


@both
async def test_a_send_to_a_client_that_does_not_read_ends(nursery, mock_clock, kind):
    client, _, ended = connect(nursery, kind, partial(answer, body=bytes(2**23)))
    async with client:
        await client.send_all(GET)
        await settle()
        mock_clock.jump(SEND_SECONDS + 1)
        await settle()
        assert ended.is_set() == (kind is HttpConnection)


async def test_a_request_costs_fewer_tasks_and_task_switches(nursery):
    class Counter(trio.abc.Instrument):
        tasks = steps = 0

        def task_spawned(self, task):
            self.tasks += 1

        def before_task_step(self, task):
            self.steps += 1

    async def cost(kind):
        client, _, _ = connect(nursery, kind)
        await ask(client)
        trio.lowlevel.add_instrument(counter := Counter())
        for _ in range(10):
            assert (await ask(client)).endswith(b"ok")
        trio.lowlevel.remove_instrument(counter)
        return counter

    stock, ours = await cost(TCPServer), await cost(HttpConnection)
    assert (stock.tasks, ours.tasks) == (20, 10)
    assert ours.steps < stock.steps * 0.75


@both
async def test_a_connection_ends_when_its_client_leaves(nursery, mock_clock, kind):
    client, _, ended = connect(nursery, kind)
    await ask(client)
    await client.aclose()
    await settle()
    assert ended.is_set() == (kind is HttpConnection)


async def test_stock_can_only_close_an_idle_connection(nursery):
    client, connection, _ = connect(nursery, TCPServer)
    await ask(client)
    await connection.context.terminated.set()
    await settle()
    with pytest.raises(trio.BrokenResourceError):
        await client.send_all(GET)


@pytest.mark.parametrize("sent", [0, 5, len(GET), len(GET) + 5])
@pytest.mark.parametrize("was_read", [False, True])
async def test_a_released_connection_loses_no_request(nursery, sent, was_read):
    client, connection, ended = connect(nursery, HttpConnection)
    await ask(client)
    requests, kept = GET * 2, []
    await client.send_all(requests[:sent])
    if was_read:
        await settle()
    connection.release(kept.append)
    await client.send_all(requests[sent:])
    await ended.wait()

    (descriptor,) = kept
    connect(nursery, HttpConnection, ends=(None, trio.socket.socket(fileno=descriptor)))
    await settle()
    assert (await client.receive_some()).count(b"HTTP/1.1 200") == 2


@pytest.mark.parametrize("patch", [lambda app: app, for_quart], ids=["stock", "ours"])
async def test_a_connection_to_quart_is_closed_after_its_last_response(nursery, mock_clock, patch):
    app = QuartTrio(__name__)

    @app.get("/")
    async def page():
        return "ok"

    closed = []
    for _ in range(30):  # It is a race, which trio's shuffling of tasks decides.
        client, _, ended = connect(nursery, HttpConnection, patch(app))
        assert (await ask(client, b"GET / HTTP/1.0\r\nHost: a\r\n\r\n")).endswith(b"ok")
        closed.append(ended.is_set())
    assert all(closed) == (patch is for_quart)
