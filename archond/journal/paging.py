"""Reading about many things without holding up the journal's other users."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol, TypeVar

from archond.journal.transaction import Transaction

In = TypeVar("In")
Out = TypeVar("Out")


class Reader(Protocol):
    """The runtime of an operation, or of a trigger's loop."""

    async def read(self, work: Callable[[Transaction], Out], /) -> Out: ...

    async def sleep(self, seconds: float, /) -> None: ...


async def read_in_pages(
    runtime: Reader,
    items: Sequence[In],
    at_once: int,
    read: Callable[[Transaction, Sequence[In]], Iterable[Out]],
) -> list[Out]:
    """Read about a few items in each transaction, and let deliveries in between."""

    def page(first: int, tx: Transaction) -> list[Out]:
        return list(read(tx, items[first : first + at_once]))

    found: list[Out] = []
    for first in range(0, len(items), at_once):
        found += await runtime.read(partial(page, first))
        await runtime.sleep(0)
    return found
