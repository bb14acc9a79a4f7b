"""The limits on agents, on the real journal and the test's clock.

Lanes are looked at only when a commit announces them, and timers fire only when `next_due` says so.
So a missing wake-up shows as a request that never starts.
"""

import random
from contextlib import closing
from functools import partial

import pytest
from msgspec.structs import replace

from archond import clock
from archond.journal import (
    admission,
    alerts,
    lifecycle,
    receipts,
    requests,
    runs,
    store,
    timers,
    transaction,
    users,
)
from archond.journal.receipt_views import explain_request
from archond.model.binding import Binding, Launch
from archond.model.changes import LaneChanged
from archond.model.pause import Pause
from archond.model.plan import Plan, Snapshot
from archond.model.run import Ending
from archond.model.signal import Match, Signal
from archond.model.spending import Spend, parse_spend
from archond.model.step import Memo, Step
from archond.model.user import User
from archond.model.values import as_value

HOME, HOUR = "home", 3600


class Host:
    def __init__(self, database):
        self.database, self.now, self.event_rate = database, 1_800_000_000, "none"
        self.running, self.starts, self.costs = [], [], []

    def commit(self, work):
        result, changes = store.commit(self.database, work)
        starter = admission.Starter(HOME, "host", 100, "1-daemon@home", self.event_rate)
        for at in dict.fromkeys(each for each in changes if isinstance(each, LaneChanged)):
            self.commit(lambda tx, at=at: self._advance(tx, at, starter))
        return result

    def _advance(self, tx, at, starter):
        started = admission.advance(tx, at.resource, at.lane, starter)
        self.running += started
        self.starts += [(self.now, run) for run in started]

    def arrive(self, binding, lane="", *, budget=None, agents=True, by_event=True):
        match = Match(binding, "1", {"lane": as_value(lane)})
        signal = Signal("source", None, "digest", "matched", matches=[match], by_event=by_event)
        request_id = self.commit(lambda tx: receipts.accept(tx, signal)).request_id
        plan = Plan("work", "digest", "/", "/", "/", "/", uses_agents=agents, budget_usd=budget)
        prepared = HOME, plan, Snapshot("digest", {})
        self.commit(lambda tx: requests.prepared(tx, requests.get(tx, request_id), *prepared))
        return request_id

    def end(self, run, usd, pause=None):
        self.running.remove(run)
        self.costs.append((self.now, run.binding_id, usd))
        steps = [Step("ask", "prompt", "completed", clock.now(), cost_usd=usd)]
        ending = Ending("paused" if pause else "completed", pause)
        self.commit(lambda tx: lifecycle.end(tx, runs.get(tx, run.id), ending, steps))

    def wait(self, seconds):
        end = self.now + seconds
        while (due := self.commit(partial(timers.next_due, home=HOME))) and due <= clock.stamp(end):
            self.now = max(self.now, clock.seconds(due))
            self.commit(lambda tx: timers.wake_due(tx, HOME, is_daemon=True))
        self.now = end

    def why(self, request_id):
        return self.commit(lambda tx: explain_request(tx, request_id))

    def column(self, query):
        return [each for (each,) in self.database.execute(query).fetchall()]

    def troubles(self):
        return self.column("SELECT reached FROM holds WHERE reached IS NOT NULL")


@pytest.fixture
def host(request, bare_home, monkeypatch):
    if getattr(request, "param", None) == "postgresql":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres").new_database())
    with closing(store.open_journal(bare_home)) as database:
        if not database.shared:
            database.execute("PRAGMA synchronous = OFF")
        host = Host(database)
        monkeypatch.setattr(clock, "now", lambda: clock.stamp(host.now))
        host.commit(lambda tx: users.add(tx, User("user", "admin", "User")))
        yield host


def binding(name, overlap="queue", **keys):
    place = {"host_id": "host", "run_as_user_id": "user", "launch": Launch("/", "work", {})}
    return Binding(binding_id=name, resource=name, overlap=overlap, per="lane", **place, **keys)


