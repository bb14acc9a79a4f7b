"""A poll's loop on a virtual clock, against a real server."""

import json
import time
from email.utils import formatdate
from urllib.parse import parse_qsl, urlsplit

import pytest

from archond.journal import triggers
from archond.operations.triggers.failures import WhichFailures, dismiss_failures
from archond.triggers.poll.memory import PollMemory
from tests.support.lists import PagedList, serving

MINUTE = 60.01
SOURCE = "trigger:lab/t"


@pytest.fixture
def server():
    with serving(PagedList(range(5, 0, -1))) as server:
        yield server


async def define(bench, server, **keys):
    usual = {"items": "/items", "id": "/id", "inputs": {"n": "/id"}}
    await bench.set(url=f"{server.url}/list", every="1m", **usual | keys)


async def look(bench, server, seconds=MINUTE):
    """The statuses with which the server answered meanwhile."""
    server.asked.clear()
    await bench.wait(seconds)
    return [status for *_, status in server.asked]


@pytest.mark.parametrize("keys", [{}, {"next": "/more"}], ids=["header", "pointer"])
async def test_it_pages_to_a_known_item_and_asks_once_if_nothing_is_new(bench, server, keys):
    await define(bench, server, headers={"X-Api-Version": "7"}, **keys)
    async with bench.running():
        assert await look(bench, server) == [304]
        server.answer.ids = list(range(12, 0, -1))
        assert await look(bench, server) == [200] * 3
        assert {headers["X-Api-Version"] for _, headers, _ in server.asked} == {"7"}
        assert await look(bench, server) == [304]
    async with bench.running():
        assert await look(bench, server) == [200]
    assert await bench.inputs() == list(range(6, 13))
    status = await bench.status()
    assert (status.status, status.duplicates) == ("active", 0)
    assert "headers" not in status.settings


async def test_a_failed_page_loses_nothing_and_a_wait_is_kept_across_a_restart(bench, server):
    await define(bench, server)
    async with bench.running():
        server.answer.ids = list(range(12, 0, -1))
        server.answer.troubles = {2: (500, {}, b"")}
        assert await look(bench, server) == [200, 500]
        server.answer.troubles = {1: (429, {"Retry-After": "3600"}, b"")}
        assert await look(bench, server, 2 * MINUTE) == [429]
        assert "429, and asked for a wait of" in (await bench.status()).last_error
    server.answer.troubles = {3: (503, {"Retry-After": "1200"}, b"")}
    server.asked.clear()
    async with bench.running():
        assert server.asked == await look(bench, server, 59 * MINUTE) == []
        assert await look(bench, server) == [200, 200, 503]
        assert (await bench.inputs(), (await bench.status()).status) == ([], "failing")
        assert await look(bench, server, 19 * MINUTE) == []
        assert await look(bench, server) == [200]
    assert await bench.inputs() == list(range(6, 13))
    assert (await bench.status()).status == "active"


@pytest.mark.parametrize("cause", ["another origin", "loop"])
async def test_a_bad_link_is_not_followed_and_leaves_a_gap_until_dismissed(bench, server, cause):
    (key := bench.folder / "key").write_text("sesame")
    await define(bench, server, credential={"type": "file", "path": str(key)})
    with serving(server.answer) as other:
        link = {"Link": f'<{server.url if cause == "loop" else other.url}/list>; rel="next"'}
        async with bench.running():
            server.answer.ids = list(range(12, 0, -1))
            body = json.dumps({"items": [{"id": n} for n in (12, 11, 10)]}).encode()
            server.answer.troubles = {1: (200, link, body)}
            assert await look(bench, server) == [200]
            assert cause in (await bench.status()).last_error
            assert await look(bench, server, 2 * MINUTE) == [200]
        assert other.asked == []
    assert await bench.inputs() == [10, 11, 12]
    (concern,) = (await bench.status()).concerns
    assert (concern.status, concern.alert) == ("missed", "gap")
    assert "may have been missed" in concern.detail
    assert cause in concern.detail
    await dismiss_failures(bench.context, WhichFailures("t"))
    assert (await bench.status()).status == "active"


async def test_a_bad_link_at_first_is_told_with_the_way_out(bench, server):
    server.answer = lambda *_: (200, {"Link": "</list>; rel=next"}, b'{"items": [{"id": 1}]}')
    await define(bench, server)
    async with bench.running():
        assert "set next = false" in (await bench.status()).last_error
    await define(bench, server, next=False)
    async with bench.running():
        await bench.wait(2 * MINUTE)
    assert (await bench.status()).status == "active"


def paged_by(key, around, ids):
    """Four to a page, with no `Link`. `around(start)` is for a page that has one after it."""

    def answer(path, _):
        query = dict(parse_qsl(urlsplit(path).query))
        given = int(query.get(key, "0").removeprefix("a+/="))
        start = max(0, 4 * (given - 1)) if key == "page" else given
        page = {"items": [{"id": n} for n in ids[start : start + 4]]}
        more = around(start + 4) if ids[start + 4 :] else {}
        return 200, {}, json.dumps(page | more).encode()

    return answer


@pytest.mark.parametrize(
    ("key", "around", "keys"),
    [
        ("from", lambda n: {"_links": {"next": {"href": f"/list?from={n}"}}}, {}),
        ("after", lambda n: {"to": f"a+/={n}"}, {"next": "/to", "next_parameter": "after"}),
        ("offset", lambda n: {"to": n}, {"next": "/to", "next_parameter": "offset"}),
        ("page", lambda _: {}, {"next_parameter": "page"}),
    ],
    ids=["address", "cursor", "offset", "number"],
)
async def test_pages_are_followed_by_address_cursor_or_number(bench, server, key, around, keys):
    server.answer = paged_by(key, around, ids := [5, 4, 3, 2, 1])
    await define(bench, server, **keys)
    async with bench.running():
        ids[:0] = range(15, 5, -1)
        assert [await look(bench, server) for _ in range(2)] == [[200] * 3, [200]]
    assert (await bench.inputs(), (await bench.status()).status) == ([*range(6, 16)], "active")


