"""The timeline's shortcut for frequent schedules gives the hours that counting each slot would."""

from itertools import groupby, takewhile

import pytest

from archond import clock
from archond.journal.triggers import Progress
from archond.operations.triggers.timeline import HOUR, HOURS, _due_hours
from archond.operations.triggers.upcoming import times_of
from archond.triggers.schedule import Schedule

NOW = clock.seconds("2027-03-27T16:40:10.000Z")
"""Berlin's clocks change in the night that follows."""


@pytest.mark.parametrize(
    "keys",
    [
        {"cron": line, "timezone": "Europe/Berlin"}
        for line in ("* 9-17 * * *", "30 2 * * *", "0 * * * *")
    ]
    + [{"every": "5m"}, {"every": "7h"}],
    ids=str,
)
def test_each_hour_in_which_it_is_due(keys):
    trigger, progress = Schedule(name="a", binding="a", enabled=True, **keys), Progress("source")
    start = (NOW // HOUR - 24) * HOUR
    hours = (int((clock.seconds(at) - start) // HOUR) for at in times_of(trigger, progress, NOW))
    wanted = [(hour, len([*alike]) > 1) for hour, alike in groupby(takewhile(HOURS.__gt__, hours))]
    found = [(each.period, each.has_others) for each in _due_hours(trigger, progress, start, NOW)]
    assert found == wanted != []
