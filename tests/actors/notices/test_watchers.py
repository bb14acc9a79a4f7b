"""The watchers on a virtual clock, over a real journal in which the test plays the host."""

import random
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest
import trio

from actors.journal.relay import sweep
from actors.notices import host_watcher, watchers
from actors.notices.disk_probe import DiskProbe
from actors.notices.trigger_watcher import TriggerWatcher
from actors.notices.waking import AFTER_SLEEP_SECONDS
from actors.runtime.mailbox import Changes
from archond import clock
from archond.journal import (
    admission,
    global_pause,
    hosts,
    lifecycle,
    notices,
    requests,
    routes,
    store,
    triggers,
)
from archond.model.run import Ending
from archond.model.user import OPERATOR
from archond.operations.base import Context
from archond.operations.cold import Cold
from archond.operations.triggers.hosts import GoneHost, dismiss_host
from archond.triggers.file import read_triggers
from archond.workflow.preparation import prepare

EPOCH = 1_800_000_000
MINUTE, HOUR, DAY = 60, 3600, 86_400
ROUTE = "chat:a"
FILE = """
host = "lab"
bindings = [{name = "job", cwd = "/", run = "true", retries = 0}]
triggers = [{name = "job", binding = "job", type = "schedule", every = "1m", enabled = true}]
"""


class Host(Cold):
    """A daemon's runtime that needs no thread, so that time can jump."""

    is_daemon, host = True, "lab"

    def __init__(self, home):
        super().__init__(home)
        home.triggers.write_text(FILE)
        self.changes, self.stopping, self.triggers = Changes(), trio.Event(), read_triggers(home)
        self.slept, self.heard, self.keeper = 0, [], SimpleNamespace(trouble=None)

    def time(self):
        return EPOCH + self.slept + trio.current_time()

    async def sleep(self, seconds):
        await trio.sleep(seconds)

    def publish(self, changes):
        self.changes.publish(changes)

    async def commit(self, work):
        result = await super().commit(work)
        while owed := store.commit(self.database, self._send)[0]:
            self.heard.append(owed.notice.title)
        return result

    def _send(self, tx):
        if owed := notices.claim(tx, ROUTE, self.home.id):
            notices.record_sent(tx, owed, None)
        return owed

    def bound(self, tx):
        return self.triggers.bind(tx, self.home, "lab", self.triggers.trigger("job"))

    def fire(self, tx):
        bound = self.bound(tx)
        bound.record(tx, bound.signal(None))
        for request in requests.to_prepare(tx, "lab"):
            made = prepare(self.home, request.binding.launch, run_id=request.id, event_inputs={})
            requests.prepared(tx, request, self.home.id, *made)

    def admit(self, tx):
        starter = admission.Starter(self.home.id, "lab", 8, "owner")
        (run,) = admission.advance(tx, "lab/job", "", starter)
        return run

    async def run_for(self, seconds, status="completed"):
        """One run. If it outlasts the schedule's minute, the next request waits behind it."""
        await self.commit(self.fire)
        run = await self.commit(self.admit)
        await trio.sleep(min(seconds, MINUTE))
        if seconds > MINUTE:
            await self.commit(self.fire)
            await trio.sleep(seconds - MINUTE)
        await self.commit(lambda tx: lifecycle.end(tx, run, Ending(status, error="exit 1")))


@pytest.fixture
async def host(bare_home, nursery, monkeypatch):
    host = Host(bare_home)
    monkeypatch.setattr(clock, "now", lambda: clock.stamp(host.time()))
    ids_clock = SimpleNamespace(time_ns=lambda: int(host.time() * 1e9))
    monkeypatch.setattr("archond.model.base.time", ids_clock)
    monkeypatch.setattr("archond.system.platform.return_free_memory", lambda: None)
    with closing(host.database):
        await host.commit(lambda tx: routes.add(tx, ROUTE, bare_home.id))
        await host.commit(lambda tx: host.bound(tx).progress(tx))
        nursery.start_soon(TriggerWatcher(host, DiskProbe(host), host.time).run)
        for actor in (sweep, watchers.remind, host_watcher.watch_hosts):
            nursery.start_soon(actor, host)
        yield host
        nursery.cancel_scope.cancel()


