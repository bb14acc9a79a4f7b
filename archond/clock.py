"""Wall-clock time, as text that sorts the same in Python, SQLite, PostgreSQL and JSON."""

import time
from datetime import UTC, datetime

Timestamp = str
"""UTC to the millisecond: `2027-01-02T09:30:00.000Z`."""


def now() -> Timestamp:
    return stamp(time.time())


def stamp(epoch_seconds: float) -> Timestamp:
    moment = datetime.fromtimestamp(epoch_seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds(timestamp: Timestamp) -> float:
    """Seconds since the epoch."""
    return datetime.fromisoformat(timestamp).timestamp()
