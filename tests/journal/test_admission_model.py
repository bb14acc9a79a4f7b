"""Admission on the real journal, checked against a model that is only lists.

Lanes are looked at only when a commit announces them, so a missing wake-up shows as a runnable
request that waits.
"""

import os
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from archond import clock
from archond.config.home import Home
from archond.journal import admission, lifecycle, line, receipts, requests, runs, store, users
from archond.model.binding import Binding, Launch
from archond.model.changes import LaneChanged, WakeTimeSet
from archond.model.pause import Answer, Pause
from archond.model.plan import Plan, Snapshot
from archond.model.run import Ending
from archond.model.signal import Match, Signal
from archond.model.user import User
from archond.model.values import as_value

CAPACITY = {"single": 1, "double": 2}
HOME, OWNER = "home", "1-daemon@home"
UNSTARTED, HOLDING, PAUSED = ("pending", "queued"), ("running", "blocked"), ("paused", "ready")


@dataclass
class Item:
    """A request, and later its run. `blocked` is paused on a child, which keeps the slot."""

    id: str
    lane: tuple
    checkout: str | None
    overlap: str
    value: int
    state: str = "pending"
    ready_turn: int = 0


class Admission(RuleBasedStateMachine):
    @initialize(limit=st.sampled_from([1, 2, 100]))
    def open_journal(self, limit):
        self.folder = tempfile.TemporaryDirectory()
        self.database = store.open_journal(Home(Path(self.folder.name)))
        self.database.execute("PRAGMA synchronous = OFF")
        self.starter = admission.Starter(HOME, "host", limit, OWNER)
        self.items, self.woken, self.turns = [], [], count(1)
        self.commit(lambda tx: users.add(tx, User("user", "admin", "User")))

    def teardown(self):
        if hasattr(self, "database"):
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

    def runnable(self, lane):
        """The lane's line, without those who are passed over for their checkout."""
        ready = sorted(self.among("ready", lane=lane), key=lambda each: each.ready_turn)
        found = []
        for each in self.among(*UNSTARTED, lane=lane):
            claimed = each.checkout and any(
                each.checkout == f.checkout for f in found if f.state == "queued"
            )
            if each.state == "pending" or not (self.is_held(each) or claimed):
                found.append(each)
        return ready + found

    def free_slots(self, lane):
        return CAPACITY[lane[0]] - len(self.among(*HOLDING, lane=lane))

    @rule(
        resource=st.sampled_from(sorted(CAPACITY)),
        lane=st.sampled_from(["", "", "left"]),
        checkout=st.sampled_from([None, None, "/a", "/b"]),
        overlap=st.sampled_from(["queue", "queue", "queue", "skip", "coalesce", "latest"]),
        value=st.integers(0, 1),
        prepared=st.booleans(),
    )
    def arrive(self, resource, lane, checkout, overlap, value, prepared):
        binding = Binding(
            binding_id=f"{resource}-{checkout}-{overlap}",
            host_id="host",
            run_as_user_id="user",
            resource=resource,
            capacity=CAPACITY[resource],
            overlap=overlap,
            launch=Launch("/", "work", {}),
            per="lane",
        )
        match = Match(binding, "1", {"lane": as_value(lane), "value": as_value(value)})
        signal = Signal("source", None, "digest", "matched", matches=[match])
        accepted = self.commit(lambda tx: receipts.accept(tx, signal))

        item = Item(accepted.request_id, (resource, lane), checkout, overlap, value)
        alike = [
            each
            for each in self.among(*UNSTARTED, lane=item.lane)
            if (each.checkout, each.overlap) == (checkout, overlap)
        ]
        twins = [each.id for each in alike if each.value == value]
        if overlap == "coalesce" and twins:
            assert (accepted.status, [accepted.request_id]) == ("coalesced", twins)
            return
        assert accepted.status == "queued"
        if overlap == "latest" and alike:
            (replaced,) = alike
            self.items.insert(self.items.index(replaced), item)
            replaced.state = "superseded"
        else:
            self.items.append(item)
        if prepared:
            self.record_plan(item)

    def record_plan(self, item):
        plan = Plan("work", "digest", "/", "/", "/", "/", checkout=item.checkout)
        source = Snapshot("digest", {})
        self.commit(lambda tx: requests.prepared(tx, requests.get(tx, item.id), HOME, plan, source))
        item.state = "queued"

    def pick(self, data, *states):
        return data.draw(st.sampled_from(self.among(*states)))

    @precondition(lambda self: self.among("pending"))
    @rule(data=st.data(), valid=st.sampled_from([True, True, True, False]))
    def prepare(self, data, valid):
        item = self.pick(data, "pending")
        if valid:
            self.record_plan(item)
        else:
            self.commit(lambda tx: requests.reject(tx, requests.get(tx, item.id), "error", "why"))
            item.state = "rejected"

    @precondition(lambda self: self.among(*UNSTARTED))
    @rule(data=st.data())
    def withdraw(self, data):
        item = self.pick(data, *UNSTARTED)
        self.commit(lambda tx: requests.withdraw(tx, item.id))
        item.state = "withdrawn"

    @precondition(lambda self: self.among("running"))
    @rule(data=st.data(), state=st.sampled_from(["completed", "failed", "paused", "paused"]))
    def end(self, data, state):
        item = self.pick(data, "running")
        pause = Pause("occurrence", "attention", "ask", clock.now()) if state == "paused" else None
        self.commit(lambda tx: lifecycle.end(tx, runs.get(tx, item.id), Ending(state, pause)))
        item.state = state

    @precondition(lambda self: self.among("running"))
    @rule(data=st.data())
    def block_on_child(self, data):
        item = self.pick(data, "running")
        pause = Pause("occurrence", "child", "sub", clock.now())
        self.commit(
            lambda tx: runs.move(tx, runs.get(tx, item.id), "paused", pause=pause, owner=None)
        )
        item.state = "blocked"

    @precondition(lambda self: self.among("paused"))
    @rule(data=st.data())
    def answer(self, data):
        item = self.pick(data, "paused")

        def record(tx):
            run = runs.get(tx, item.id)
            lifecycle.update_pause(tx, run, run.pause.answered(Answer(tx.now, "cli"), None))
            line.join_due(tx, HOME)

        self.commit(record)
        item.state, item.ready_turn = "ready", next(self.turns)

    @precondition(lambda self: self.among("blocked", *PAUSED))
    @rule(data=st.data())
    def cancel(self, data):
        item = self.pick(data, "blocked", *PAUSED)
        self.commit(lambda tx: lifecycle.cancel(tx, runs.get(tx, item.id), "Cancelled"))
        item.state = "cancelled"

    @rule(order=st.randoms(use_true_random=False))
    def deliver_wake_ups(self, order):
        for _ in range(1000):
            if not (lanes := [each for each in self.woken if isinstance(each, LaneChanged)]):
                break
            lane = order.choice(lanes)
            self.woken = [each for each in self.woken if each != lane]
            self.advance(lane)
        else:
            raise AssertionError("lanes wake each other for ever")

        room = self.starter.limit - len(self.among("running"))
        for lane in {each.lane for each in self.items}:
            waiting = self.runnable(lane)
            if waiting and room and self.free_slots(lane):
                assert waiting[0].state == "pending", f"{waiting[0]} could run, and waits"
            for each in self.among("queued", lane=lane):
                if each.overlap == "skip":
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
                assert item in waiting[: self.free_slots(lane)], f"{item} had no slot"
                passed = [e for e in waiting[: waiting.index(item)] if not self.has_rival(e)]
                assert all(e.state == "ready" for e in passed), f"{item} overtook {passed}"
                item.state = "running"
            elif item.id in skipped:
                assert item.overlap == "skip"
                assert item not in waiting[: self.free_slots(lane)] or self.has_rival(item)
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
    def the_journal_agrees(self):
        stored = dict(self.sql("SELECT id, status FROM requests"))
        stored |= dict(self.sql("SELECT id, status FROM runs"))
        as_stored = {"ready": "paused", "blocked": "paused"}
        for item in self.items:
            assert stored[item.id] == as_stored.get(item.state, item.state)
        counted = dict(self.sql("SELECT status, runs FROM run_counts WHERE runs <> 0"))
        assert counted == dict(self.sql("SELECT status, count(*) FROM runs GROUP BY status"))


TestAdmission = Admission.TestCase
TestAdmission.settings = settings(
    max_examples=int(os.environ.get("ARCHON_TEST_EXAMPLES", 120)), stateful_step_count=60
)
