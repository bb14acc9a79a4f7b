"""Finding the times in an item of any shape."""

from contextlib import suppress
from datetime import UTC, datetime

_MAX_DEPTH = 3
_UNIX_SECONDS = range(10**9, 4 * 10**9)


def times_in(item: object, place: str = "") -> dict[str, float]:
    """Each of an item's values that looks like a time, in seconds, by its place."""
    if not isinstance(item, dict):
        return {} if (seconds := _as_time(item)) is None else {place: seconds}
    members = item.items() if place.count("/") < _MAX_DEPTH else ()
    return {at: t for key, each in members for at, t in times_in(each, f"{place}/{key}").items()}


def _as_time(value: object) -> float | None:
    if isinstance(value, str) and value[4:5] == "-":
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif isinstance(value, int | float) and 0 < value < 1000 * _UNIX_SECONDS.stop:
        return next((t for t in (value, value / 1000) if int(t) in _UNIX_SECONDS), None)
    return None
