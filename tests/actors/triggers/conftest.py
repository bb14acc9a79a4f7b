"""Trigger actors on trio's virtual clock, with a real journal and the real operations."""

from contextlib import asynccontextmanager
from datetime import datetime
from functools import cached_property
from unittest.mock import patch

import msgspec
import pytest
import trio
import trio.testing

from actors.runtime.wall_clock import WallClock
from actors.triggers.actor import TriggerActors
from archond import clock
from archond.config.home import Home
from archond.journal import requests, triggers
from archond.keeper.links import own_keeper
from archond.model.user import OPERATOR
from archond.operations.base import Context
from archond.operations.cold import Cold
from archond.operations.triggers import definitions
from archond.operations.triggers.status import AskStatus, trigger_status
from archond.triggers.file import read_triggers

SOURCE = "trigger:lab/t"


def at(text):
    """A day of January 2027 and a time, such as `05T09:00`."""
    return datetime.fromisoformat(f"2027-01-{text}Z").timestamp()


class VirtualRuntime(Cold):
    """Its transactions take their time from `now`."""

    def __init__(self, home, now):
        super().__init__(home)
        self._now = now
        self.keeper = None
        self.behind = set()

    async def read(self, work):
        return await super().read(self._timed(work))

    async def commit(self, work):
        await trio.lowlevel.checkpoint()
        return await super().commit(self._timed(work))

    async def sleep(self, seconds):
        await trio.sleep(seconds)

    def _timed(self, work):
        def timed(tx):
            tx.now = clock.stamp(self._now())
            return work(tx)

        return timed


class ObservedWallClock(WallClock):
    """`has_sleeper` is set while an actor waits for a time."""

    def __init__(self, read):
        super().__init__(read)
        self.has_sleeper = trio.Event()

    async def sleep_until(self, moment):
        self.has_sleeper.set()
        try:
            await super().sleep_until(moment)
        finally:
            self.has_sleeper = trio.Event()


class Bench(trio.abc.Clock):
    """One trigger, `t`. Time stands still, at first at 01:00 on the 5th, until a test moves it.

    It is a clock because pytest-trio runs a test on the clock that is among its arguments.
    """

    def __init__(self, folder, mock_clock):
        self.folder = folder
        self._clock = mock_clock
        self._offset = at("05T01:00") - mock_clock.current_time()
        self._sleeps_by_wall = False
        self.runtime = VirtualRuntime(Home(folder / "home"), self.now)
        self.context = Context(self.runtime, OPERATOR)
        self.runtime.home.create()
        self.runtime.home.triggers.write_text("host = 'lab'\n")

    def start_clock(self):
        self._clock.start_clock()

    def current_time(self):
        return self._clock.current_time()

    def deadline_to_sleep_time(self, deadline):
        return self._clock.deadline_to_sleep_time(deadline)

    @cached_property
    def _wall(self):
        return ObservedWallClock(self.now)

    def now(self):
        return self._offset + self._clock.current_time()

    async def set(self, binding_keys=None, /, **keys):
        binding = {"run": "true", "overlap": "queue"} | (binding_keys or {})
        request = definitions.SetTrigger(
            "t", {"enabled": True} | keys, binding, default_cwd=str(self.folder)
        )
        await definitions.set_trigger(self.context, request)

    @asynccontextmanager
    async def running(self, *, sleeps_by_wall=True):
        """`sleeps_by_wall` says that the actor has work to finish whenever it is not so asleep."""
        config = read_triggers(self.runtime.home)
        async with own_keeper() as self.runtime.keeper, trio.open_nursery() as nursery:
            actors = TriggerActors(self.runtime, self._wall)
            nursery.start_soon(actors.run, "lab", config, config.trigger("t"))
            self._sleeps_by_wall = sleeps_by_wall
            await self._settle()
            yield
            self._sleeps_by_wall = False
            nursery.cancel_scope.cancel()

    async def wait(self, seconds):
        """Let time pass, stopping at each deadline until the actor has done what is due."""
        end = self._clock.current_time() + seconds
        await self._settle()
        while (left := end - self._clock.current_time()) > 0:
            next_deadline = trio.lowlevel.current_statistics().seconds_to_next_deadline
            self._clock.jump(max(min(left, next_deadline), 1e-6))
            await self._settle()

    async def set_clock(self, text):
        """Move the wall clock alone, as the machine's sleep or a correction does."""
        self._offset = at(text) - self._clock.current_time()
        self._wall.check()
        await self._settle()

    async def status(self):
        """As a daemon would give it."""
        with patch.multiple(self.runtime, is_daemon=True, host="lab"):
            return (await trigger_status(self.context, AskStatus("t"))).triggers[0]

    async def receipts(self):
        """Oldest first."""
        return (await self.runtime.read(lambda tx: triggers.recent(tx, SOURCE, 1000)))[::-1]

    async def requests(self):
        ids = [each.request_id for each in await self.receipts() if each.request_id]
        return await self.runtime.read(lambda tx: [requests.get(tx, each) for each in ids])

    async def inputs(self):
        """The input `n` of each request so far."""
        return [msgspec.json.decode(each.event_inputs["n"]) for each in await self.requests()]

    async def _settle(self):
        await trio.testing.wait_all_tasks_blocked()
        while trio.testing.active_thread_count():
            await trio.testing.wait_all_threads_completed()
            await trio.testing.wait_all_tasks_blocked()
        if self._sleeps_by_wall:
            await self._wall.has_sleeper.wait()


@pytest.fixture
def bench(tmp_path, mock_clock):
    bench = Bench(tmp_path, mock_clock)
    yield bench
    bench.runtime.database.close()
