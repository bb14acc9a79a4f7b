"""Durations as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archond.model.duration import check_duration, duration, duration_in_words

SPELLINGS = {
    604_800: ["w", "W", "wk", "week", "Weeks"],
    86_400: ["d", "D", "day", "days"],
    3600: ["h", "H", "hr", "hrs", "hour", "HOURS"],
    60: ["m", "min", "Min", "mins", "minute", "minutes"],
    1: ["s", "S", "sec", "secs", "second", "seconds"],
}
gaps = st.sampled_from(["", " ", "\xa0"])


@given(
    st.dictionaries(st.sampled_from(list(SPELLINGS)), st.integers(0, 999), min_size=1), st.data()
)
def test_parts_add_up_in_any_spelling(counts, data):
    text = "".join(
        f"{counts[unit]}{data.draw(gaps)}{data.draw(st.sampled_from(words))}{data.draw(gaps)}"
        for unit, words in SPELLINGS.items()
        if unit in counts
    )
    assert duration(text) == sum(unit * count for unit, count in counts.items())


@pytest.mark.parametrize(
    ("text", "seconds", "words"),
    [
        ("1H", 3600, "hour"),
        ("90m", 5400, "90 minutes"),
        ("1H30M", 5400, "1 hour 30 minutes"),
        ("1.5h", 5400, "1.5 hours"),
        ("1.1h", 3960, "1.1 hours"),
        (".5 d", 43_200, "0.5 days"),
        ("100ms", 0.1, "100 milliseconds"),
    ],
)
def test_value_and_words(text, seconds, words):
    assert (duration(text), duration_in_words(text)) == (seconds, words)


@pytest.mark.parametrize(
    "text", ["", "30", "h", "1h30", "1,5h", "-1h", "1m1h", "1h1h", "1mo", "1M", "1y", "1e3s", "٣h"]
)
def test_what_is_unclear_is_refused_with_a_fix(text):
    with pytest.raises(ValueError, match=r"^every = .* is not a duration: .*write "):
        check_duration("every", text, "1s")


@given(st.text("0123456789.dhms ", max_size=30))
def test_whatever_passes_the_check_is_in_range(text):
    try:
        check_duration("every", text, "1s", "1d")
    except ValueError as error:
        assert str(error).startswith("every = ")
    else:
        assert 1 <= duration(text) <= 86_400