@pytest.mark.parametrize("more", [{"next_cursor": "x"}, {"has_more": True}, {"totalRecords": 9}])
async def test_pages_that_cannot_be_reached_are_never_passed_over_in_silence(bench, server, more):
    server.answer = paged_by("page", lambda _: more, ids := [1, 2, 3, 4, 5])
    await define(bench, server)
    async with bench.running():
        assert f"/{next(iter(more))} shows" in (await bench.status()).last_error
        ids.reverse()
        await bench.wait(2 * MINUTE)
        assert (await bench.status()).status == "active"
        ids[:0] = range(15, 5, -1)
        await bench.wait(MINUTE)
        assert (await bench.status()).status == "missed"


async def test_a_cursor_is_not_taken_for_an_address(bench, server):
    server.answer = paged_by("after", lambda _: {"to": "abc"}, [5, 4, 3, 2, 1])
    await define(bench, server, next="/to")
    async with bench.running():
        assert "`next_parameter`" in (await bench.status()).last_error
    assert len(server.asked) == 1


async def test_a_daily_sweep_finds_what_an_unchanged_first_page_hides(bench, server):
    usual = {"items": "/items", "id": "/id", "inputs": {"n": "/id"}}
    await bench.set(url=f"{server.url}/list", every="13h", **usual)
    async with bench.running():
        server.answer.ids = [5, 4, 3, 2, 1, 0]
        assert await look(bench, server, 13 * 60 * MINUTE) == [304]
        assert await look(bench, server, 13 * 60 * MINUTE) == [200, 200]
    assert await bench.inputs() == [0]


@pytest.mark.parametrize(
    ("status", "headers"),
    [(422, {}), (429, {"Retry-After": "600"}), (200, {"X-RateLimit-Remaining": "48"})],
)
async def test_a_sweep_ends_quietly_where_the_server_objects(bench, server, status, headers):
    server.answer.ids = list(range(60, 0, -1))
    link = {"Link": f'<{server.url}/list?page=13>; rel="next"'}
    server.answer.troubles = {12: (status, headers | link, b'{"items": [{"id": 27}]}')}
    await define(bench, server)
    async with bench.running():
        await bench.wait(1)
        assert (len(server.asked), (await bench.status()).status) == (12, "active")
        assert await look(bench, server) == ([] if status == 429 else [304])


async def test_a_feed_with_the_oldest_first_fires_in_order(bench, server):
    days = ["01", "02", "03"]

    def answer(path, _):
        start = int(urlsplit(path).query or 0)
        items = (f"<guid>e{n}</guid><pubDate>2027-01-{n}</pubDate>" for n in days[start:][:2])
        feed = "".join(f"<item>{each}</item>" for each in items)
        link = {"Link": f"<?{start + 2}>; rel=next"} if days[start + 2 :] else {}
        return 200, link, f'<rss version="2.0"><channel>{feed}</channel></rss>'.encode()

    server.answer = answer
    await bench.set(url=server.url, every="1m", format="feed", inputs={"n": "/id"})
    async with bench.running():
        days += ["04", "05"]
        await bench.wait(MINUTE)
    assert (await bench.inputs(), (await bench.status()).status) == (["e04", "e05"], "active")


async def test_a_podcasts_feed_may_be_larger_than_other_results(bench, server):
    feed = f'<rss version="2.0"><channel><!--{" " * 5 * 2**20}--></channel></rss>'.encode()
    server.answer = lambda *_: (200, {}, feed)
    await bench.set(url=server.url, every="1m", format="feed")
    async with bench.running():
        assert (await bench.status()).last_look_at
    assert (await bench.status()).last_error is None


async def test_a_list_that_grows_at_its_end_is_read_to_there(bench, server):
    server.answer.ids = [1, 2, 3]
    await define(bench, server)
    async with bench.running():
        server.answer.ids = [1, 2, 3, 4]
        assert await look(bench, server, 10 * MINUTE) == [304] * 9 + [200] * 2
        server.answer.ids = list(range(1, 12))
        assert await look(bench, server) == [200] * 4
    assert await bench.inputs() == list(range(4, 12))


@pytest.mark.parametrize("is_upgraded", [True, False])
async def test_after_looks_that_read_one_page_no_old_item_fires(bench, server, is_upgraded):
    server.answer.ids = list(range(30, 0, -1))
    await define(bench, server, next=False)
    async with bench.running():
        pass
    if is_upgraded:
        await bench.runtime.commit(lambda tx: triggers.remember(tx, SOURCE, PollMemory()))
    await define(bench, server, next=True)
    server.answer.ids = [31, 30, *range(27, 0, -1)]
    async with bench.running():
        await bench.wait(MINUTE)
    assert await bench.inputs() == [31]


@pytest.mark.parametrize(("age", "is_asked"), [(60, True), (-60, False)])
async def test_a_date_is_a_condition_only_once_its_second_is_over(bench, server, age, is_asked):
    modified = formatdate(time.time() - age, usegmt=True)
    server.answer = lambda *_: (200, {"Last-Modified": modified}, b"{}")
    await bench.set(url=server.url, every="1m")
    async with bench.running():
        await look(bench, server)
    assert server.asked[0][1]["If-Modified-Since"] == (modified if is_asked else None)
