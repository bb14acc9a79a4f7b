"""Kinds of value that several commands' options take."""

from collections.abc import Iterable
from pathlib import Path

import asyncclick as click

from archond.errors import Invalid

FILE = click.Path(dir_okay=False, path_type=Path)


def pairs(flag: str, given: Iterable[str], separator: str = "=") -> list[tuple[str, str]]:
    """The names and values of an option that may be repeated."""
    found = []
    for each in given:
        name, has_separator, value = each.partition(separator)
        if not (name.strip() and has_separator):
            raise Invalid(f"{flag} {each!r} is not NAME{separator}VALUE")
        found.append((name, value))
    return found
