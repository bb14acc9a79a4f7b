"""What the journal needs of a database connection. An adapter holds each one's differences."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from archond.config.home import Home
from archond.errors import Unavailable
from archond.model.changes import Change

LOCK_WAIT_SECONDS = 5


class Locked(Unavailable):
    """Another process is in the way."""


class Corrupt(Unavailable):
    """Waiting won't help, though whatever avoids the damage still works."""


class Swapped(Unavailable):
    """The files that are open are not those that the next start would read."""


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    @property
    def description(self) -> Any: ...

    def fetchall(self) -> Sequence[Any]: ...


class Database(Protocol):
    """Every method blocks, and raises `Unavailable` when the database can't serve now."""

    shared: bool
    """Whether it is a server: each statement is a round trip, and other homes may use it."""
    dialect: Mapping[str, str]
    """The spellings of `{serial}`, `{integer_key}`, `{clustered}` and `{bytes}` in migrations."""
    home: Home | None
    """The home for which it was opened. None for a backup, or a journal being copied."""
    asked_at: float
    """When a server had been sent the last statement, on the monotonic clock."""

    @property
    def can_guess(self) -> bool: ...

    def guessing(self) -> AbstractContextManager[None]:
        """Within, a statement marked `-- usually` may give that result without being waited for.

        All is sent at the end, which raises if a guess was wrong.
        """

    def execute(self, sql: str, parameters: Mapping[str, object] = ...) -> Rows: ...

    def send(self, sql: str, parameters: Mapping[str, object] = ...) -> None:
        """As `execute`, but it may go with the next statement, which then raises its error."""

    def undo(self, sql: str) -> None:
        """Execute a rollback, and forget what has yet to be sent."""

    def has_table(self, name: str) -> bool: ...

    def begin_read(self) -> None:
        """Start a transaction that sees one moment, and waits for no writer."""

    def begin_write(self, *, wait: bool = True) -> bool:
        """Become the only writer. Without `wait`, give False if that would take a while."""

    def commit(self, changes: Sequence[Change]) -> None:
        """Return once the transaction is on disk."""

    def rollback(self) -> None:
        """Never raises."""

    def touch(self) -> None:
        """Change nothing, in a way that the open transaction's commit has to write down."""

    def size(self) -> int:
        """In bytes, on disk. Asked in a transaction."""

    def examine(self) -> list[str]:
        """Raise if it is damaged, which may take a while. Give any setting that puts it at risk."""

    def serves_daemons(self, home_id: str | None = None) -> bool:
        """Whether a server has any daemon, or that home's, connected. Asked in a transaction."""

    def scan(self, table: str, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        """Every row, without holding them all in memory. Inside a transaction, as is `fill`."""

    def fill(self, table: str, columns: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> None: ...

    def close(self) -> None: ...
