"""Admission on the real journal, checked against a model that is only lists.

Lanes are looked at only when a commit announces them, so a missing wake-up shows as a runnable
request that waits. The clock is the test's, and timers fire only if `timers.next_due` says so.
"""

import math
import os
import random
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from archond import clock
from archond.config.home import Home
from archond.journal import (
    admission,
    global_pause,
    lifecycle,
    line,
    receipts,
    requests,
    runs,
    store,
    timers,
    users,
)
from archond.model.binding import Binding, Launch
from archond.model.changes import LaneChanged, WakeTimeSet
from archond.model.pause import Answer, Pause
from archond.model.plan import Plan, Snapshot
from archond.model.retry import FREE_BEFORE_ANY_STEP
from archond.model.run import Ending
from archond.model.signal import Match, Signal
from archond.model.step import Step
from archond.model.user import User
from archond.model.values import as_value

CAPACITY = {"single": 1, "double": 2}
HOME, OWNER = "home", "1-daemon@home"
UNSTARTED, HOLDING = ("pending", "put off", "queued"), ("running", "blocked")
PAUSED = ("paused", "retrying", "ready")
DICE = st.randoms(use_true_random=False)
RATE, PERIOD, RETRIES, DELAY = 2, 100, 1, 10


@dataclass(eq=False)
class Item:
    """A request, and later its run. `blocked` is paused on a child, which keeps the slot."""

    id: str
    lane: tuple
    binding: str
    checkout: str | None
    overlap: str
    value: int
    rated: bool
    is_replay: bool
    state: str = "pending"
    ready_turn: int = 0
    due: float | None = None
    """When it is retried. It stays set until the retry starts."""
    has_begun: bool = False
    retries: int = 0
    free_retries: int = 0
    is_stale: bool = False

    def is_sibling_of(self, other):
        return (self.binding, self.lane) == (other.binding, other.lane)


