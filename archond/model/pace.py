"""What is usual for a trigger's runs, kept as a few numbers so that no history has to be read."""

from archond import clock
from archond.model.base import Record, made_at
from archond.model.run import Run

FAR_LONGER = 3
"""So many times the usual is no longer merely slow."""
HALF_LIFE_SECONDS = 30 * 86_400
"""Long enough to remember the one slow run that a quick job has each week or month."""

_HOUR = 3600
_DAY = 86_400


class Pace(Record, frozen=True):
    """The longest of the recent times, in seconds. Old ones fade, but only as new ones come."""

    at: float
    """When these were last faded."""
    run: float
    """From a run's start, or from a resume, to its completion or its next question or wait."""
    wait: float = 0
    """The second longest wait in line. What has happened once is not usual."""
    longest_wait: float = 0


def learn(pace: Pace | None, now: float, took: float, waited: float) -> Pace:
    """Gives an equal pace when there is nothing to store, as there is after most runs."""
    if pace is None:
        return Pace(now, took, 0, waited)
    is_fresh = abs(now - pace.at) < _DAY
    fade = 1 if is_fresh else 0.5 ** (max(0, now - pace.at) / HALF_LIFE_SECONDS)
    run, wait, longest_wait = pace.run * fade, pace.wait * fade, pace.longest_wait * fade
    # One run that hung for days, and then came through, must not blind us to the next.
    took = min(took, max(FAR_LONGER * pace.run, _HOUR))
    return Pace(
        pace.at if is_fresh else now,
        _raised(run, took),
        _raised(wait, min(waited, longest_wait)),
        _raised(longest_wait, waited),
    )


def learn_from(pace: Pace | None, run: Run, now: float) -> Pace:
    """From a run that has come to its end, or to a question or a wait, at `now`."""
    began = clock.seconds(run.executing_since)
    waited = began - made_at(run.receipt_id) if run.receipt_id and not run.resumed_at else 0
    return learn(pace, now, max(0, now - began), max(0, waited))


def _raised(known: float, seen: float) -> float:
    """A record by less than a second is not worth a write."""
    return seen if seen > known + 1 else known
