"""When to speak of an alert: at its start, daily, and at its end, but not at each swing of it.

    went wrong            came right           STEADY passes
    ──────────> wrong ─────────────────> right ─────────────> forgotten
     "start"    │   ^       "end"          │
                └───┤                      │ went wrong: "flapping"
        a day passes│                      v
         "reminder" └───────────────── flapping: swings either way in silence
                    STEADY passes          │
                    wrong: "start"         └─> STEADY passes right: "end", and forgotten

So from a start, a person hears at most twice more, and daily, until the subject has been steady for
a while. Then the last word is the truth.
"""

from typing import Literal

from msgspec.structs import replace

from archond.model.base import Record

REMINDER_SECONDS = 86_400
STEADY_SECONDS = 3 * 3600
"""Longer than the good spell of an hourly job that fails every other time."""
NEWS_SECONDS = 3600
"""How long further failed items are gathered, before one reminder tells of them all."""

Word = Literal["start", "reminder", "flapping", "end"]


class Standing(Record, frozen=True):
    """Where one subject stands. Times are seconds since the epoch."""

    is_wrong: bool
    changed_at: float
    told_at: float
    is_flapping: bool = False
    has_news: bool = False

    @property
    def is_open(self) -> bool:
        """Whether the last that people have heard is that something is wrong."""
        return self.is_wrong or self.is_flapping

    @property
    def due_at(self) -> float:
        """When `time_passed` next has something to do."""
        steady_at = self.changed_at + STEADY_SECONDS
        if not self.is_open:
            return steady_at
        remind_at = self.told_at + (NEWS_SECONDS if self.has_news else REMINDER_SECONDS)
        return min(steady_at, remind_at) if self.is_flapping else remind_at


Move = tuple[Standing | None, Word | None]
"""The new standing, or None to forget the subject, and what to say."""


def went_wrong(before: Standing | None, now: float) -> Move:
    if before is None:
        return Standing(True, now, now), "start"
    if before.is_wrong:
        return before, None
    if before.is_flapping:
        return replace(before, is_wrong=True, changed_at=now), None
    if now >= before.due_at:
        return went_wrong(None, now)
    return Standing(True, now, now, is_flapping=True), "flapping"


def got_worse(before: Standing, now: float, *, is_urgent: bool) -> Move:
    """For an alert that is open, and has more to say."""
    if is_urgent and not before.is_flapping:
        return replace(before, told_at=now, has_news=False), "start"
    return replace(before, has_news=True), None


def came_right(before: Standing, now: float) -> Move:
    if not before.is_wrong:
        return before, None
    after = replace(before, is_wrong=False, changed_at=now, has_news=False)
    return after, None if before.is_flapping else "end"


def was_settled(before: Standing) -> Move:
    """A person has dealt with it, so it is no swing, and they should hear the outcome now."""
    return None, "end" if before.is_open else None


def time_passed(before: Standing, now: float) -> Move:
    # Times in the future come from a clock that was wrong, and must not silence it until then.
    before = replace(
        before, changed_at=min(before.changed_at, now), told_at=min(before.told_at, now)
    )
    if now < before.due_at:
        return before, None
    told = replace(before, told_at=now, has_news=False)
    if now < before.changed_at + STEADY_SECONDS and before.is_flapping:
        return told, "flapping"
    if not before.is_wrong:
        return was_settled(before)
    return replace(told, is_flapping=False), "start" if before.is_flapping else "reminder"
