"""The embedded journal: one owner-only SQLite file, synced at each commit."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from archond.errors import Unavailable
from archond.model.changes import Change

LOCK_WAIT_SECONDS = 5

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
    shared = False
    dialect: Mapping[str, str] = {
        "serial": "INTEGER PRIMARY KEY",
        "integer_key": "INTEGER PRIMARY KEY",
        "clustered": "WITHOUT ROWID",
    }

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if not path.exists():
                path.touch(mode=0o600)
            self.connection = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise Unavailable(f"Can't open the journal {path}: {error}") from error
        # Setting auto_vacuum is a write, and only counts before the first table.
        for setting in _SETTINGS[bool(path.stat().st_size) :]:
            self.execute(f"PRAGMA {setting}")

    def execute(self, sql: str, parameters: Mapping[str, object] = {}) -> sqlite3.Cursor:
        # SQLite's own busy handler sleeps up to 100 ms at a time, and so would starve behind a
        # daemon that commits every millisecond.
        deadline = None
        while (rows := self._try(sql, parameters)) is None:
            deadline = deadline or time.monotonic() + LOCK_WAIT_SECONDS
            if time.monotonic() > deadline:
                raise Unavailable(f"The journal {self.path} is locked by another process")
            time.sleep(0.0005)
        return rows

    def _try(self, sql: str, parameters: Mapping[str, object]) -> sqlite3.Cursor | None:
        try:
            return self.connection.execute(sql, parameters)
        except sqlite3.DatabaseError as error:
            match getattr(error, "sqlite_errorcode", 0) & 0xFF:
                case sqlite3.SQLITE_BUSY:
                    return None
                case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                    raise Unavailable(
                        f"The journal {self.path} is corrupt: {error}",
                        hint="it was left as it is; bring back a backup with `archon restore`",
                    ) from error
                case 0 | sqlite3.SQLITE_ERROR | sqlite3.SQLITE_CONSTRAINT:
                    raise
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
        self.execute("COMMIT")

    def rollback(self) -> None:
        self.connection.rollback()

    def serves_daemons(self) -> bool:
        return False

    def close(self) -> None:
        self.connection.close()
