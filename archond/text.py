"""Showing other people's text on a terminal: making it safe, colouring and measuring it."""

import os
import re
from collections.abc import Collection

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GIST_LENGTH = 200


def printable(text: str) -> str:
    """Colours are dropped, and whatever else a terminal would obey is spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _COLOUR.sub("", text))


def paint(text: str, code: int) -> str:
    return text if os.environ.get("NO_COLOR") else f"\x1b[{code}m{text}\x1b[0m"


def gist(text: str) -> str:
    """An error in one line: its first says what failed, and its last says why."""
    first, *rest = text.strip().splitlines() or [""]
    if not rest and len(first) <= 2 * _GIST_LENGTH:
        return first
    last = rest[-1].strip() if rest else first
    return f"{first[:_GIST_LENGTH]} … {last[-_GIST_LENGTH:]}"


def some(names: Collection[object], most: int = 10) -> str:
    """The first few in order, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(sorted(map(str, names))[:most]) + more


def display_width(text: str) -> int:
    """How many of a terminal's columns printable text takes."""
    if text.isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    # Combining marks and format characters take none; Chinese, Japanese and most emoji take two.
    spacing = (each for each in text if category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if east_asian_width(each) in ("W", "F") else 1 for each in spacing)
