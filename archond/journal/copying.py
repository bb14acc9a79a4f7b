"""Copying a whole journal between SQLite and PostgreSQL, whatever tables it has. Blocking."""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec

from archond.errors import Conflict
from archond.journal import store
from archond.journal.database import Database
from archond.journal.schema import apply_missing, schema_of
from archond.journal.transaction import Transaction

Tables = Mapping[str, Sequence[str]]
"""Each table's columns, as `SQLite.tables` gives them."""


def journal_id(database: Database) -> str | None:
    """None for a database that holds no journal."""
    found = store.read(database, schema_of)
    return found.journal_id if found else None


def census(tx: Transaction) -> tuple[int, int]:
    """How many runs there are, and how many requests and runs have not ended."""
    ((runs, unfinished),) = tx.rows("backup.census")
    return runs, unfinished


def resumable_runs(tx: Transaction) -> list[str]:
    return [run_id for (run_id,) in tx.rows("backup.resumable_runs")]


def copy(source: Database, target: Database, tables: Tables) -> dict[str, int]:
    """Make `target` hold what `source` does at one moment, all or nothing, and count the rows.

    An empty PostgreSQL database is given today's schema. A SQLite file must have the source's.
    """

    def write(tx: Transaction) -> dict[str, int]:
        if target.shared:
            if schema_of(tx):
                raise Conflict("The PostgreSQL database holds a journal", hint="name an empty one")
            apply_missing(tx)
        for table in reversed(list(tables)):
            target.execute(f"DELETE FROM {table}")
        for table, columns in tables.items():
            target.fill(table, columns, source.scan(table, columns))
        return _compare(source, target, tables)

    return store.read(source, lambda _: store.commit(target, write)[0])


def verify(source: Database, target: Database, tables: Tables) -> dict[str, int]:
    """See that both hold the same, and count the rows."""
    return store.read(
        source, lambda _: store.read(target, lambda _: _compare(source, target, tables))
    )


def _compare(source: Database, target: Database, tables: Tables) -> dict[str, int]:
    counts = {}
    for table, columns in tables.items():
        counts[table], _ = expected = _fingerprint(source, table, columns)
        if _fingerprint(target, table, columns) != expected:
            raise Conflict(
                f"The table {table} differs between the two journals, so nothing was changed",
                hint="name an empty database",
            )
    return counts


def _fingerprint(database: Database, table: str, columns: Sequence[str]) -> tuple[int, int]:
    """A count, and a sum of digests, since the two databases order text differently."""
    count = total = 0
    for row in database.scan(table, columns):
        count += 1
        total += int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(row)).digest())
    return count, total