@pytest.mark.parametrize(
    ("seed", "host"),
    [(0, "postgresql"), (1, "sqlite"), (2, "sqlite"), (3, "sqlite")],
    indirect=["host"],
)
def test_no_limit_is_passed_and_every_request_comes_to_its_end(host, seed):
    dice, host.event_rate = random.Random(seed), "7/1h"
    overlap = ["queue", "latest", "skip"][seed % 3]
    kinds = [
        (binding("whole", overlap, spend="2/1h"), None),
        (binding("budgeted", overlap, spend="2/1h", capacity=2), 0.5),
        (binding("rated", overlap, rate="3/1h"), None),
    ]
    for _ in range(150):
        waiting = host.column("SELECT id FROM line")
        match dice.choice(["arrive"] * 5 + ["end"] * 3 + ["wait", "withdraw"]):
            case "arrive":
                chosen, budget = dice.choice(kinds)
                host.arrive(chosen, dice.choice("xyz"), budget=budget)
            case "end" if host.running:
                host.end(dice.choice(host.running), dice.choice([0.25, 0.5]))
            case "wait":
                host.wait(dice.choice([60, 1000]))
            case "withdraw" if waiting:
                host.commit(lambda tx, some=waiting: requests.withdraw(tx, dice.choice(some)))
    for _ in range(200):
        host.end(host.running[0], 0.5) if host.running else host.wait(HOUR)

    assert host.column("SELECT id FROM line") == host.column("SELECT binding FROM holds") == []
    for subject in host.column("SELECT subject FROM alerts"):
        assert not host.commit(partial(alerts.is_raised, subject=subject))
    in_hours = [sum(at - HOUR < then <= at for then, _ in host.starts) for at, _ in host.starts]
    assert max(in_hours) == 7
    for name in ("whole", "budgeted"):
        costs = [(at, usd) for at, whose, usd in host.costs if whose == name]
        for at, _ in costs:
            assert sum(usd for then, usd in costs if at - HOUR < then <= at) < 2 + 0.5
    if overlap == "queue":
        arrivals = host.column("SELECT id FROM requests ORDER BY seq")
        for lane in {(run.resource, run.lane) for _, run in host.starts}:
            started = [run.id for _, run in host.starts if (run.resource, run.lane) == lane]
            assert started == sorted(started, key=arrivals.index)


def test_runs_go_side_by_side_as_far_as_their_budgets_fit(host):
    job = binding("job", spend="2/1d")
    last = [host.arrive(job, str(lane), budget=0.5) for lane in range(6)][-1]
    assert len(host.running) == 4 and not host.troubles()
    assert "may still use what is left of its spend, 2/1d" in host.why(last)
    host.end(host.running[0], 0.5)
    assert len(host.running) == 3
    host.end(host.running[0], 0, Pause("occurrence", "attention", "ask", clock.now()))
    assert len(host.running) == 3  # The one that asks sets nothing aside, so another has started.
    for run in host.running[:]:
        host.end(run, 0.5)
    assert host.troubles() == ["spend"]
    assert f"the next may start at {clock.after(clock.now(), 24 * HOUR)}" in host.why(last)

    host.arrive(replace(job, spend="10/1d"), "newer", budget=0.5)  # A JSON file's newest decides.
    assert len(host.running) == 2 and not host.troubles()
    assert {run.controls.spend for run in host.running} == {"10/1d"}


def test_the_home_s_rate_counts_only_agent_runs_that_events_start(host):
    host.event_rate = "2/1h"
    for _ in range(5):
        host.arrive(binding("stuck"))
    host.arrive(binding("plain"), agents=False)
    host.arrive(binding("timed"), by_event=False)
    host.arrive(binding("other"))  # What waits behind the stuck run has taken nothing from it.
    assert [run.binding_id for run in host.running] == ["stuck", "plain", "timed", "other"]
    late = [host.arrive(binding(name)) for name in ("late", "later")]
    assert "agents.eventRate, 2/1h" in host.why(late[0])
    assert host.column("SELECT subject FROM alerts") == ["event-rate:home"]
    host.wait(HOUR)
    assert [run.id for run in host.running[4:]] == late


@pytest.mark.parametrize("agents", [False, True])
def test_only_a_run_with_agents_pays_for_the_limits(host, monkeypatch, agents):
    asked, named_sql = set(), transaction.named_sql
    monkeypatch.setattr(transaction, "named_sql", lambda name: asked.add(name) or named_sql(name))
    host.arrive(binding("job"), agents=agents)
    host.end(host.running[0], None)
    assert any(name.startswith("spending.") for name in asked) == agents


def test_under_skip_one_request_of_a_lane_waits(host):
    job = binding("job", "skip", spend="1/1h")
    host.arrive(job)
    host.end(host.running[0], 1)
    for _ in range(3):
        host.arrive(job)
    statuses = host.column("SELECT status FROM requests ORDER BY seq")
    assert statuses == ["admitted", "queued", "skipped", "skipped"]


@pytest.mark.parametrize("text", ["2.5/1d", "$2.50/d", " 2.5 / 1d "])
def test_a_spend_as_people_write_it(text):
    assert parse_spend(text) == Spend(2.5, "1d", 24 * HOUR)


@pytest.mark.parametrize("text", ["5", "0/1d", "-1/1d", "2,50/1d", "€5/1d", "5/month", "nan/1d"])
def test_a_wrong_spend_is_named(text):
    with pytest.raises(ValueError, match="spend"):
        binding("job", spend=text)


def test_a_turn_that_is_lost_counts_as_its_allowance(host):
    host.arrive(binding("a", spend="5/1d"))
    (run,) = host.running
    turn = Step("ask", "prompt", "running", clock.now(), cost_usd=1, memo=Memo(allowance_usd=2))
    host.commit(lambda tx: lifecycle.record(tx, run, [turn]))
    lost = host.commit(lambda tx: lifecycle.lose(tx, run, "its machine went down"))
    assert (lost.status, lost.cost_usd) == ("failed", 3)
    assert host.column("SELECT sum(usd) FROM costs") == [3]
