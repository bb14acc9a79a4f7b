"""A mistake in triggers.toml is told with its fix."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archond.errors import ConfigError
from archond.triggers.file import parse_triggers

BINDING = '[[bindings]]\nname = "job"\ncwd = "/srv"\nrun = "true"\n'
SCHEDULE = f'{BINDING}[[triggers]]\nname = "t"\ntype = "schedule"\nbinding = "job"\nevery = "1h"\n'


def fix_for(text):
    with pytest.raises(ConfigError) as raised:
        parse_triggers(text, "triggers.toml")
    return raised.value.hint


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        (BINDING + "ENV-FILE = '/a'", "did you mean 'env_file'?"),
        (BINDING + "command = 'a'", "did you mean 'run'?"),
        (BINDING + "WorkingDirectory = '/a'", "did you mean 'cwd'?"),
        (BINDING + "cron = '@daily'", '`cron` is for a trigger with type = "schedule"'),
        (SCHEDULE + "schedule = '@daily'", "did you mean 'cron'?"),
        (SCHEDULE + "tz = 'UTC'", "did you mean 'timezone'?"),
        (SCHEDULE + "overlap = 'skip'", "write `overlap` in a binding, under [[bindings]]"),
        (SCHEDULE + "debounce = '1s'", '`debounce` is for a trigger with type = "watch"'),
        ("host = “a”", "that is a left double quotation mark, U+201C: type a straight quote"),
        ("\u200bhost = 'a'", "that is a zero width space, U+200B: remove it"),
        ("host = a", None),
    ],
)
def test_the_fix(text, fix):
    assert fix_for(text) == fix


@given(st.sampled_from([at for at, each in enumerate(SCHEDULE) if each in " \n"]))
def test_a_no_break_space_is_named_wherever_it_stands(at):
    text = f"{SCHEDULE[:at]}\xa0{SCHEDULE[at:]}"
    assert fix_for(text) == "that is a no-break space, U+00A0: type a plain space"
