"""How a page of JSON leads on to the next."""

import re
from collections.abc import Iterator
from typing import Any

from archond.errors import Invalid
from archond.model.base import Record
from archond.model.pointer import pointer_step
from archond.triggers.poll.settings import PollSettings

_ADDRESS = re.compile(r"https?://|/|.*\?", re.IGNORECASE)
_NAMES_NEXT = re.compile(r".*/(@odata\.)?next_?(page)?_?(url|link|cursor|token|/href)?", re.I)
_SAYS_MORE = re.compile(r".*/has_?(more|next)\w*", re.IGNORECASE)
_NAMES_TOTAL = re.compile(r".*/total_?(count|items|results|records?(count)?)?", re.IGNORECASE)
_MAX_DEPTH = 3


class NextPage(Record, frozen=True):
    """With neither a link nor a cursor, it is the one with the next number."""

    link: str | None = None
    cursor: str | None = None


def named_by(poll: PollSettings, value: object) -> NextPage | None:
    """`value` is what is at the poll's `next`."""
    if value is None or value is False or value == "":
        return None
    if poll.next_parameter and type(value) in (str, int):
        return NextPage(cursor=str(value))
    if isinstance(value, str) and _ADDRESS.match(value):
        return NextPage(link=value)
    if poll.next_parameter:
        raise Invalid(f"What is at {poll.next!r} is no cursor", hint="check `next`")
    hint = "if it is a cursor or a page's number, name the query's key in `next_parameter`"
    raise Invalid(f"What is at {poll.next!r} is no address", hint=hint)


def linked_in(page: object) -> NextPage | None:
    """The address that stands under one of the usual names."""
    links = (each for at, each in _values(page) if _NAMES_NEXT.fullmatch(at))
    return next((NextPage(link=v) for v in links if isinstance(v, str) and _ADDRESS.match(v)), None)


def sign_of_more(page: object, length: int, total: str) -> str | None:
    """What shows that a first page of `length` items is not all. `total` is a header's count."""
    for at, value in _values(page):
        is_more = value is True and _SAYS_MORE.fullmatch(at)
        is_short = type(value) is int and value > length and _NAMES_TOTAL.fullmatch(at)
        if is_more or is_short or (value and _NAMES_NEXT.fullmatch(at)):
            return at[:100]
    return "X-Total-Count" if total.isdecimal() and float(total) > length else None


def _values(value: object, at: str = "") -> Iterator[tuple[str, Any]]:
    """Those around the items, by their pointers."""
    if isinstance(value, dict):
        for key, each in value.items() if at.count("/") < _MAX_DEPTH else ():
            yield from _values(each, at + pointer_step(key))
    elif not isinstance(value, list):
        yield at, value