async def test_a_slow_job_is_told_of_once_and_a_hang_daily(host, autojump_clock):
    dice = random.Random(1)
    for _ in range(20):
        await host.run_for(dice.uniform(5, 9) * MINUTE)
    assert host.heard == ["The trigger job is stuck", "job is no longer stuck"]

    host.heard.clear()
    host.slept += DAY  # Or it would be a relapse.
    async with trio.open_nursery() as runs:
        runs.start_soon(host.run_for, HOUR)
        await trio.sleep(40 * MINUTE)
        host.slept += DAY
    await trio.sleep(5)
    assert host.heard == [
        "The trigger job is stuck",
        "Still open after 1 day: The trigger job is stuck",
        "job is no longer stuck",
    ]


async def test_a_run_that_stood_still_while_the_machine_slept_gets_time_to_end(
    host, autojump_clock
):
    await host.run_for(50)
    for seconds, expected in ((AFTER_SLEEP_SECONDS - MINUTE, 0), (AFTER_SLEEP_SECONDS + HOUR, 2)):
        async with trio.open_nursery() as runs:
            runs.start_soon(host.run_for, seconds)
            await trio.sleep(10)
            host.slept += 8 * HOUR
        await trio.sleep(5)
        assert len(host.heard) == expected


async def test_a_job_that_fails_every_other_time_flaps_once_and_then_settles(host, autojump_clock):
    for status in ("failed", "completed") * 10:
        await host.run_for(2, status)
    assert host.heard == ["job failed", "job works again", "Flapping: job failed"]
    await trio.sleep(4 * HOUR)
    assert host.heard[3:] == ["job works again"]


async def test_a_failure_is_repeated_daily_but_not_while_its_trigger_is_off(host, autojump_clock):
    await host.run_for(2, "failed")
    for is_on in (True, False):
        if not is_on:
            await host.commit(partial(triggers.disable, source="trigger:lab/job"))
        host.slept += DAY
        await trio.sleep(2 * MINUTE)
        assert host.heard == ["job failed", "Still open after 1 day: job failed"]


async def test_a_silent_host_is_missed_if_it_has_enabled_triggers(host, autojump_clock):
    def join(tx):
        for name in ("attic", "idle"):
            hosts.seen(tx, name, f"home of {name}")
        triggers.enable(tx, "trigger:attic/backup", "backup", "1")

    await host.commit(join)
    await trio.sleep(MINUTE + host_watcher.GONE_SECONDS - 5)
    assert host.heard == []
    await trio.sleep(2 * MINUTE)
    title = "The host attic is silent, so its triggers don't fire"
    assert host.heard == [title]
    await dismiss_host(Context(host, OPERATOR), GoneHost("attic"))
    await trio.sleep(HOUR)
    assert host.heard == [title, f"Closed: {title}"]


async def test_a_frozen_keeper_and_a_forgotten_pause_are_told_of(host, nursery, autojump_clock):
    nursery.start_soon(watchers.watch_standstills, host)
    for host.keeper.trouble in ("The keeper does not answer", None):
        await trio.sleep(2 * MINUTE)
    for seconds in (2 * DAY, None):
        await host.commit(partial(global_pause.begin, seconds=seconds))
        host.slept += 13 * HOUR
        await trio.sleep(2 * MINUTE)
        assert len(host.heard) == (2 if seconds else 3)
    await host.commit(global_pause.end)
    await trio.sleep(2 * MINUTE)
    assert host.heard == [
        "No step can start or end",
        "archon works again",
        "archon is still paused",
        "archon works again",
    ]
