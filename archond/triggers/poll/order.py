"""What a list's ids and times show of its order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from archond.triggers.poll.results import Item

LEAST_STEPS = 3
"""Fewer values are too often in order by chance."""
LEAST_SHARE = 0.8
"""Of the steps. The others may be due to pinned items, or to clocks that disagree."""


def falls(items: Sequence[Item], least_steps: int = LEAST_STEPS) -> bool:
    """Whether it is sorted with the newest first. Names from Z to A would say nothing of that."""
    series: list[Sequence[Any]] = [_numbers(items), *(values for _, values in _times(items))]
    return any(_descends(each, least_steps) for each in series) and not rises(items)


def rises(items: Sequence[Item]) -> bool:
    """Whether it is sorted with the oldest first, or by name."""
    ids: Sequence[Any] = _numbers(items) or [item.id for item in items]
    return _descends(ids[::-1]) or any(_descends(values[::-1]) for _, values in _times(items))


def newest_times(items: Sequence[Item], before: dict[str, float]) -> dict[str, float]:
    """The latest of each time that it may be sorted by, going by these items or by earlier ones."""
    return before | {at: max(ts) for at, ts in _times(items) if at in before or _descends(ts)}


def _numbers(items: Sequence[Item]) -> list[tuple[int, str]]:
    are_numbers = all(item.id.isdecimal() for item in items)
    return [(len(item.id), item.id) for item in items] if are_numbers else []


def _times(items: Sequence[Item]) -> Iterator[tuple[str, list[float]]]:
    """Those that most items have."""
    by_place = defaultdict(list)
    for item in items:
        for place, seconds in item.times.items():
            by_place[place].append(seconds)
    return (each for each in by_place.items() if len(each[1]) >= LEAST_SHARE * len(items))


def _descends(values: Sequence[Any], least_steps: int = LEAST_STEPS) -> bool:
    """Values half a list apart count too, or one that is sorted only within groups would pass."""

    def steps(distance: int) -> list[bool]:
        return [a > b for a, b in zip(values, values[distance:], strict=False) if a != b]

    near, far = steps(1), steps(len(values) // 2)
    return sum(near) >= least_steps and all(sum(s) >= LEAST_SHARE * len(s) for s in (near, far))
