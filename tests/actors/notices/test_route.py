"""A route's actor, on trio's virtual clock and a real journal. Only the plugin is a stand-in."""

import math
from contextlib import closing
from itertools import pairwise

import pytest
import trio

from actors.notices.route import FINISH_SECONDS, serve_chat
from actors.runtime.live import Live
from archond import clock
from archond.journal import alerts, notices, routes
from archond.model.notice import MAX_RETRY_SECONDS, Alert
from archond.notices.errors import Undelivered
from archond.operations.cold import Cold

ROUTE = "pigeon:loft"
EPOCH = 1_800_000_000


class Route:
    """The actor, and what its plugin was asked to send: (second, alert's name, conversation)."""

    def __init__(self, runtime):
        self.runtime = runtime
        self.outcomes = {}
        """For an alert's name, what each try meets: an error, or seconds that the send takes."""
        self.plugin_up_at = 0
        self._note, self._tries = trio.open_memory_channel(math.inf)

    async def run(self, task_status):
        self._ended = trio.Event()
        with trio.CancelScope() as self._scope:
            task_status.started()
            await serve_chat(self.runtime, ROUTE, self)
        self._ended.set()

    async def stop(self):
        self._scope.cancel()
        await self._ended.wait()

    async def receive(self):
        await trio.sleep_until(self.plugin_up_at)
        return self

    async def deliver(self, destination, notice, conversation):
        self._note.send_nowait((round(trio.current_time()), notice.name, conversation))
        outcome = next(self.outcomes.get(notice.name, iter(())), 0)
        if isinstance(outcome, Exception):
            raise outcome
        await trio.sleep(outcome)
        return f"thread-{notice.name}"

    async def tries(self, count):
        return [await self._tries.receive() for _ in range(count)]

    async def is_silent(self):
        await trio.sleep(86_400)
        return not self._tries.statistics().current_buffer_used

    async def alert(self, *names):
        for name in names:
            alert = Alert(name, "failing", name, f"{name} is failing")
            await self.runtime.commit(lambda tx, alert=alert: alerts.raise_alert(tx, alert))


@pytest.fixture
async def route(bare_home, nursery, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: clock.stamp(EPOCH + trio.current_time()))
    cold = Cold(bare_home)
    with closing(cold.database):
        runtime = Live(cold)
        nursery.start_soon(runtime.journal.write)
        await runtime.commit(lambda tx: routes.add(tx, ROUTE, bare_home.id))
        route = Route(runtime)
        await nursery.start(route.run)
        yield route


async def test_each_notice_goes_once_and_a_recovery_joins_its_conversation(route, autojump_clock):
    await route.alert("a", "b")
    assert await route.tries(2) == [(0, "a", None), (0, "b", None)]
    await route.runtime.commit(lambda tx: alerts.clear_alert(tx, "a"))
    assert await route.tries(1) == [(0, "a", "thread-a")]
    assert await route.is_silent()


async def test_the_wait_after_a_failure_doubles_up_to_a_limit(route, autojump_clock):
    route.outcomes["a"] = iter([Undelivered("down")] * 14)
    await route.alert("a")
    seconds = [second for second, _, _ in await route.tries(15)]
    waits = [later - earlier for earlier, later in pairwise(seconds)]
    assert waits == [min(2**n, MAX_RETRY_SECONDS) for n in range(14)]
    assert await route.is_silent()


@pytest.mark.parametrize("error", [Undelivered("refused"), KeyError("a bug")])
async def test_a_notice_that_fails_holds_up_no_other(route, autojump_clock, error):
    route.outcomes["a"] = iter([error] * 100)
    await route.alert("a", "b")
    assert (await route.tries(2))[1] == (1, "b", None)


async def test_a_wait_that_the_service_asks_for_holds_all_and_outlives_a_restart(
    route, autojump_clock, nursery
):
    route.outcomes["a"] = iter([Undelivered("slow down", retry_after=600)])
    await route.alert("a", "b")
    await route.tries(1)
    await route.stop()
    await nursery.start(route.run)
    assert sorted(await route.tries(2)) == [(600, "a", None), (600, "b", None)]


async def test_notices_wait_for_their_plugin(route, autojump_clock):
    route.plugin_up_at = 3600
    await route.alert("a")
    assert await route.tries(1) == [(3600, "a", None)]


async def test_another_homes_claim_is_respected_until_it_runs_out(route, autojump_clock, nursery):
    await route.stop()
    await route.alert("a")
    await route.runtime.commit(lambda tx: notices.claim(tx, ROUTE, "another-home"))
    await nursery.start(route.run)
    assert await route.tries(1) == [(notices.LEASE_SECONDS, "a", None)]


@pytest.mark.parametrize("takes", [FINISH_SECONDS - 1, 1000])
async def test_a_stop_gives_a_send_a_moment_and_one_that_is_cut_off_is_repeated(
    route, autojump_clock, nursery, takes
):
    route.outcomes["a"] = iter([takes])
    await route.alert("a")
    await route.tries(1)
    await route.stop()
    assert trio.current_time() == min(takes, FINISH_SECONDS)
    await nursery.start(route.run)
    assert await route.is_silent() == (takes < FINISH_SECONDS)
