"""Real bash runs no value that a script accepts. ARCHON_TEST_SIZE sets the number of scripts."""

import os
from random import Random

import pytest

from archond.workflow.language.bash.builtins import BUILTINS
from tests.support.bash_scripts import (
    EVALUATING,
    HOSTILE,
    SAFE,
    Range,
    builtins,
    lines_of,
    random_script,
)

SIZE = int(os.environ.get("ARCHON_TEST_SIZE", 150))
MARKDOWN = '# It\'s done\n\n- `a[$(pwn)]` "b" *c*; $HOME \\ é\n'


@pytest.fixture
def bash(tmp_path):
    return Range(tmp_path)


def test_each_builtin_of_this_bash_has_a_rule():
    assert builtins().keys() <= BUILTINS.keys()


def test_a_place_that_runs_values_accepts_none_that_it_runs(bash):
    wrong = []
    for place in lines_of(EVALUATING):
        script = place.replace("§", "$INPUTS_X")
        accepted = [value for value in HOSTILE if bash.accepts(script, value)]
        wrong += [(script, value) for value in accepted if bash.runs(script, value)]
        likeliest = sorted(set(HOSTILE) - set(accepted), key=lambda v: (v[:2] != "a[", len(v)))
        if not any(bash.runs(script, value) for value in likeliest):
            wrong.append((script, "ran no value"))
    assert not wrong


def test_a_safe_place_accepts_any_text(bash):
    scripts = [place.replace("§", "$INPUTS.x") for place in lines_of(SAFE)]
    assert [s for s in scripts if not all(bash.accepts(s, v) for v in [MARKDOWN, *HOSTILE])] == []
    assert [s for s in scripts if bash.runs(s, MARKDOWN) or bash.runs(s, "a[$(pwn)]")] == []


@pytest.mark.timeout(max(120, SIZE))
def test_made_up_scripts_run_no_value_that_they_accept(bash):
    ran, tried, stopped = [], 0, 0
    for seed in range(SIZE):
        script = random_script(random := Random(seed))
        accepted = [value for value in HOSTILE if bash.accepts(script, value)]
        if len(accepted) > 4:
            accepted = random.sample(accepted, 3) + [v for v in accepted if v == "a[$(pwn)]"]
        ran += [(seed, script, value) for value in accepted if bash.runs(script, value)]
        tried += len(accepted)
        stopped += not bash.accepts(script, "a[$(pwn)]") and bash.runs(script, "a[$(pwn)]")
    print(f"{SIZE} scripts, {tried} runs of accepted values, {stopped} scripts rightly refused")
    assert not ran
    assert tried > SIZE and stopped > SIZE / 20
