"""Whether a failure is tried again, and when.

A binding's `retries` cover any failure. Two kinds of failure are retried without being asked for,
because trying again repeats no finished work: one before any step began (as when a watch's disk is
away), and an agent's usage limit. These *free* retries are counted apart, and used first.
`retries = 0` turns them off too.
"""

from collections.abc import Sequence

from archond.model.base import Record
from archond.model.binding import Controls
from archond.model.duration import duration
from archond.model.run import Run
from archond.model.step import Step

USAGE_LIMIT = "The agent's usage limit is reached"
"""How such a step's error begins. The steps around it, such as a loop group, quote that error."""
DISK_AWAY = "The disk at "
"""How the error of a run begins that could not start, or go on, for want of its watch's disk."""

FREE_BEFORE_ANY_STEP = 5
"""At the default delay they span a quarter of an hour: enough for a network or a disk to return."""
FREE_AT_USAGE_LIMIT = 12
"""At the default delay they span six hours, and a plan's limit resets within five."""
LONGEST_DELAY_SECONDS = 3600


class PlannedRetry(Record, frozen=True):
    number: int
    of: int
    is_free: bool
    delay: float


def next_retry(run: Run, steps: Sequence[Step]) -> PlannedRetry | None:
    """For a run that has just failed. `steps` are its own and those of its children."""
    controls = run.controls
    if run.receipt_id is None or run.superseded_by or controls.retries == 0:
        return None
    free = FREE_AT_USAGE_LIMIT if _met_only_the_usage_limit(steps) else 0
    began_no_step = not steps or (run.error or "").startswith(DISK_AWAY)
    for used, allowed, is_free in (
        (run.free_retries_used, FREE_BEFORE_ANY_STEP if began_no_step else free, True),
        (run.retries_used, controls.retries or 0, False),
    ):
        if used < allowed:
            return PlannedRetry(used + 1, allowed, is_free, _delay(controls, used))
    return None


def next_preparation(controls: Controls, failing_for: float) -> float | None:
    """Seconds until a request whose folder is away is prepared again, or None to give up.

    It keeps to the times of a run's retries. It goes by how long the request has been failing, and
    not by a count, so that an extra try in between (a new signal brings one) uses none up.
    """
    tries = 0 if controls.retries == 0 else FREE_BEFORE_ANY_STEP + (controls.retries or 0)
    due = 0.0
    for earlier in range(tries):
        due += _delay(controls, earlier)
        if due > failing_for + 0.001:  # Times are stored to the millisecond.
            return due - failing_for
    return None


def _delay(controls: Controls, earlier_retries: int) -> float:
    first = duration(controls.retry_delay)
    return min(first * 2.0**earlier_retries, max(first, LONGEST_DELAY_SECONDS))


def _met_only_the_usage_limit(steps: Sequence[Step]) -> bool:
    failed = [step for step in steps if step.state == "failed"]
    return bool(failed) and all(
        step.kind not in ("bash", "script") and USAGE_LIMIT in (step.error or "") for step in failed
    )
