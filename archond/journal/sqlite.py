"""The embedded journal: one owner-only SQLite file, synced at each commit.

APSW brings its own SQLite, since a machine's may lack `RETURNING`, or (before 3.51.3) corrupt a
file that has several writers. Never open a journal with `sqlite3` as well: two copies of SQLite in
one process know nothing of each other's locks, and drop them.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn

import apsw

from archond.config.home import Home
from archond.errors import Unavailable
from archond.journal.database import LOCK_WAIT_SECONDS, Corrupt, Locked
from archond.journal.sqlite_files import OpenFiles, require_settled
from archond.model.changes import Change

_PAGES_AT_ONCE = 500
_CHECKPOINT_TRIES = 500
_SETTINGS = (
    "auto_vacuum = INCREMENTAL",
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",
    "foreign_keys = ON",
    "temp_store = MEMORY",
    "wal_autocheckpoint = 4000",
    "journal_size_limit = 33554432",
)


class SQLite:
    shared = can_guess = False
    home: Home | None = None
    asked_at = 0.0
    dialect: Mapping[str, str] = {
        "serial": "INTEGER PRIMARY KEY",
        "integer_key": "INTEGER PRIMARY KEY",
        "clustered": "WITHOUT ROWID",
        "bytes": "BLOB",
    }

    def __init__(self, path: Path) -> None:
        self.path = path
        self.waits_for_locks = True
        self.checks_files = True
        """False when whoever commits takes that on."""
        try:
            require_settled(path)
            if not path.exists():
                path.touch(mode=0o600)
            self.connection = apsw.Connection(str(path), statementcachesize=128)
        except (OSError, apsw.Error) as error:
            raise Unavailable(f"Can't open the journal {path}: {error}") from error
        # Or SQLite plans a statement anew whenever its LIMIT, among other parameters, is bound.
        self.connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        # Setting auto_vacuum is a write, and only counts before the first table.
        for setting in _SETTINGS[bool(path.stat().st_size) :]:
            self.execute(f"PRAGMA {setting}")
        self.execute("PRAGMA schema_version")  # The first read opens the log and the shared memory.
        self.files = OpenFiles(path)

    def guessing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def execute(self, sql: str, parameters: Mapping[str, Any] = {}) -> "_Rows":
        # SQLite's own busy handler sleeps up to 100 ms at a time, and so would starve behind a
        # daemon that commits every millisecond.
        deadline = None
        while (rows := self._try(sql, parameters)) is None:
            deadline = deadline or time.monotonic() + LOCK_WAIT_SECONDS
            if time.monotonic() > deadline or not self.waits_for_locks:
                raise Locked(f"The journal {self.path} is locked by another process")
            time.sleep(0.0005)
        return rows

    def send(self, sql: str, parameters: Mapping[str, Any] = {}) -> None:
        self.execute(sql, parameters)

    def undo(self, sql: str) -> None:
        self.execute(sql)

    def _try(self, sql: str, parameters: Mapping[str, Any]) -> "_Rows | None":
        try:
            return _Rows(self.connection, sql, parameters)
        except apsw.BusyError:
            return None
        except apsw.Error as error:
            self._fail(error)

    def _fail(self, error: apsw.Error) -> NoReturn:
        match error:
            case apsw.CorruptError() | apsw.NotADBError():
                raise corrupt(self.path, str(error)) from error
            case apsw.SQLError() | apsw.ConstraintError() | apsw.BindingsError():
                raise error
            case _:
                raise Unavailable(f"The journal {self.path} failed: {error}") from error

    def has_table(self, name: str) -> bool:
        sql = "SELECT 1 FROM sqlite_master WHERE name = :name"
        return bool(self.execute(sql, {"name": name}).fetchall())

    def begin_read(self) -> None:
        self.execute("BEGIN")

    def begin_write(self, *, wait: bool = True) -> bool:
        return (self.execute if wait else self._try)("BEGIN IMMEDIATE", {}) is not None

    def commit(self, changes: Sequence[Change]) -> None:
        if self.checks_files:
            self.files.check()  # Or this could write into the log of another database.
        self.execute("COMMIT")
        if self.checks_files:
            self.files.check()  # Or the caller could acknowledge what no later start will find.

    def rollback(self) -> None:
        with suppress(apsw.Error):
            self.connection.execute("ROLLBACK")

    def touch(self) -> None:
        ((version,),) = self.execute("PRAGMA user_version").fetchall()
        self.execute(f"PRAGMA user_version = {version}")

    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.execute(query).fetchall()[0][0])

    def examine(self) -> list[str]:
        self._require_ok("quick_check")  # Every page, without looking each row up in each index.
        return []

    def serves_daemons(self, home_id: str | None = None) -> bool:
        return False

    def scan(self, table: str, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        try:
            yield from self.connection.execute(f"SELECT {', '.join(columns)} FROM {table}")
        except apsw.Error as error:
            self._fail(error)

    def fill(self, table: str, columns: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> None:
        marks = ", ".join("?" * len(columns))
        try:
            self.connection.executemany(
                f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", rows
            )
        except apsw.Error as error:
            self._fail(error)

    def close(self) -> None:
        self.connection.close()
        self.files.release()

    def tables(self) -> dict[str, list[str]]:
        """Each table's columns. A table comes after those that it refers to."""
        from graphlib import TopologicalSorter

        def names(sql: str) -> list[str]:
            return [name for (name,) in self.execute(sql).fetchall()]

        found = names("SELECT name FROM sqlite_master WHERE type = 'table'")
        parents = {
            name: set(names(f"SELECT [table] FROM pragma_foreign_key_list('{name}')")) - {name}
            for name in found
            if not name.startswith("sqlite_")
        }
        return {
            name: names(f"SELECT name FROM pragma_table_info('{name}')")
            for name in TopologicalSorter(parents).static_order()
        }

    def check(self) -> None:
        """Read every page and index."""
        self._require_ok("integrity_check")

    def _require_ok(self, check: str) -> None:
        ((verdict,),) = self.execute(f"PRAGMA {check}(1)").fetchall()
        if verdict != "ok":
            raise corrupt(self.path, " ".join(verdict.split()))

    def copy_to(self, path: Path) -> None:
        """Write one moment of the journal to a new file, while others go on writing."""
        self.execute("VACUUM INTO :path", {"path": str(path)})

    def shut_others_out(self) -> bool:
        """Be the only connection until closed. False if another is open."""
        self.execute("PRAGMA locking_mode = EXCLUSIVE")
        alone = self.begin_write(wait=False)
        self.rollback()
        return alone

    def shrink(self) -> bool:
        """Give a few free pages back to the file system, and say whether more remain."""
        self.begin_write()
        self.execute(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
        self.commit([])
        ((free, shrinks),) = self.execute(
            "SELECT * FROM pragma_freelist_count, pragma_auto_vacuum"
        ).fetchall()
        if free and shrinks:
            return True
        # The file only gets shorter at a checkpoint, which gives way to any reader or writer.
        for _ in range(_CHECKPOINT_TRIES):
            ((busy, _, _),) = self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            if not busy:
                break
            time.sleep(0.002)
        return False


class _Rows:
    """Fetched at once, since a damaged page or a full disk can show at any row."""

    __slots__ = ("_connection", "_parameters", "_rows", "_sql", "rowcount")

    def __init__(
        self, connection: apsw.Connection, sql: str, parameters: Mapping[str, Any]
    ) -> None:
        self._rows = connection.execute(sql, parameters).fetchall()
        self.rowcount = connection.changes()
        self._connection, self._sql, self._parameters = connection, sql, parameters

    def fetchall(self) -> list[Any]:
        return self._rows

    @property
    def description(self) -> list[Any]:
        """A finished cursor has none, and few ask. So bind the statement again, without a run."""
        columns: list[Any] = []

        def look(cursor: apsw.Cursor, *_: object) -> bool:
            columns.extend(cursor.get_description())
            return False

        cursor = self._connection.cursor()
        cursor.exec_trace = look
        with suppress(apsw.ExecTraceAbort):
            cursor.execute(self._sql, self._parameters)
        return columns


def corrupt(path: Path, how: str) -> Corrupt:
    return Corrupt(
        f"The journal {path} is corrupt: {how}",
        hint="it was left as it is; bring back a backup with `archon restore`",
    )
