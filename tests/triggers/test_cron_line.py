"""Cron lines as people type them."""

import calendar
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archond.triggers.schedule.timetable import timetable

DAYS = [calendar.day_name[(number - 1) % 7] for number in range(8)]


def slots(cron):
    return list(islice(timetable(None, None, cron, "UTC").slots(0), 20))


@given(st.integers(1, 7), st.integers(0, 7), st.integers(1, 12), st.data())
def test_names_mean_their_numbers(first, last, month, data):
    def typed(name):
        short = name[: data.draw(st.integers(3, 9))]
        return data.draw(st.sampled_from([short, short.upper(), short.lower()]))

    joint = "-" if first < last else data.draw(st.sampled_from([",", ", "]))
    days = f"{typed(DAYS[first])}{joint}{typed(DAYS[last])}"
    line = f"0 7 {data.draw(st.sampled_from('*?'))} {typed(calendar.month_name[month])} {days}"
    assert slots(line) == slots(f"0 7 * {month} {first}{joint.strip()}{last}")


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("0 7 15 * ?", "0 7 15 * *"),
        ("0 0 7 ? * Friday#2", "0 7 * * 5#2"),
        ("0 7 * * Sunday-Sunday", "0 7 * * 0"),
        ("0\xa07 L * *", "0 7 L * *"),
    ],
)
def test_other_spellings(typed, plain):
    assert slots(typed) == slots(plain)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("0 0 7 ? * 2", "Name the day"),
        ("0 12 * * ? *", "Bad month"),  # The sixth field of Amazon's lines is the year.
        ("? 7 * * *", "Bad minute"),
        ("0 7 * * Monkey", "Bad day-of-week"),
    ],
)
def test_what_could_be_misread_is_refused(typed, message):
    with pytest.raises(ValueError, match=message):
        slots(typed)
