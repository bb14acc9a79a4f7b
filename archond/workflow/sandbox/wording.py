"""What the sandbox's notes share."""

from collections.abc import Collection

_MOST_NAMED = 10


def some(names: Collection[object]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(sorted(map(str, names))[:_MOST_NAMED]) + more
