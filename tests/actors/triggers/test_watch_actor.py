import errno
import os
import sys
from pathlib import Path

import pytest

from archond.errors import ConfigError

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


async def test_a_failure_is_stored_for_the_status_and_raised_for_the_supervisor(bench):
    await watch(bench, poll_every="1s")
    with pytest.RaisesGroup(ConfigError):
        async with bench.running(sleeps_by_wall=False):
            (bench.folder / "in").rename(bench.folder / "away")
            await bench.wait(10)
    status = await bench.status()
    assert (status.status, status.failures, status.fired) == ("unavailable", 1, 0)
    assert "Can't list" in status.last_error
