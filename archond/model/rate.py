"""A binding's `rate`, such as `10/1h`: at most so many starts within any such length of time."""

import re
from functools import lru_cache

from archond.model.base import Record
from archond.model.duration import check_duration, duration

MAX_STARTS = 10_000

_RATE = re.compile(r"\s*([0-9]{1,9})\s*/\s*(\S.*?)\s*")


class Rate(Record, frozen=True):
    starts: int
    seconds: float


@lru_cache(maxsize=256)
def parse_rate(text: str, key: str = "rate") -> Rate:
    """`10/h` means `10/1h`. Raises ValueError, naming the fix."""
    found = _RATE.fullmatch(text)
    if not found or not 1 <= int(found[1]) <= MAX_STARTS:
        raise ValueError(
            f'{key} = {text!r} must be 1 to {MAX_STARTS:,} starts and a duration, such as "10/1h"'
        )
    return Rate(int(found[1]), parse_period(key, found[2])[1])


def parse_period(key: str, text: str) -> tuple[str, float]:
    """What follows the slash, written in full and in seconds."""
    period = text if text[0].isdigit() else f"1{text}"
    check_duration(f"the period of {key}", period, "1s")
    return period, duration(period)
