import gzip
import time
import tracemalloc
import zlib

import httpx
import pytest

from archond.errors import Invalid, TooLarge
from archond.triggers.paging import BadLink, Pages, WebPage

FIRST = "https://shop.example/orders?token=hidden"


def pages_of(answer, asked=None):
    def handle(request):
        (asked if asked is not None else []).append(request)
        status, headers, body = answer(request)
        return httpx.Response(status, headers=headers, stream=httpx.ByteStream(body))

    client = httpx.AsyncClient(transport=httpx.MockTransport(handle))
    return Pages(client, "the shop", {"X-Key": "sesame"})


def page(status=200, **headers):
    return WebPage(
        status, {k.replace("_", "-"): v for k, v in headers.items()}, b"", httpx.URL(FIRST)
    )


@pytest.mark.parametrize(
    ("header", "link"),
    [
        ('<?page=9>; rel="last", <?ids=1,2&page=2>; rel="next"', "?ids=1,2&page=2"),
        ("</2>;rel=NEXT,</9>;rel=last", "/2"),
        ('</2>; title="Bücher"; rel="next last"', "/2"),
        ('</1>; rel="prev"', None),
        ("", None),
    ],
)
def test_the_next_link_is_found_as_servers_write_it(header, link):
    assert page(link=header).next_link == link


@pytest.mark.parametrize(
    "link",
    [
        "http://shop.example/2",
        "https://shop.example:8443/2",
        "//other.example/2?token=hidden",
        "https://shop.example@other.example/",
        "https://shop.example.other.example/",
        "file:///orders",
        "https://[",
    ],
)
async def test_neither_a_link_nor_a_redirect_leaves_the_origin(link):
    asked = []
    pages = pages_of(lambda _: (302, {"location": link}, b""), asked)
    with pytest.raises(BadLink, match=r"another origin|malformed") as refusal:
        pages.follow(page(), link)
    assert "hidden" not in str(refusal.value)
    if link != "https://[":  # httpx refuses that one itself.
        with pytest.raises(BadLink, match="another origin"):
            await pages.get(FIRST)
        assert [str(each.url) for each in asked] == [FIRST]


async def test_within_the_origin_both_are_followed_but_not_in_a_circle():
    def answer(request):
        to = {"/orders": "https://SHOP.example:443/v2/orders", "/again": "/again"}
        moved = to.get(request.url.path)
        return (301, {"location": moved}, b"") if moved else (200, {}, b"[]")

    asked = []
    pages = pages_of(answer, asked)
    first = await pages.get(FIRST)
    second = await pages.get(pages.follow(first, "?page=2"))
    assert str(second.url) == "https://shop.example/v2/orders?page=2"
    assert [each.headers["x-key"] for each in asked] == ["sesame"] * 3
    with pytest.raises(BadLink, match="loop"):
        pages.follow(second, "/v2/orders#top")
    with pytest.raises(BadLink, match="do not end"):
        await pages.get("https://shop.example/again")


async def unpack(encoding, body):
    pages = pages_of(lambda _: (200, {"content-encoding": encoding}, body))
    return (await pages.get(FIRST)).body


async def test_an_answer_is_unpacked_within_the_limit():
    assert await unpack("GZIP", gzip.compress(b"[]")) == b"[]"
    assert await unpack("deflate", zlib.compress(b"[]")) == b"[]"
    for encoding, body, cause in [
        ("gzip", gzip.compress(b"[]")[:-4], "not valid gzip"),
        ("gzip", b"[]", "not valid gzip"),
        ("br", b"[]", "packed with br"),
    ]:
        with pytest.raises(Invalid, match=cause):
            await unpack(encoding, body)
    bomb = gzip.compress(bytes(40 * 2**20), 1)
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match="unpacks to over 4 MiB"):
            await unpack("gzip", bomb)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def test_a_failure_has_the_wait_that_was_asked_for():
    def wait(**headers):
        return page(429, **headers).failure("The shop").retry_after

    reset = str(int(time.time()) + 3000)
    assert wait(retry_after="120") == 120
    assert wait(retry_after="9" * 30) == 24 * 3600
    assert wait(retry_after="soon") == wait(x_ratelimit_remaining="1", x_ratelimit_reset=reset) == 0
    assert 2800 < wait(x_ratelimit_remaining="0", x_ratelimit_reset=reset) <= 3000
