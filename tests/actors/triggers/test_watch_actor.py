import errno
import os
import sys
import threading
from pathlib import Path

import pytest
import trio.testing

from archond.errors import ConfigError
from archond.journal import receipts
from archond.triggers.watch import loop, settling

linux = pytest.mark.skipif(sys.platform != "linux", reason="only inotify reports without a delay")
both_ways = pytest.mark.parametrize(
    "mode", [pytest.param({}, marks=linux), {"poll_every": "1s"}], ids=["events", "polling"]
)


def append(bench, name):
    path = bench.folder / "in" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write("x")


async def watch(bench, **keys):
    append(bench, "old")
    await bench.set(**{"path": str(bench.folder / "in"), "inputs": {"n": ""}} | keys)


async def changes(bench):
    """Each firing, as the kinds of change with their files' names."""
    kinds = ("added", "modified", "removed")
    return [
        {kind: [Path(path).name for path in event[kind]] for kind in kinds if event[kind]}
        for event in await bench.inputs()
    ]


@both_ways
async def test_a_file_fires_once_it_is_at_rest_and_downtime_hides_nothing(bench, mode):
    await watch(bench, debounce="10s", max_wait="1h", **mode)
    async with bench.running(sleeps_by_wall=False):
        for _ in range(15):
            append(bench, "a.csv")
            await bench.wait(8)
        assert await changes(bench) == []
        await bench.wait(4)
        assert await changes(bench) == [{"added": ["a.csv"]}]

    append(bench, "b.csv")
    (bench.folder / "in/old").unlink()
    async with bench.running(sleeps_by_wall=False):
        await bench.wait(60)
    assert (await changes(bench))[1:] == [{"added": ["b.csv"], "removed": ["old"]}]


@both_ways
async def test_a_burst_that_never_rests_fires_at_max_wait(bench, mode):
    await watch(bench, debounce="10s", max_wait="32s", **mode)
    counts = []
    async with bench.running(sleeps_by_wall=False):
        for _ in range(8):
            append(bench, "old")
            await bench.wait(5)
            counts.append(len(await changes(bench)))
    assert counts == [0] * 6 + [1] * 2


@both_ways
async def test_a_file_that_comes_and_goes_within_a_burst_fires_nothing(bench, mode):
    await watch(bench, debounce="10s", **mode)
    async with bench.running(sleeps_by_wall=False):
        append(bench, "scratch")
        await bench.wait(5)
        (bench.folder / "in/scratch").unlink()
        await bench.wait(60)
    assert await bench.receipts() == []


async def test_paths_reach_the_request_only_when_mapped(bench):
    await watch(bench, inputs={})
    append(bench, "new")
    async with bench.running(sleeps_by_wall=False):
        await bench.wait(3)
    assert [each.event_inputs for each in await bench.requests()] == [{}]


@linux
@pytest.mark.parametrize(("limit", "polls"), [(10, True), (21, False)])
async def test_polling_takes_over_at_the_watch_limit(bench, monkeypatch, limit, polls):
    from inotify_simple import INotify

    watched = set()

    def add_watch(inotify, path, mask, real=INotify.add_watch):
        watched.add(path)
        if len(watched) > limit:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(inotify, path, mask)

    monkeypatch.setattr(INotify, "add_watch", add_watch)
    for number in range(20):
        append(bench, f"{number}/file")
        append(bench, f"node_modules/{number}/file")
    await watch(bench, ignore=["node_modules"])
    async with bench.running(sleeps_by_wall=False):
        append(bench, "19/file")
        await bench.wait(10)
    assert await changes(bench) == [{"modified": ["file"]}]
    status = await bench.status()
    assert status.status == "active"
    assert ("fs.inotify.max_user_watches" in (status.note or "")) == polls


@both_ways
async def test_a_path_that_is_away_is_waited_for(bench, mode):
    await watch(bench, **mode)
    async with bench.running(sleeps_by_wall=False):
        (bench.folder / "in").rename(bench.folder / "away")
        await bench.wait(10)
        status = await bench.status()
        assert (status.status, status.fired, len(status.missing)) == ("unavailable", 0, 1)
        (bench.folder / "away").rename(bench.folder / "in")
        append(bench, "new")
        await bench.wait(10)
        assert (await bench.status()).status == "active"
    assert await changes(bench) == [{"added": ["new"]}]


@both_ways
async def test_a_slow_file_fires_once_at_its_end_and_holds_up_no_other(bench, mode):
    await watch(bench, **mode)
    async with bench.running(sleeps_by_wall=False):
        for second in range(90):
            append(bench, "slow")
            if second == 10:
                append(bench, "quick")
            if second == 15:
                assert await changes(bench) == [{"added": ["quick"]}]
                assert (await bench.status()).note.endswith("slow' to stop changing")
            await bench.wait(1)
        await bench.wait(4)
        assert (await bench.status()).note is None
    assert await changes(bench) == [{"added": ["quick"]}, {"added": ["slow"]}]


