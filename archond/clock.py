"""Wall-clock time, as text that sorts the same in Python, SQLite, PostgreSQL and JSON."""

import time
from datetime import UTC, datetime
from functools import lru_cache

Timestamp = str
"""UTC to the millisecond: `2027-01-02T09:30:00.000Z`."""
TIMESTAMP_PATTERN = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"

DAY_SECONDS = 86_400
SKEW_SECONDS = 60
"""How far hosts' clocks may differ. A time further in the future was read from a wrong clock."""


def now() -> Timestamp:
    return stamp(time.time())


def stamp(epoch_seconds: float) -> Timestamp:
    whole, milliseconds = divmod(round(epoch_seconds * 1e6) // 1000, 1000)
    return f"{_to_the_second(whole)}.{milliseconds:03}Z"


@lru_cache(maxsize=8)
def _to_the_second(epoch_seconds: int) -> str:
    return datetime.fromtimestamp(epoch_seconds, UTC).isoformat().removesuffix("+00:00")


def seconds(timestamp: Timestamp) -> float:
    """Seconds since the epoch."""
    return datetime.fromisoformat(timestamp).timestamp()


def after(timestamp: Timestamp, elapsed_seconds: float) -> Timestamp:
    return stamp(seconds(timestamp) + elapsed_seconds)
