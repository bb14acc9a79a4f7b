import pytest
from msgspec.structs import replace

from archond.model.binding import Controls
from archond.model.plan import Plan
from archond.model.rate import Rate, parse_rate
from archond.model.retry import next_preparation, next_retry
from archond.model.run import Run
from archond.model.step import Step
from archond.workflow.agents.turn import AgentFailed

RUN = Run(
    id="run",
    status="running",
    user_id="user",
    plan=Plan("work", "digest", "/", "/", "/", "/"),
    home="home",
    resource="resource",
    receipt_id="receipt",
    started_at="",
    last_activity_at="",
)


def failed(kind, error):
    return Step("step", kind, "failed", "", error=error)


def at_limit(words="Claude AI usage limit reached|1763307600", kind="prompt"):
    return failed(kind, str(AgentFailed(words)))


def delays(steps, run=RUN, **controls):
    run, found = replace(run, controls=Controls(**controls)), []
    while retry := next_retry(run, steps):
        used = "free_retries_used" if retry.is_free else "retries_used"
        run = replace(run, **{used: retry.number})
        found.append(retry.delay)
    return found


def test_the_delay_doubles_to_an_hour():
    steps = [failed("bash", "exit 1")]
    assert delays(steps) == []
    assert delays(steps, retries=9) == [30, 60, 120, 240, 480, 960, 1920, 3600, 3600]
    assert delays(steps, retries=2, retry_delay="1d") == [86_400, 86_400]


def test_free_retries_come_first_and_only_for_unattended_runs():
    assert delays([], retries=1) == [30, 60, 120, 240, 480, 30]
    assert delays([], retries=0) == delays([], replace(RUN, receipt_id=None)) == []


@pytest.mark.parametrize(
    "words",
    [
        "You've hit your limit · resets 4pm",
        "You've hit your weekly limit · resets Nov 20, 9am",
        "5-hour limit reached ∙ resets 3pm",
        "You've hit your usage limit. Try again at 3:40 PM.",
    ],
)
def test_a_usage_limit_is_retried_until_it_must_have_reset(words):
    assert sum(delays([at_limit(words)])) > 5 * 3600


@pytest.mark.parametrize(
    "steps",
    [
        [at_limit(), failed("bash", "exit 1")],
        [at_limit(kind="bash")],
        [at_limit("Credit balance is too low")],
    ],
)
def test_no_other_failed_step_is_repeated_unasked(steps):
    assert delays(steps) == []


def test_a_preparation_keeps_its_times_whatever_is_tried_in_between():
    times = (0, 10, 30, 929, 930)
    assert [next_preparation(Controls(), at) for at in times] == [30, 20, 60, 1, None]
    assert next_preparation(Controls(retries=0), 0) is None


@pytest.mark.parametrize("text", ["10/1h", "10/h", " 10 / 60m "])
def test_a_rate_as_people_write_it(text):
    assert parse_rate(text) == Rate(10, 3600)


@pytest.mark.parametrize("text", ["", "10", "0/1h", "10001/1h", "-1/1h", "1/0s", "1/", "1/x"])
def test_a_wrong_rate_is_named(text):
    with pytest.raises(ValueError, match="rate"):
        Controls(rate=text)
