"""Lengths of time as people write them: `90m`, `1h30m`, `1.5H`, `5 min` or `2 weeks`."""

import re
from functools import lru_cache

from archond.errors import Invalid

_MILLISECONDS = {
    "millisecond": 1,
    "second": 1000,
    "minute": 60_000,
    "hour": 3_600_000,
    "day": 86_400_000,
    "week": 604_800_000,
}
_SHORT = {
    "millisecond": "ms msec msecs",
    "second": "s sec secs",
    "minute": "m min mins",
    "hour": "h hr hrs",
    "day": "d",
    "week": "w wk wks",
}
_UNITS = {
    word: unit for unit, short in _SHORT.items() for word in (unit, f"{unit}s", *short.split())
}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*([A-Za-z]+)"


@lru_cache(maxsize=1024)
def duration(text: str) -> float:
    """Seconds, to the nearest millisecond."""
    return round(sum(float(count) * _MILLISECONDS[unit] for count, unit in _parts(text))) / 1000


def duration_in_words(text: str) -> str:
    """What follows "every": `hour`, `15 minutes`, `1 hour 30 minutes`."""
    parts = [(f"{float(count):.12g}", unit) for count, unit in _parts(text)]
    if len(parts) == 1 and parts[0][0] == "1":
        return parts[0][1]
    return " ".join(f"{count} {unit}{'' if count == '1' else 's'}" for count, unit in parts)


def roughly(seconds: float) -> str:
    """In the largest unit of which there are two or more, or just one: `90 minutes`, `1 day`."""
    for unit in ("day", "hour", "minute", "second"):
        count = max(0, seconds) * 1000 / _MILLISECONDS[unit]
        if count >= 2 or 1 <= count < 1.05:
            break
    return f"{int(count)} {unit}{'' if int(count) == 1 else 's'}"


def check_duration(key: str, text: str | None, least: str, most: str = "3650d") -> None:
    if text is None:
        return
    try:
        seconds = duration(text)
    except ValueError as error:
        raise ValueError(f"{key} = {text!r} is not a duration: {error}") from error
    if not duration(least) <= seconds <= duration(most):
        raise ValueError(f"{key} = {text!r} must be from {least} to {most}")


def asked_seconds(key: str, text: str | None) -> float | None:
    """Of a duration in a request, which is at least a second. Any other is the caller's fault."""
    try:
        check_duration(key, text, "1s")
    except ValueError as error:
        raise Invalid(str(error)) from error
    return None if text is None else duration(text)


def _parts(text: str) -> list[tuple[str, str]]:
    """Each number with its unit. Units must fall in size, as `1m 1h` is likely a mistake."""
    is_parts = re.fullmatch(rf"\s*(?:{_PART}\s*){{1,6}}", text)
    written = re.findall(_PART, text) if is_parts else []
    if written and written[0][1] == "M":
        raise ValueError("M means minutes to some tools and months to others, so write min or d")
    parts = [(count, _UNITS.get(word.lower(), "")) for count, word in written]
    sizes = [_MILLISECONDS.get(unit, 0) for _, unit in parts]
    if not parts or 0 in sizes or sizes != sorted(set(sizes), reverse=True):
        raise ValueError('write numbers with w, d, h, m, s or ms, such as "90m" or "1h30m"')
    return parts
