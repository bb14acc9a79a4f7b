"""The ledger's rules, on both stores, with the clock in hand."""

import random
import re
import time
from contextlib import closing

import pytest

from archond import clock
from archond.config.home import Home
from archond.journal import alerts, failures, notices, routes, store
from archond.journal.transaction import queries_in
from archond.model.notice import Alert
from tests.support.notices import pause


class Ledger:
    def __init__(self, database):
        self.database = database
        self.time = time.time()
        self.do(routes.add, "chat:a", "home")

    def do(self, function, *args, **more):
        def work(tx):
            tx.now = clock.stamp(max(self.time, time.time()))
            return function(tx, *args, **more)

        return store.commit(self.database, work)[0]

    def claim(self, home="home", route="chat:a"):
        return self.do(notices.claim, route, home)

    def drain(self, route="chat:a"):
        sent = []
        while self.do(notices.next_due, route, "home"):
            if entry := self.claim(route=route):
                self.do(notices.record_sent, entry, None)
                sent.append(entry.notice)
            self.time += 1
        return sent


@pytest.fixture
def ledger(any_site, monkeypatch):
    if url := any_site.env.get("DATABASE_URL"):
        monkeypatch.setenv("DATABASE_URL", url)
    with closing(store.open_journal(Home(any_site.home))) as database:
        yield Ledger(database)


def alert(subject):
    return Alert(subject, "failed", subject, f"{subject} failed")


def test_a_lease_keeps_other_homes_out_until_it_ends_but_not_a_restart(ledger):
    ledger.do(alerts.raise_alert, alert("a"))
    assert ledger.claim("home")
    assert ledger.claim("other") is None
    assert ledger.claim("home")
    ledger.time += notices.LEASE_SECONDS + 30
    assert ledger.claim("other")


def test_a_rate_limit_binds_every_home_and_every_notice(ledger):
    ledger.do(alerts.raise_alert, alert("a"))
    ledger.do(notices.record_failure, ledger.claim(), "slow down", 600)
    ledger.do(alerts.raise_alert, alert("b"))
    ledger.do(routes.report, ["chat:a"], "home", "active", None)
    ledger.time += 590
    assert ledger.claim("home") is ledger.claim("other") is None
    ledger.time += 40
    assert len(ledger.drain()) == 2


def test_a_question_that_was_answered_before_it_could_be_sent_is_not_asked(ledger, any_site):
    answered, open_one = pause(any_site), pause(any_site)
    any_site.archon("workflow", "approve", answered)
    assert [notice.run_id for notice in ledger.drain()] == [open_one]


def test_whatever_happens_a_route_hears_trouble_and_recovery_in_turn(ledger):
    dice, broken, heard = random.Random(7), set(), []
    for _ in range(400):
        subject, roll = dice.choice("abc"), dice.random()
        if roll < 0.3:
            ledger.do(alerts.raise_alert, alert(subject))
            broken.add(subject)
        elif roll < 0.6:
            ledger.do(alerts.clear_alert, subject, by_person=True)
            broken.discard(subject)
        elif entry := ledger.claim():
            if roll < 0.8:
                ledger.do(notices.record_failure, entry, "down", 0)
            else:
                ledger.do(notices.record_sent, entry, None)
                heard.append(entry.notice)
        ledger.time += 5
        assert ledger.do(lambda tx: tx.value("routes.waiting", id="chat:a")) <= 3 * 5
    heard += ledger.drain()
    for subject in "abc":
        story = "".join(notice.kind[0] for notice in heard if notice.subject == subject)
        assert re.fullmatch("(fr)+f" if subject in broken else "(fr)+", story)


def test_a_new_route_hears_of_what_is_still_wrong_and_old_failures_are_forgotten(ledger):
    ledger.do(alerts.raise_alert, alert("watched"), "a watch")
    ledger.do(alerts.raise_alert, alert("run"))
    ledger.do(routes.add, "chat:b", "home")
    assert [notice.subject for notice in ledger.drain("chat:b")] == ["watched"]
    assert len(ledger.drain()) == 2

    ledger.time += failures.REMEMBERED_SECONDS + 60
    ledger.do(lambda tx: failures.forget_old(tx, tx.now))
    for subject in ("watched", "run"):
        ledger.do(alerts.raise_alert, alert(subject))
    assert [notice.subject for notice in ledger.drain()] == ["run"]


def test_no_query_reads_through_a_table_that_can_be_long(site):
    with closing(store.open_journal(Home(site.home))) as database:
        for file in ("notices", "routes", "alerts", "failures"):
            for name, sql in queries_in(file).items():
                values = dict.fromkeys(re.findall(r":(\w+)", sql), "1")
                explained = database.execute(f"EXPLAIN QUERY PLAN {sql}", values).fetchall()
                plan = [row[3] for row in explained]
                scans = [step for step in plan if re.match(r"SCAN (?!route)\w+$", step)]
                by_route_alone = [step for step in plan if "notices_due" in step]
                assert not scans, name
                assert not by_route_alone or name in ("next", "retry_now", "waiting"), name
