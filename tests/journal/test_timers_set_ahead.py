from contextlib import closing

import pytest

from archond.journal import global_pause, notices, store, timers, wrong_clock
from archond.model.notice import Alert

RIGHT, AHEAD = "2027-01-05T01:00:00.000Z", "2027-01-05T03:00:00.000Z"


@pytest.mark.parametrize("saw_step", [True, False])
def test_a_pause_and_a_notice_that_were_timed_ahead_come_back(any_site, saw_step):
    any_site.archon("pause")

    def work(tx):
        tx.now = AHEAD
        global_pause.end(tx)
        global_pause.begin(tx, 600)
        tx.database.execute("INSERT INTO routes (id, held_until) VALUES ('r', :at)", {"at": AHEAD})
        notices.owe(tx, "r", Alert("subject", "test", "name", "title"))
        tx.now = RIGHT
        wrong_clock.correct_timers(tx, "home", saw_step=saw_step)
        owed, may_send_at = notices.next_due(tx, "r", "home")
        return timers.next_due(tx, "home"), owed.due_at, may_send_at

    with closing(any_site.connect()) as database:
        found = store.commit(database, work)[0]
    assert found == ("2027-01-05T01:10:00.000Z", RIGHT, RIGHT if saw_step else AHEAD)
