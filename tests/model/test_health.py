"""The health rule and what it learns, with time in hand."""

import math
import random

import pytest
from msgspec.structs import replace

from archond.model.global_pause import GlobalPause
from archond.model.health import Facts, LiveRun, Waiting, judge
from archond.model.pace import Pace, learn
from archond.model.refusals import Refusal

MINUTE, HOUR, DAY = 60, 3600, 86_400
WELL = Facts(name="backup", enabled_at=0, has_fired=True)

TROUBLES = {
    "unavailable": {"missing": ["/nas does not exist"]},
    "stuck": {"running": LiveRun("r1", "backup", "running", 0)},
    "blocked": {"waiting": Waiting(0, LiveRun("r2", "deploy", "asking", 0, is_own=False))},
    "failing": {"open_failures": 2},
    "refusing": {"refused": Refusal("wrong_signature", 3, "")},
    "overdue": {"expect_every": HOUR},
    "missed": {"missed_slot": "2027-01-05T03:30:00.000Z"},
    "paused": {"pause": GlobalPause("", None)},
    "retrying": {"retry_at": "2027-01-05T03:30:00.000Z"},
}


def own_run(since, pace=None, doing="running"):
    return LiveRun("r1", "backup", doing, since, pace=pace)


def first_alert(facts):
    """When the rule first calls for an alert, if no fact changes."""
    return judge(facts, 0).changes_at


def test_a_trigger_has_each_of_its_troubles_as_a_concern_and_the_gravest_as_its_status():
    dice = random.Random(1)
    for _ in range(300):
        chosen = [status for status in TROUBLES if dice.random() < 0.3]
        facts = replace(WELL, **{k: v for each in chosen for k, v in TROUBLES[each].items()})
        health = judge(facts, DAY)
        assert [concern.status for concern in health.concerns] == chosen
        assert health.status == [*chosen, "active"][0]
        assert judge(replace(facts, has_daemon=False), DAY).status != "active"
        assert judge(replace(facts, enabled=False), DAY).concerns == []


def test_time_changes_a_verdict_exactly_when_the_rule_said_that_it_would():
    dice = random.Random(2)
    for _ in range(300):
        pace = dice.choice([None, Pace(0, dice.uniform(0, HOUR), dice.uniform(0, HOUR))])
        run = own_run(dice.uniform(0, HOUR), pace)
        facts = replace(
            WELL,
            pace=pace,
            period=dice.choice([None, 2, MINUTE, DAY]),
            expect_every=dice.choice([None, dice.uniform(1, DAY)]),
            running=run,
            waiting=dice.choice([None, Waiting(dice.uniform(0, HOUR), run)]),
        )
        health = judge(facts, 0)
        assert health.status == "active"
        while (at := health.changes_at) < math.inf:
            assert len(judge(facts, at - 0.01).concerns) == len(health.concerns)
            later = judge(facts, at)
            assert len(later.concerns) > len(health.concerns)
            health = later
        assert health.status == "stuck"


@pytest.mark.parametrize(
    ("period", "limit"), [(2, 15), (MINUTE, 3 * MINUTE), (DAY, HOUR), (None, HOUR)]
)
def test_a_first_run_that_holds_up_the_next_is_stuck_after_three_periods_or_an_hour(period, limit):
    facts = replace(WELL, period=period, running=own_run(0), waiting=Waiting(2, own_run(0)))
    assert first_alert(facts) == 2 + limit
    (concern,) = judge(facts, 2 + limit).concerns
    assert (concern.status, concern.alert, concern.path) == ("stuck", "stuck", "runs/r1")


def test_a_wait_behind_a_question_names_the_run_that_asks():
    asking = LiveRun("r2", "deploy", "asking", -DAY, is_own=False)
    (concern,) = judge(replace(WELL, period=DAY, waiting=Waiting(0, asking)), HOUR).concerns
    assert "deploy's run r2, which waits for an answer" in concern.detail
    assert (concern.status, concern.alert) == ("blocked", "stuck")


def test_a_queue_that_moves_and_a_wait_for_a_retry_are_not_stuck():
    assert judge(replace(WELL, waiting=Waiting(0, own_run(DAY - 5))), DAY).status == "active"
    assert first_alert(replace(WELL, waiting=Waiting(0, own_run(0, doing="retrying")))) == math.inf


def test_a_webhook_that_never_took_a_delivery_shows_its_refusals_and_wakes_nobody():
    health = judge(replace(WELL, has_fired=False, **TROUBLES["refusing"]), 0)
    assert (health.status, health.concerns[0].alert) == ("refusing", None)


def alerts_over(durations, period):
    """Which runs of a job that coalesces are called stuck. Each has a request behind it."""
    now, pace, waited, alerted = 0, None, 0, []
    for number, took in enumerate(durations):
        run = own_run(now, pace)
        facts = replace(WELL, period=period, pace=pace, running=run)
        if took > period:
            facts = replace(facts, waiting=Waiting(now + period, run))
        if judge(facts, now + took).status == "stuck":
            alerted.append(number)
        pace = learn(pace, now + took, took, waited)
        waited, now = max(0, took - period), now + max(took, period)
    return alerted


def test_a_job_that_is_merely_slow_is_told_of_at_most_once_and_a_hang_always():
    dice = random.Random(3)
    for _ in range(100):
        period, usual = dice.choice([2, MINUTE, HOUR, DAY]), 10 ** dice.uniform(-1, 4.5)
        durations = [usual * dice.uniform(0.6, 1.4) for _ in range(100)]
        assert alerts_over(durations, period) in ([], [0])
        assert alerts_over([*durations, 5 * usual + HOUR], period)[-1] == 100


def test_a_weekly_slow_run_is_remembered_and_one_freak_is_not_taken_for_usual():
    week = [3] * 167 + [40 * MINUTE]
    assert alerts_over(week * 10, HOUR) == [167]
    assert alerts_over([60] * 5 + [3 * DAY, 60, 4 * HOUR], DAY) == [5, 7]


def test_a_long_wait_is_usual_only_once_it_has_happened_twice():
    pace = learn(learn(None, 0, 60, 0), DAY, 60, 5 * HOUR)
    assert pace.wait == 0
    assert learn(pace, 2 * DAY, 60, 4 * HOUR).wait == 4 * HOUR
    assert learn(pace, DAY + 60, 60.5, 0.5) == pace
