"""The times that a wait may name."""

from datetime import datetime

from archond import clock
from archond.errors import Invalid


def parse_time(text: str) -> clock.Timestamp:
    try:
        moment = datetime.fromisoformat(text.strip())
        if moment.tzinfo is not None:
            return clock.stamp(moment.timestamp())
    except (ValueError, OverflowError):
        pass
    raise Invalid(f"{text[:60]!r} is not a time with a zone", hint="write 2027-01-31T09:00:00Z")
