from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from archond import clock
from archond.config.home import Home
from archond.journal import store, triggers
from archond.triggers.file import parse_triggers
from archond.triggers.schedule.slots import fire_if_due
from tests.support.clock import at, own_clock
from tests.support.site import until
from tests.support.triggers import define, ran, receipts


def test_a_slot_fires_on_time_after_the_machine_has_slept(site):
    set_clock = own_clock(site, "05T01:00")
    site.serve()
    define(site, "nine", "--cron", "0 9 * * *", "--timezone", "UTC", "--map", "n=/time")
    set_clock("05T08:59:59")
    assert ran(site, 1) == ["2027-01-05T09:00:00.000Z"]
    assert site.sql("SELECT received_at FROM receipts")[0][0] >= "2027-01-05T09:00"


def test_no_slot_is_lost_or_doubled_by_crashes(any_site):
    site = any_site
    define(site, "tick", "--every", "1s", "--overlap", "queue", run="true")
    for _ in range(3):
        count, daemon = len(receipts(site)), site.serve(host=None)
        until(lambda count=count: len(receipts(site)) > count)
        daemon.kill()
    slots = [
        clock.seconds(slot) for (slot,) in site.sql("SELECT occurred_at FROM receipts ORDER BY seq")
    ]
    ((fired, missed, enabled_at),) = site.sql("SELECT fired, missed, enabled_at FROM triggers")
    assert len(set(slots)) == len(slots) == fired
    assert fired + missed == round(slots[-1] - clock.seconds(enabled_at))


class Timer:
    """A trigger on a real journal, asked at times that the test chooses."""

    def __init__(self, site, keys, *, host="lab", binding=""):
        self.home, self.host = Home(site.home), host
        self.home.create()
        if url := site.env.get("DATABASE_URL"):
            self.home.dotenv.write_text(f'DATABASE_URL="{url}"')
        text = f"[[bindings]]\nname='b'\ncwd='/'\nrun='true'\noverlap='queue'\n{binding}\n"
        self.config = parse_triggers(f"{text}[[triggers]]\nname='t'\nbinding='b'\n{keys}", "")
        self.trigger = self.config.trigger("t")

    def commit(self, work):
        with closing(store.open_journal(self.home)) as database:
            return store.commit(database, work)[0]

    def ask(self, moment):
        def work(tx):
            tx.now = clock.stamp(at(moment))
            bound = self.config.bind(tx, self.home, self.host, self.trigger)
            due = fire_if_due(tx, bound, self.trigger)
            return triggers.get(tx, bound.source).fired, clock.stamp(due)[8:16]

        return self.commit(work)


MINUTELY = "type='schedule'\ncron='* * * * *'\n"


@pytest.mark.parametrize(("binding", "runs"), [("host='a'", 1), ("", 3)])
def test_a_slot_fires_once_for_each_host_that_would_run_it(any_site, binding, runs):
    timers = [Timer(any_site, MINUTELY, host=host, binding=binding) for host in "aabbcc"]
    for timer in timers:
        timer.ask("05T01:00:30")
    with ThreadPoolExecutor(len(timers)) as pool:
        assert set(pool.map(lambda timer: timer.ask("05T01:01"), timers)) == {(1, "05T01:02")}
    assert len(receipts(any_site)) == runs
