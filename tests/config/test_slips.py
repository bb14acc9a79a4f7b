"""Which unknown keys count as a slip for a known one."""

import string

from hypothesis import given
from hypothesis import strategies as st

from archond.config.slips import slip_for

KNOWN = ["id", "when", "timeout", "depends_on", "maxBudgetUsd"]


@given(st.sampled_from(KNOWN[1:]), st.sampled_from(string.ascii_letters), st.data())
def test_any_one_typo_in_any_style_is_a_slip(key, letter, data):
    at = data.draw(st.integers(0, len(key) - 2))
    head, tail = key[:at], key[at:]
    typos = [tail, tail[1:], letter + tail, letter + tail[1:], tail[1] + tail[0] + tail[2:]]
    typed = head + data.draw(st.sampled_from(typos))
    styled = data.draw(st.sampled_from([typed, typed.upper(), typed.replace("_", "-")]))
    assert slip_for(styled, KNOWN) == key


def test_other_words_are_no_slips():
    words = ["if", "idx", "why", "time", "timeline", "deploys", "", "x" * 10**6]
    assert [slip_for(word, KNOWN) for word in words] == [None] * len(words)


def test_the_nearest_key_wins():
    assert slip_for("Inputs", ["input", "inputs"]) == "inputs"
