from msgspec.structs import replace

from archond import clock
from archond.model.binding import Controls
from archond.model.pause import Pause
from archond.model.plan import Plan
from archond.model.run import Run
from archond.model.timeout import deadline_after_idling, seconds_left, timed

at = clock.stamp
NEW = Run(
    id="r",
    status="running",
    user_id="u",
    plan=Plan("w", "", "/", "/", "/", "/"),
    home="h",
    resource="r",
    controls=Controls(timeout="100s"),
    started_at=at(0),
    last_activity_at=at(0),
)


def paused(run, kind, now):
    pause = Pause("p", kind, "", at(now), resume_at=at(now))
    return timed(replace(run, status="paused", pause=pause), at(now), ends_execution=True)


def continued(run, now):
    return timed(replace(timed(replace(run, status="pending"), at(now)), status="running"), at(now))


def test_the_clock_stands_still_in_a_pause_and_starts_anew_for_a_retry():
    run = timed(NEW, at(0))
    assert run.deadline == at(100)
    run = continued(paused(run, "gate", 30), 1000)
    assert run.deadline == at(1070)
    assert continued(run, 1050).deadline == at(1070)
    assert continued(paused(run, "retry", 1060), 2000).deadline == at(2100)


def test_idle_time_is_given_back_once():
    run = timed(NEW, at(0))
    assert deadline_after_idling(run, None, at(500)) == at(100)
    assert deadline_after_idling(run, at(40), at(500)) == at(560)
    run = replace(run, deadline=at(560), last_activity_at=at(500))
    assert deadline_after_idling(run, at(40), at(510)) == at(570)


def test_a_clock_that_was_ahead_at_the_start_gives_it_no_more_time():
    run = timed(NEW, at(7200))
    assert seconds_left(run, at(10)) == 100
    assert continued(paused(run, "gate", 30), 1000).deadline == at(1100)
