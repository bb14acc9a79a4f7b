"""The time by which history is aged."""

from contextlib import closing

import pytest

from archond import clock
from archond.journal import homes, store

DAY = 86_400


@pytest.mark.parametrize(
    ("readings", "trusted"),
    [
        ([0.5, 1.25], [0.5, 1.25]),
        ([400, 400.5, 0.5], [0, 0, 0.5]),
        ([400, 0.5, 407], [0, 0.5, 0.5]),
        ([400, 406, 407.5, 408], [0, 0, 407.5, 408]),
        ([30, 60, 90], [0, 37, 67]),
        ([400, 5, 12], [0, 0, 12]),
        ([-400, 0], [-400, -400]),
    ],
)
def test_a_jump_counts_only_once_the_clock_has_gone_on_from_it(bare_home, readings, trusted):
    def on_day(day, work):
        def at_that_time(tx):
            tx.now = clock.stamp((20_000 + day) * DAY)
            return work(tx)

        return store.commit(database, at_that_time)[0]

    with closing(store.open_journal(bare_home)) as database:
        on_day(0, lambda tx: homes.set_location(tx, "home", homes.Location("/")))
        found = [on_day(day, lambda tx: homes.trusted_time(tx, "home")) for day in readings]
    assert found == [clock.stamp((20_000 + day) * DAY) for day in trusted]
