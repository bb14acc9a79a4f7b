"""Lengths of time in words. `static/times.js` keeps the relative ones current."""

import time

from archond import clock

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_ROUGH_UNITS = (("d", 86400, 3), ("h", 3600, 2), ("min", 60, 1))
"""Each with how many of it there must be, so that 34 hours are not called a day."""


def span(seconds: float) -> str:
    """Such as `40 ms`, `2.5 s` or `3 h 20 min`."""
    if seconds < 10:
        return f"{max(0, seconds) * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    parts: list[str] = []
    left = int(seconds)
    for unit, length in _UNITS:
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def took(worked: float | None, start: clock.Timestamp, end: clock.Timestamp) -> float:
    """A run's time at work. For one that ended under 0.1.0, only its start and end are known."""
    return clock.seconds(end) - clock.seconds(start) if worked is None else worked


def relative(moment: clock.Timestamp) -> str:
    ahead = clock.seconds(moment) - time.time()
    if abs(ahead) < 60:
        return "within a minute" if ahead > 1 else "just now"
    unit, length, _ = next(each for each in _ROUGH_UNITS if abs(ahead) >= each[1] * each[2])
    rough = f"{abs(ahead) / length:.0f} {unit}"
    return f"in {rough}" if ahead > 0 else f"{rough} ago"
