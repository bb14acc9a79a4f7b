"""A binding's `timeout`: a clock that runs while a run is executed, and stands still otherwise.

    a first start, a retry or a resume    the deadline is the whole timeout away
    a pause                               what is left is kept, and there is no deadline
    going on from the pause               the deadline is that much away
    a daemon takes the run over           the deadline stays

While no daemon runs, a step goes on and so does the clock. Once the last running step has ended,
nothing can start the next, and that wait counts as a pause.
"""

from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.model.duration import duration
from archond.model.run import Run


def timed(run: Run, now: Timestamp, *, ends_execution: bool = False) -> Run:
    """A run that has just been made or moved, with its clock set."""
    if run.controls.timeout is None:
        return run
    if run.status == "running" and run.deadline is None:
        return replace(run, deadline=clock.after(now, seconds_left(run, now)))
    if run.status == "paused" and not run.retry_at:
        return replace(run, deadline=None, seconds_left=seconds_left(run, now))
    if ends_execution or run.status == "failed":
        return replace(run, deadline=None, seconds_left=None)
    return run


def seconds_left(run: Run, now: Timestamp) -> float:
    """Never more than it had when it last went on, though the clock was ahead at that moment."""
    assert run.controls.timeout is not None
    had = duration(run.controls.timeout) if run.seconds_left is None else run.seconds_left
    return min(had, _between(now, run.deadline)) if run.deadline else had


def deadline_after_idling(run: Run, since: Timestamp | None, now: Timestamp) -> Timestamp | None:
    """For a run that is taken over, and of which nothing has run `since` then."""
    if run.deadline is None or since is None:
        return run.deadline
    return clock.after(run.deadline, max(0, _between(max(since, run.last_activity_at), now)))


def timed_out(run: Run) -> str:
    return f"Timed out: it took longer than its timeout of {run.controls.timeout}, and was stopped"


def _between(earlier: Timestamp, later: Timestamp) -> float:
    return clock.seconds(later) - clock.seconds(earlier)
