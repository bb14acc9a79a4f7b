"""Opening a home's journal, and running transactions on it. Everything here blocks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from archond.config.files import create_once, read_text
from archond.config.home import Home
from archond.config.secrets import secret
from archond.errors import ConfigError, Conflict, Unavailable
from archond.journal.database import Database
from archond.journal.transaction import Transaction
from archond.model.base import new_id
from archond.model.changes import Change
from archond.owner import daemon_of

T = TypeVar("T")
Work = Callable[[Transaction], T]

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def connect(home: Home) -> Database:
    """One more connection to a journal that `open_journal` has checked."""
    if url := secret(home, "DATABASE_URL"):
        from archond.journal.postgres import Postgres

        database = Postgres(url)
        database.create_schema()
        return database

    from archond.journal.sqlite import SQLite

    return SQLite(home.journal)


def open_journal(home: Home) -> Database:
    """Connect to the store that this home has always used, and bring its schema up to date."""
    home.create()
    if home.store.exists():
        _require_same_kind(home)
    database = connect(home)
    journal_id = migrate(database, home)
    store = f"postgresql {journal_id}" if database.shared else "sqlite"
    if create_once(home.store, store).strip() != store:
        raise ConfigError(
            f"DATABASE_URL names another database than the one that {home.path} uses",
            hint=f"correct it, or delete {home.store} to leave the old journal behind",
        )
    return database


def _require_same_kind(home: Home) -> None:
    embedded = read_text(home.store).strip() == "sqlite"
    if embedded and secret(home, "DATABASE_URL"):
        raise ConfigError(
            f"DATABASE_URL is set, but {home.path} keeps its journal in SQLite",
            hint="unset it, or copy the journal there with `archon store move`",
        )
    if not embedded and not secret(home, "DATABASE_URL"):
        raise ConfigError(
            f"{home.path} keeps its journal in PostgreSQL, but DATABASE_URL is not set",
            hint=f"set it in the environment or in {home.dotenv}",
        )


def migrate(database: Database, home: Home) -> str:
    """Apply the missing migrations, all or none, and give the journal's id."""
    known = {int(path.name[:4]): path for path in MIGRATIONS}

    def applied(tx: Transaction) -> dict[int, str]:
        found = dict(tx.rows("schema.applied")) if database.has_table("migrations") else {}
        if newer := found.keys() - known.keys():
            raise Conflict(
                f"The journal has schema {max(newer)}, and this archon knows only {max(known)}",
                hint="upgrade archon",
            )
        return found

    def upgrade(tx: Transaction) -> dict[int, str]:
        done = applied(tx)
        missing = [number for number in known if number not in done]
        if missing and done and (daemon_of(home) or database.serves_daemons()):
            raise Conflict(
                "The journal needs an upgrade, and an older daemon is still using it",
                hint="stop the daemon first",
            )
        tx.run("schema.create")
        journal_id = next(iter(done.values()), new_id())
        for number in missing:
            for statement in known[number].read_text().split(";\n")[:-1]:
                database.execute(statement.format_map(database.dialect))
            tx.run("schema.record", number=number, journal_id=journal_id)
        return applied(tx)

    versions = read(database, applied)
    if versions.keys() != known.keys():
        versions, _ = commit(database, upgrade)
    return versions[1]


def read(database: Database, work: Work[T]) -> T:
    try:
        database.begin_read()
        return work(Transaction(database))
    finally:
        database.rollback()


def commit(database: Database, work: Work[T]) -> tuple[T, list[Change]]:
    (result,), changes = commit_group(database, [work])
    if isinstance(result, Exception):
        raise result
    return result, changes


def commit_group(database: Database, works: Sequence[Work[Any]]) -> tuple[list[Any], list[Change]]:
    with undone_on_error(database):
        database.begin_write()
        results, changes = apply_group(database, works)
        database.commit(changes)
    return results, changes


@contextmanager
def undone_on_error(database: Database) -> Iterator[None]:
    try:
        yield
    except BaseException:
        database.rollback()
        raise


def apply_group(database: Database, works: Sequence[Work[Any]]) -> tuple[list[Any], list[Change]]:
    """Do each work in the open transaction. One that raises is undone, and gives its exception."""
    results: list[Any] = []
    changes: list[Change] = []
    for work in works:
        tx = Transaction(database)
        database.execute("SAVEPOINT work")
        try:
            results.append(work(tx))
            changes += tx.changes
        except Unavailable:
            raise
        except Exception as error:
            database.execute("ROLLBACK TO work")
            results.append(error)
        database.execute("RELEASE work")
    return results, changes
