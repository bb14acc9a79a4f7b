"""Lengths of time as people write them: one whole number and one unit."""

import re

_UNITS = {
    "ms": (0.001, "millisecond"),
    "s": (1, "second"),
    "m": (60, "minute"),
    "h": (3600, "hour"),
    "d": (86_400, "day"),
}
_DURATION = re.compile(r"([0-9]{1,9})(ms|s|m|h|d)")


def duration(text: str) -> float:
    """Seconds."""
    count, unit = _parts(text)
    return count * _UNITS[unit][0]


def duration_in_words(text: str) -> str:
    """What follows "every": `hour`, `15 minutes`."""
    count, unit = _parts(text)
    return _UNITS[unit][1] if count == 1 else f"{count} {_UNITS[unit][1]}s"


def check_duration(key: str, text: str | None, least: str, most: str = "3650d") -> None:
    if text is None:
        return
    if not _DURATION.fullmatch(text):
        raise ValueError(
            f"{key} = {text!r} is not a duration: write one whole number and one of "
            'ms, s, m, h or d, such as "90m"'
        )
    if not duration(least) <= duration(text) <= duration(most):
        raise ValueError(f"{key} = {text!r} must be from {least} to {most}")


def _parts(text: str) -> tuple[int, str]:
    count = text.rstrip("mshd")
    return int(count), text[len(count) :]
