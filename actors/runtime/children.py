"""What an actor that manages others needs of the supervisor."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, Protocol


class Wanted(NamedTuple):
    definition: object
    """The child is replaced when this changes, and is otherwise left alone."""
    run: Callable[[], Awaitable[object]]


class Children(Protocol):
    """They outlive their manager's restarts, and so must whatever they share with it."""

    async def reconcile(self, wanted: Mapping[str, Wanted]) -> None:
        """Stop the children that are not wanted as they are, and start those that are missing."""

    def add(self, name: str, run: Callable[[], Awaitable[object]], *, restart: bool = True) -> None:
        """Start a child that ends by itself. If it raises, restart it after a growing wait."""

    def names(self) -> set[str]:
        """Of the children that have not ended."""
