"""A time in the past as people type it: `2h` ago, `2027-01-02`, or `2027-01-02 09:30`."""

from contextlib import suppress
from datetime import datetime

from archond import clock
from archond.clock import Timestamp
from archond.errors import Invalid
from archond.model.duration import duration


def moment(key: str, text: str | None, now: Timestamp) -> Timestamp | None:
    """A time without a zone is in this process's."""
    if text is None:
        return None
    with suppress(ValueError, OverflowError, OSError):
        return clock.after(now, -duration(text.removesuffix("ago")))
    with suppress(ValueError, OverflowError, OSError):
        return clock.stamp(datetime.fromisoformat(text.strip()).timestamp())
    raise Invalid(
        f"{key} = {text!r} is not a time",
        hint="give how long ago, such as 2h, or a date such as 2027-01-02 or '2027-01-02 09:30'",
    )
