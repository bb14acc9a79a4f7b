"""The JSON-RPC peer, against lines written by hand."""

import json
from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.notices import protocol, rpc
from archond.notices.errors import Undelivered
from archond.notices.protocol import Empty, Text
from archond.notices.wording import clipped


@asynccontextmanager
async def connected(handler=None):
    ours, theirs = trio.testing.memory_stream_pair()
    peer = rpc.Peer(ours)
    if handler:
        peer.handle(protocol.SEND, handler)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(peer.run)
        yield peer, theirs
        nursery.cancel_scope.cancel()


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode() + b"\n"


@settings(derandomize=True, max_examples=30, deadline=None)
@given(texts=st.lists(st.text(), max_size=4), size=st.integers(1, 50))
async def test_messages_survive_any_chunking_with_crlf_and_blank_lines(texts, size):
    seen = []

    async def note(text):
        seen.append(text.text)
        return Empty()

    lines = [
        line(id=1, method="chat/send", params={"conversationId": "c", "text": t}) for t in texts
    ]
    data = b"\n".join(lines).replace(b"\n", b"\r\n")
    async with connected(note) as (_, theirs):
        for start in range(0, len(data), size):
            await theirs.send_all(data[start : start + size])
        await trio.testing.wait_all_tasks_blocked()
    assert sorted(seen) == sorted(texts)


async def broken(_):
    raise KeyError("a secret")


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"method": "nothing"}, -32601),
        ({"method": "chat/send", "params": {"text": 5}}, -32602),
        ({"method": "chat/send", "params": {"conversationId": "c", "text": ""}}, -32603),
    ],
)
async def test_a_bad_request_gets_its_code_and_the_connection_goes_on(request_, code):
    async with connected(broken) as (peer, theirs):
        await theirs.send_all(line(id="a", **request_))
        reply = json.loads(await theirs.receive_some())
        assert (reply.keys(), reply["id"]) == ({"jsonrpc", "id", "error"}, "a")
        assert reply["error"]["code"] == code
        assert "secret" not in reply["error"]["message"]
        assert not peer.closed


@pytest.mark.parametrize(
    "garbage",
    [b"coo\n", b"\xff\n", b"[]\n", b"{}\n", b'{"x":' + b"[" * 99999 + b"\n", b"x" * (2**24 + 1)],
    ids=["words", "bytes", "array", "object", "deep", "endless"],
)
async def test_garbage_ends_the_connection_and_fails_the_open_call(garbage):
    async with connected() as (peer, theirs):
        await theirs.send_all(garbage)
        with pytest.raises(Undelivered, match="wrote a line"):
            await peer.call(protocol.START, Empty())


async def test_silence_ends_the_connection(autojump_clock):
    async with connected() as (peer, _):
        with pytest.raises(Undelivered, match="did not reply to chat/send within 30 s"):
            await peer.call(protocol.SEND, Text("c", "hello"))
        assert peer.closed


@settings(derandomize=True, max_examples=100)
@given(st.text(), st.integers(3, 40))
def test_clipped_text_fits_and_holds_no_controls(text, limit):
    short = clipped(text, limit)
    assert len(short.encode()) <= limit
    assert not {"\x1b", "\x00", "\u202e"} & set(short)