class Admission(RuleBasedStateMachine):
    @initialize(limit=st.sampled_from([1, 2, 100]), few_bindings=st.booleans())
    def open_journal(self, limit, few_bindings):
        self.now, self.paused_until, self.starts = 1_800_000_000, 0, []
        self.clock = mock.patch.object(clock, "now", lambda: clock.stamp(self.now))
        self.clock.start()
        self.folder = tempfile.TemporaryDirectory()
        self.database = store.open_journal(Home(Path(self.folder.name)))
        self.database.execute("PRAGMA synchronous = OFF")
        self.starter = admission.Starter(HOME, "host", limit, OWNER)
        self.items, self.woken = [], []
        self.few_bindings, self.bindings = few_bindings, []
        self.commit(lambda tx: users.add(tx, User("user", "admin", "User")))

    def teardown(self):
        if hasattr(self, "database"):
            self.clock.stop()
            self.database.close()
            self.folder.cleanup()

    def commit(self, work):
        result, changes = store.commit(self.database, work)
        self.woken += [each for each in changes if isinstance(each, LaneChanged | WakeTimeSet)]
        return result

    def among(self, *states, lane=None):
        return [each for each in self.items if each.state in states and lane in (None, each.lane)]

    def is_held(self, item):
        holders = self.among(*HOLDING, *PAUSED)
        return item.checkout is not None and any(h.checkout == item.checkout for h in holders)

    @property
    def is_paused(self):
        return self.now < self.paused_until

    def is_over_rate(self, item):
        recent = sum(
            at > self.now - PERIOD for binding, at in self.starts if binding == item.binding
        )
        waiting = [each for each in self.among(*UNSTARTED) if each.binding == item.binding]
        return item.rated and recent + waiting.index(item) >= RATE

    def is_behind_a_retry(self, item):
        older = self.items[: self.items.index(item)]
        return any(each.state == "put off" and each.is_sibling_of(item) for each in older) or any(
            each.is_sibling_of(item) and not each.has_begun for each in self.among("retrying")
        )

    def runnable(self, lane):
        """The lane's line, without those who are passed over."""
        ready = sorted(self.among("ready", lane=lane), key=lambda each: each.ready_turn)
        found = []
        for each in self.among("pending", "queued", lane=lane):
            if self.is_over_rate(each) or self.is_behind_a_retry(each):
                continue
            claimed = each.checkout and any(
                each.checkout == f.checkout for f in found if f.state == "queued"
            )
            if each.state == "pending" or not (self.is_held(each) or claimed):
                found.append(each)
        return [each for each in ready if not (each.due and self.is_paused)] + found

    def in_doubt(self, lane):
        """Those behind a retry, which keep their places until one of them could start."""
        return [e for e in self.among("pending", "queued", lane=lane) if self.is_behind_a_retry(e)]

    def free_slots(self, lane):
        return CAPACITY[lane[0]] - len(self.among(*HOLDING, lane=lane))

    @rule(
        resource=st.sampled_from(sorted(CAPACITY)),
        lane=st.sampled_from(["", "", "left"]),
        checkout=st.sampled_from([None, None, "/a", "/b"]),
        overlap=st.sampled_from(["queue", "queue", "queue", "skip", "coalesce", "latest"]),
        rated=st.sampled_from([False, False, True]),
        value=st.integers(0, 1),
        prepared=st.booleans(),
        is_replay=st.sampled_from([False, False, False, True]),
    )
    def arrive(self, resource, lane, checkout, overlap, rated, value, prepared, is_replay):
        if self.few_bindings and len(self.bindings) >= 2:  # So that rates and retries meet.
            resource, checkout, overlap, rated = self.bindings[value]
        self.bindings.append((resource, checkout, overlap, rated))
        name = f"{resource}-{checkout}-{overlap}-{rated}"
        binding = Binding(
            binding_id=name,
            host_id="host",
            run_as_user_id="user",
            resource=resource,
            capacity=CAPACITY[resource],
            overlap=overlap,
            launch=Launch("/", "work", {}),
            per="lane",
            rate=f"{RATE}/{PERIOD}s" if rated else None,
            retries=RETRIES,
            retry_delay=f"{DELAY}s",
        )
        match = Match(binding, "1", {"lane": as_value(lane), "value": as_value(value)})
        replay_of = "earlier" if is_replay else None
        signal = Signal("source", None, "digest", "matched", matches=[match], replay_of=replay_of)
        accepted = self.commit(lambda tx: receipts.accept(tx, signal))

        item = Item(
            accepted.request_id, (resource, lane), name, checkout, overlap, value, rated, is_replay
        )
        alike = [each for each in self.among(*UNSTARTED) if each.is_sibling_of(item)]
        if overlap == "coalesce" and alike and (twin := alike[-1]).value == value:
            assert (accepted.status, accepted.request_id) == ("coalesced", twin.id)
            twin.state = "pending" if twin.state == "put off" else twin.state
            return
        assert accepted.status == "queued"
        replaced = [e for e in alike if overlap == "latest" and (e.is_replay or not is_replay)]
        self.items.insert(self.items.index(replaced[0]) if replaced else len(self.items), item)
        for each in replaced:
            each.state = "superseded"
        if overlap == "latest" and not is_replay:
            for each in filter(item.is_sibling_of, self.among(*HOLDING, *PAUSED)):
                each.is_stale = True
                each.state = "failed" if each.due else each.state.replace("paused", "cancelled")
        if self.sql(f"SELECT 1 FROM requests WHERE id = '{item.id}' AND status = 'skipped'"):
            assert overlap == "skip" and any(map(self.is_over_rate, alike))
            item.state = "skipped"
            return
        if prepared:
            self.record_plan(item)

    def record_plan(self, item):
        plan = Plan("work", "digest", "/", "/", "/", "/", checkout=item.checkout)
        source = Snapshot("digest", {})
        self.commit(lambda tx: requests.prepared(tx, requests.get(tx, item.id), HOME, plan, source))
        item.state, item.due = "queued", None

    def pick(self, dice, *states):
        return dice.choice(self.among(*states))

    @precondition(lambda self: self.among("pending"))
    @rule(dice=DICE, result=st.sampled_from(["plan", "plan", "plan", "wrong", "away"]))
    def prepare(self, dice, result):
        item = self.pick(dice, "pending")
        if result == "plan":
            self.record_plan(item)
            return

        def reject(tx):
            request = requests.get(tx, item.id)
            is_rejected = requests.reject(tx, request, "error", "why", may_pass=result == "away")
            assert not requests.reject(tx, request, "error", "a slower preparer's result")
            return is_rejected, requests.get(tx, item.id)

        is_rejected, request = self.commit(reject)
        if result == "away" and is_rejected:
            waited = self.now - clock.seconds(request.failing_since)
            assert waited >= DELAY * (2 ** (FREE_BEFORE_ANY_STEP + RETRIES) - 1)
        assert is_rejected or result == "away"
        item.state = "rejected" if is_rejected else "put off"
        item.due = request.retry_at and clock.seconds(request.retry_at)

    @precondition(lambda self: self.among(*UNSTARTED))
    @rule(dice=DICE)
    def withdraw(self, dice):
        item = self.pick(dice, *UNSTARTED)
        self.commit(lambda tx: requests.withdraw(tx, item.id))
        item.state = "withdrawn"

    @precondition(lambda self: self.among("running"))
    @rule(dice=DICE, state=st.sampled_from(["completed", "paused", "paused"]))
    def end(self, dice, state):
        item = self.pick(dice, "running")
        pause = Pause("occurrence", "attention", "ask", clock.now()) if state == "paused" else None
        self.commit(lambda tx: lifecycle.end(tx, runs.get(tx, item.id), Ending(state, pause)))
        item.state = "cancelled" if pause and item.is_stale else state

    @precondition(lambda self: self.among("running"))
    @rule(dice=DICE, in_a_step=st.booleans())
    def fail(self, dice, in_a_step):
        item = self.pick(dice, "running")
        steps = [Step("work", "bash", "failed", clock.now())] if in_a_step else []
        self.commit(lambda tx: lifecycle.end(tx, runs.get(tx, item.id), Ending("failed"), steps))
        item.has_begun |= in_a_step
        item.state = "failed" if item.is_stale else "retrying"
        if not item.has_begun and item.free_retries < FREE_BEFORE_ANY_STEP:
            item.due = self.now + DELAY * 2**item.free_retries
            item.free_retries += 1
        elif item.retries < RETRIES:
            item.due = self.now + DELAY * 2**item.retries
            item.retries += 1
        else:
            item.state = "failed"

    @rule(seconds=st.sampled_from([DELAY, DELAY, PERIOD - DELAY, 1000]))
    def pass_time(self, seconds):
        was_paused = self.is_paused
        self.now += seconds
        self.wake_timers(pause_is_over=was_paused and not self.is_paused)

    def wake_timers(self, *, pause_is_over):
        if (due := self.commit(partial(timers.next_due, home=HOME))) and due <= clock.now():
            self.commit(partial(timers.wake_due, home=HOME, is_daemon=True))
        due = self.commit(partial(timers.next_due, home=HOME))
        assert due is None or due > clock.now(), "a timer that stays due would spin"
        for item in self.among("put off"):
            item.state = "pending" if pause_is_over or item.due <= self.now else item.state
        ranks = dict(self.sql("SELECT id, rank FROM line WHERE aside = ''"))
        for item in self.among("retrying"):
            if item.due <= self.now:
                item.state, item.ready_turn = "ready", ranks[item.id]

    @rule(seconds=st.sampled_from([DELAY, PERIOD, None]))
    def pause(self, seconds):
        self.commit(partial(global_pause.begin, seconds=seconds))
        self.paused_until = self.now + (seconds or math.inf)

    @precondition(lambda self: self.is_paused)
    @rule()
    def unpause(self):
        self.commit(global_pause.end)
        self.paused_until = 0
        self.wake_timers(pause_is_over=True)

    @precondition(lambda self: self.among("running"))
    @rule(dice=DICE)
    def block_on_child(self, dice):
        item = self.pick(dice, "running")
        pause = Pause("occurrence", "child", "sub", clock.now())
        self.commit(
            lambda tx: runs.move(tx, runs.get(tx, item.id), "paused", pause=pause, owner=None)
        )
        item.state = "blocked"

    @precondition(lambda self: self.among("paused"))
    @rule(dice=DICE)
    def answer(self, dice):
        item = self.pick(dice, "paused")

        def record(tx):
            run = runs.get(tx, item.id)
            lifecycle.update_pause(tx, run, run.pause.answered(Answer(tx.now, "cli"), None))
            line.join_due(tx, HOME)

        self.commit(record)
        ((rank,),) = self.sql(f"SELECT rank FROM line WHERE id = '{item.id}'")
        assert all(rank > each.ready_turn for each in self.among("ready"))
        item.state, item.ready_turn = "ready", rank

    @precondition(lambda self: self.among("blocked", *PAUSED))
    @rule(dice=DICE)
    def cancel(self, dice):
        item = self.pick(dice, "blocked", *PAUSED)
        self.commit(lambda tx: lifecycle.cancel(tx, runs.get(tx, item.id), "Cancelled"))
        item.state = "cancelled"

    @rule(dice=DICE)
    def deliver_wake_ups(self, dice):
        for _ in range(1000):
            if not (lanes := [each for each in self.woken if isinstance(each, LaneChanged)]):
                break
            lane = dice.choice(lanes)
            self.woken = [each for each in self.woken if each != lane]
            self.advance(lane)
        else:
            raise AssertionError("lanes wake each other for ever")

        room = self.starter.limit - len(self.among("running"))
        for lane in {each.lane for each in self.items}:
            waiting = self.runnable(lane)
            if any(each.state == "pending" for each in self.in_doubt(lane)):
                continue
            if waiting and room and self.free_slots(lane):
                is_held = self.is_paused and waiting[0].state == "queued"
                assert waiting[0].state == "pending" or is_held, (
                    f"{waiting[0]} could run, and waits"
                )
            for each in self.among("queued", lane=lane) if room else ():  # It waits for room.
                if each.overlap == "skip" and not (
                    self.is_over_rate(each) or self.is_behind_a_retry(each)
                ):
                    assert each in waiting[: self.free_slots(lane)], f"{each} was not skipped"

    def advance(self, at):
        lane = (at.resource, at.lane)
        advance = partial(
            admission.advance, resource=at.resource, lane=at.lane, starter=self.starter
        )
        started = [run.id for run in self.commit(advance)]
        skipped = {row[0] for row in self.sql("SELECT id FROM requests WHERE status = 'skipped'")}
        ready = sorted(self.among("ready", lane=lane), key=lambda each: each.ready_turn)

        for item in ready + self.among("queued", lane=lane):
            waiting = self.runnable(lane)
            if item.id in started:
                assert item in waiting, f"{item} had to wait"
                passed = [e for e in waiting[: waiting.index(item)] if not self.has_rival(e)]
                assert len(passed) < self.free_slots(lane), f"{item} had no slot"
                assert all(e.state == "ready" for e in passed), f"{item} overtook {passed}"
                assert not self.is_paused or (item.state == "ready" and not item.due)
                if item.state == "queued":
                    self.starts.append((item.binding, self.now))
                item.state, item.due = "running", None
            elif item.id in skipped:
                assert item.overlap == "skip"
                had_slot = item in waiting[: self.free_slots(lane)]
                assert not had_slot or self.has_rival(item) or self.in_doubt(lane)
                item.state = "skipped"

    def has_rival(self, item):
        """Whether an older request of another lane wants the same checkout."""
        older = self.items[: self.items.index(item)]
        return item.checkout and any(
            e.state == "queued" and e.checkout == item.checkout and e.lane != item.lane
            for e in older
        )

    def sql(self, query):
        return self.database.execute(query).fetchall()

    @invariant()
    def nothing_is_over_capacity(self):
        for lane in {each.lane for each in self.items}:
            assert self.free_slots(lane) >= 0
        assert len(self.among("running")) <= self.starter.limit
        held = Counter(each.checkout for each in self.among(*HOLDING, *PAUSED) if each.checkout)
        assert all(holders == 1 for holders in held.values())

    @invariant()
    def no_period_has_more_starts_than_the_rate(self):
        recent = Counter(binding for binding, at in self.starts if at > self.now - PERIOD)
        assert all(recent[each.binding] <= RATE for each in self.items if each.rated)

    @invariant()
    def the_journal_agrees(self):
        stored = dict(self.sql("SELECT id, status FROM requests"))
        stored |= dict(self.sql("SELECT id, status FROM runs"))
        as_stored = dict.fromkeys(("ready", "blocked", "retrying"), "paused") | {
            "put off": "pending"
        }
        for item in self.items:
            assert stored[item.id] == as_stored.get(item.state, item.state)
        counted = dict(self.sql("SELECT status, runs FROM run_counts WHERE runs <> 0"))
        assert counted == dict(self.sql("SELECT status, count(*) FROM runs GROUP BY status"))


