"""Doing work beside something that may cut it short."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

T = TypeVar("T")


async def first_of(*parts: Callable[[], Awaitable[T]]) -> T:
    """What the first to end gives, or raises in no exception group. The others are cancelled."""
    endings: list[T | Exception] = []

    async def take(part: Callable[[], Awaitable[T]]) -> None:
        try:
            endings.append(await part())
        except Exception as error:
            endings.append(error)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for part in parts:
            nursery.start_soon(take, part)
    if isinstance(first := endings[0], Exception):
        raise first
    return first
