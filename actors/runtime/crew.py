"""What an actor that manages others needs of its supervisor."""

from collections.abc import Awaitable, Callable
from typing import Protocol


class Crew(Protocol):
    def start(
        self, name: str, run: Callable[[], Awaitable[object]], *, restart: bool = True
    ) -> None:
        """Run a child until it returns. If it raises, restart it after a growing wait."""

    async def stop(self, name: str) -> None:
        """Cancel the children of that name, and wait until they have ended."""

    def names(self) -> set[str]:
        """The children that were started through `start` and have not ended."""