@linux
@both_ways
async def test_a_stalled_writer_is_waited_for_even_if_it_began_before_the_daemon(
    bench, monkeypatch, mode
):
    await watch(bench, **({"poll_every": "5m"} if mode else {}))
    with (bench.folder / "in/slow").open("wb", buffering=0) as writer:
        writer.write(b"half")
        append(bench, "quick")
        async with bench.running(sleeps_by_wall=False):
            await bench.wait(300)
            status = await bench.status()
            assert status.status == "active" and "slow' to be closed by its writer" in status.note
            monkeypatch.setattr(settling, "STALLED_SECONDS", 300)
            await bench.wait(310)
            status = await bench.status()
            assert status.status == "failing" and "for an hour" in status.last_error
            assert await changes(bench) == [{"added": ["quick"]}]
            writer.close()
            await bench.wait(310)
            assert (await bench.status()).status == "active"
    assert (await changes(bench))[1:] == [{"added": ["slow"]}]


@both_ways
async def test_only_max_wait_fires_for_an_open_file(bench, mode):
    await watch(bench, max_wait="20s", **mode)
    async with bench.running(sleeps_by_wall=False):
        with (bench.folder / "in/log").open("w"):
            await bench.wait(19)
            assert await changes(bench) == []
            await bench.wait(3)
            assert await changes(bench) == [{"added": ["log"]}]


async def test_a_path_that_is_too_long_fails_only_itself(bench):
    await watch(bench, poll_every="1s")
    async with bench.running(sleeps_by_wall=False):
        deep = f"{'x' * 250}/" * 10
        for top in ("in/a", "b"):
            (bench.folder / top / deep).mkdir(parents=True)
        (bench.folder / "b").rename(bench.folder / "in/a" / deep / "b")
        append(bench, "new")
        await bench.wait(5)
        status = await bench.status()
        assert status.status == "failing" and "File name too long" in status.last_error
        (bench.folder / "in/a" / deep / "b").rename(bench.folder / "b")
        await bench.wait(5)
        assert (await bench.status()).status == "active"
    assert await changes(bench) == [{"added": ["new"]}]


async def names(bench):
    return [Path(path).name for path in await bench.inputs()]


async def test_each_asks_once_for_each_added_or_changed_file(bench):
    await watch(bench, each=True, inputs={"n": "/path"}, poll_every="1s")
    async with bench.running(sleeps_by_wall=False):
        for name in ("b", "a", "old"):
            append(bench, name)
        await bench.wait(5)
        (bench.folder / "in/a").unlink()
        await bench.wait(5)
        append(bench, "a")
        await bench.wait(5)
    assert await names(bench) == ["a", "b", "old", "a"]


@pytest.mark.parametrize("lands", [False, True], ids=["before", "after"])
async def test_each_is_exactly_once_whichever_commit_a_crash_meets(bench, monkeypatch, lands):
    await watch(bench, each=True, inputs={"n": "/path"}, poll_every="1s")
    real, crashes = bench.runtime.commit, 0
    for number in range(200):
        append(bench, f"{number:03}")

    async def commit(work):
        """Lets one page of requests through, and dies at the next."""
        nonlocal pages
        is_fatal = "write" in repr(work) and (pages := pages + 1) == 2
        done = await real(work) if lands or not is_fatal else None
        if is_fatal:
            raise ConfigError("crashed")
        return done

    monkeypatch.setattr(bench.runtime, "commit", commit)
    for _ in range(5):
        pages = 0
        try:
            async with bench.running(sleeps_by_wall=False):
                await bench.wait(3)
        except* ConfigError:
            crashes += 1
    assert crashes >= 2
    assert await names(bench) == [f"{number:03}" for number in range(200)]


async def test_files_wait_while_the_line_is_full(bench, monkeypatch):
    await watch(bench, each=True, inputs={"n": "/path"}, poll_every="1s")
    for number in range(120):
        append(bench, f"{number:03}")
    monkeypatch.setattr(receipts, "MAX_WAITING", 70)
    async with bench.running(sleeps_by_wall=False):
        await bench.wait(5)
        assert "further files wait" in (await bench.status()).last_error
        monkeypatch.undo()
        await bench.wait(35)
        assert (await bench.status()).failures == 0
    assert await names(bench) == [f"{number:03}" for number in range(120)]


async def test_a_listing_that_hangs_is_reported_and_waited_out(bench, monkeypatch):
    await watch(bench, debounce="10s", poll_every="1s")
    answers, scandir = threading.Event(), os.scandir

    def hanging(path):
        if os.fsdecode(path).rstrip("/").endswith("share"):
            answers.wait()
        return scandir(path)

    monkeypatch.setattr(loop, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(os, "scandir", hanging)
    async with bench.running(sleeps_by_wall=False):
        append(bench, "share/a.csv")
        while (status := await bench.status()).status == "active":
            bench._clock.jump(1)
            await trio.testing.wait_all_tasks_blocked(0.02)
        answers.set()
        assert status.status == "unavailable"
        assert f"Something in {bench.folder / 'in'} does not answer" in status.missing[0]
        await bench.wait(60)
        assert (await bench.status()).status == "active"
        assert await changes(bench) == [{"added": ["a.csv"]}]
