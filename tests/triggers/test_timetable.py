from datetime import datetime
from itertools import islice, takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond import clock
from archond.triggers.schedule.timetable import MAX_COUNTED_SLOTS, DueSlot, timetable


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


def slots(start, count, *, every=None, time=None, cron=None, zone="UTC"):
    found = islice(timetable(every, time, cron, zone).slots(at(start)), count)
    return [clock.stamp(slot)[5:16] for slot in found]


def test_a_daily_job_runs_once_on_both_days_of_change():
    zone = "America/New_York"
    spring = ["03-13T07:30", "03-14T07:00", "03-15T06:30"]
    assert slots("2027-03-13T00:00", 3, cron="30 2 * * *", zone=zone) == spring
    assert slots("2027-03-13T00:00", 3, every="1d", time="02:30", zone=zone) == spring
    autumn = ["11-07T05:30", "11-08T06:30"]
    assert slots("2027-11-07T00:00", 2, cron="30 1 * * *", zone=zone) == autumn
    assert slots("2027-11-07T06:10", 1, cron="30 1 * * *", zone=zone) == autumn[1:]


def test_a_frequent_job_loses_no_hour():
    found = slots("2027-10-31T00:44", 6, cron="*/15 * * * *", zone="Europe/London")
    assert [slot[6:] for slot in found] == ["00:45", "01:00", "01:15", "01:30", "01:45", "02:00"]


def test_every_few_days_keeps_its_time_of_day():
    found = slots("2027-03-25T12:00", 3, every="2d", time="9:00", zone="Europe/Berlin")
    assert found == ["03-26T08:00", "03-28T07:00", "03-30T07:00"]


def test_many_overdue_slots_are_one_firing():
    for table in (timetable(None, None, "* * * * *", "UTC"), timetable("1m", None, None, "UTC")):
        firing = table.catch_up(at("2027-01-01T01:00"), at("2027-01-01T09:00:30"))
        assert firing == DueSlot(at("2027-01-01T09:00"), 480, at("2027-01-01T09:01"))


def test_counting_stops_after_a_very_long_outage():
    now = at("2037-01-01T00:00:30")
    firing = timetable(None, None, "* * * * *", "UTC").catch_up(at("2027-01-01T00:00"), now)
    assert firing.missed > MAX_COUNTED_SLOTS
    assert firing.next_due == now + 30


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    keys=st.sampled_from(
        [
            (None, None, "0,30 0-3 * * *"),
            (None, None, "*/20 * * * *"),
            (None, None, "@hourly"),
            ("2d", "02:15", None),
            ("45m", None, None),
        ]
    ),
    change=st.sampled_from(
        [
            ("Europe/Berlin", "2027-03-28"),
            ("Europe/Berlin", "2027-10-31"),
            ("Australia/Lord_Howe", "2027-10-02"),
            ("America/Santiago", "2027-04-04"),
        ]
    ),
    naps=st.lists(st.integers(-600, 30_000), min_size=1, max_size=20),
)
def test_however_it_sleeps_each_slot_is_fired_or_counted_once(keys, change, naps):
    table = timetable(*keys, change[0])
    start = now = latest = at(f"{change[1]}T00:00") - 40_000
    due, accounted, fired = next(table.slots(start)), 0, []
    for nap in naps:
        now += nap
        latest = max(latest, now)
        if due <= now:
            firing = table.catch_up(due, now)
            due, accounted = firing.next_due, accounted + 1 + firing.missed
            fired.append(firing.slot)
    expected = list(takewhile(lambda slot: slot <= latest, table.slots(start)))
    assert accounted == len(expected)
    assert fired == sorted(set(fired) & set(expected))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ((None, None, "@daily", "UTC"), "At 00:00 every day (UTC)"),
        (("3d", "03:30", None, "Europe/Berlin"), "At 03:30 every 3 days (Europe/Berlin)"),
        (("15m", None, None, "UTC"), "Every 15 minutes"),
        (("1h", None, None, "UTC"), "Every hour"),
    ],
)
def test_a_timetable_in_words(keys, words):
    assert timetable(*keys).in_words() == words
