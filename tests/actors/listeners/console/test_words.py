import pytest

from actors.listeners.console.words import reason


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("invalid_json", "its body is not JSON"),
        ("invalid_json; fetched from GitHub", "its body is not JSON; fetched from GitHub"),
        ("invalid_payload: no `ref`", "its body is not what this sender sends: no `ref`"),
        ("retry 1 of 3 is due: ping", "retry 1 of 3 is due: ping"),
    ],
)
def test_only_the_code_that_begins_a_reason_becomes_words(stored, shown):
    assert reason(stored) == shown