TestAdmission = Admission.TestCase
TestAdmission.settings = settings(
    max_examples=int(os.environ.get("ARCHON_TEST_EXAMPLES", 120)), stateful_step_count=60
)


@pytest.mark.parametrize("seed", range(int(os.environ.get("ARCHON_TEST_EXAMPLES", 120)) // 10))
def test_long_walks(seed):
    """Hypothesis keeps its examples short, and retries, rates and pauses meet only in long ones."""
    dice, model = random.Random(seed), Admission()
    pick = dice.choice

    def arrive():
        keys = pick([*CAPACITY]), pick(["", "", "left"]), pick([None, None, "/a", "/b"])
        overlap = pick(["queue", "queue", "skip", "coalesce", "latest"])
        model.arrive(*keys, overlap, pick([False, True]), pick([0, 1]), *odds(0.7, 0.2))

    def odds(*chances):
        return [dice.random() < each for each in chances]

    moves = [  # Each with its weight, and the states of which it needs an item.
        (6, (), arrive),
        (8, (), lambda: model.deliver_wake_ups(dice)),
        (3, (), lambda: model.pass_time(pick([DELAY, DELAY, PERIOD - DELAY, 1000]))),
        (0.3, (), lambda: model.pause(pick([DELAY, PERIOD, None]))),
        (1, (), lambda: model.is_paused and model.unpause()),
        (5, ("pending",), lambda: model.prepare(dice, pick(["plan", "plan", "away", "wrong"]))),
        (1, UNSTARTED, lambda: model.withdraw(dice)),
        (4, ("running",), lambda: model.end(dice, pick(["completed", "completed", "paused"]))),
        (4, ("running",), lambda: model.fail(dice, pick([False, True]))),
        (0.3, ("running",), lambda: model.block_on_child(dice)),
        (2, ("paused",), lambda: model.answer(dice)),
        (1, ("blocked", *PAUSED), lambda: model.cancel(dice)),
    ]
    model.open_journal(limit=pick([1, 2, 100]), few_bindings=seed % 3 > 0)
    try:
        for _ in range(500):
            weights = [
                weight * bool(not needs or model.among(*needs)) for weight, needs, _ in moves
            ]
            dice.choices(moves, weights)[0][2]()
            model.nothing_is_over_capacity()
            model.no_period_has_more_starts_than_the_rate()
            model.the_journal_agrees()
    finally:
        model.teardown()
