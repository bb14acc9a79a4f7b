"""Opening a home's journal, and running transactions on it. Everything here blocks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from archond.config.files import create_once, read_text
from archond.config.home import Home
from archond.config.variables import variable
from archond.errors import ConfigError, Conflict, Unavailable
from archond.journal import hosts
from archond.journal.database import Database
from archond.journal.schema import VERSION, Schema, apply_missing, schema_of
from archond.journal.transaction import Transaction
from archond.model.changes import Change
from archond.system.owners import daemon_of, living_owners, pid_of

T = TypeVar("T")
Work = Callable[[Transaction], T]
_Applied = tuple[Any, list[Change]]

EMBEDDED = "sqlite"
_UNDO_WORK = "ROLLBACK TO work; RELEASE work"


def connect(home: Home) -> Database:
    """One more connection to a journal that `open_journal` has checked."""
    url = variable(home, "DATABASE_URL")
    if home.store.exists():
        _require_same_kind(home, url)
    if url:
        database = connect_to(url)
    else:
        from archond.journal.sqlite import SQLite

        database = SQLite(home.journal)
    database.home = home
    return database


def connect_to(url: str) -> Database:
    from archond.journal.postgres import Postgres

    database = Postgres(url)
    database.create_schema()
    return database


def open_journal(home: Home) -> Database:
    """Connect to the store that this home has always used, and bring its schema up to date."""
    home.create()
    database = connect(home)
    if home.store.exists() and not database.has_table("migrations"):
        raise _another_journal(home)
    name = store_name(database, migrate(database, home))
    if create_once(home.store, name).strip() != name:
        raise _another_journal(home)
    return database


def require_openable(home: Home) -> None:
    """Raise what `open_journal` would once this home's daemon has gone, and change nothing."""
    if not (home.store.exists() or variable(home, "DATABASE_URL")):
        return
    with closing(connect(home)) as database:
        schema = own_schema(home, database) if home.store.exists() else read(database, schema_of)
        if schema and schema.version < VERSION:
            read(database, lambda tx: _require_no_older_run(tx, home))
            for host in read(database, hosts.all_hosts):
                if host.home != home.id and not host.silent:
                    raise Conflict(
                        f"The journal needs an upgrade, and the host {host.id!r} is still using it",
                        hint="stop its daemon first",
                    )


def own_schema(home: Home, database: Database) -> Schema:
    """That of the journal which this home has always used, without migrating it."""
    schema = read(database, schema_of)
    if not schema or read_text(home.store).strip() != store_name(database, schema.journal_id):
        raise _another_journal(home)
    return schema


def store_name(database: Database, journal_id: str) -> str:
    """What a home's `store` file holds."""
    return f"postgresql {journal_id}" if database.shared else EMBEDDED


def _another_journal(home: Home) -> ConfigError:
    return ConfigError(
        f"The journal is not the one that {home.path} has used",
        hint=f"correct DATABASE_URL, run `archon restore`, or delete {home.store} to begin anew",
    )


def _require_same_kind(home: Home, url: str | None) -> None:
    embedded = read_text(home.store).strip() == EMBEDDED
    if embedded and url:
        raise ConfigError(
            f"DATABASE_URL is set, but {home.path} keeps its journal in SQLite",
            hint="unset it, or copy the journal there with `archon store move`",
        )
    if not embedded and not url:
        raise ConfigError(
            f"{home.path} keeps its journal in PostgreSQL, but DATABASE_URL is not set",
            hint=f"set it in the environment or in {home.dotenv}",
        )
    if embedded:
        require_embedded(home)


def require_embedded(home: Home) -> None:
    """SQLite takes a lost file for a new one, and every old delivery could then start again."""
    from archond.journal.sqlite_files import require_settled

    require_settled(home.journal)
    if not (home.journal.exists() and home.journal.stat().st_size):
        raise Unavailable(
            f"The journal {home.journal} is missing or empty",
            hint=f"bring it back with `archon restore`, or delete {home.store} to begin anew",
        )


def migrate(database: Database, home: Home) -> str:
    """Apply the missing migrations, all or none, and give the journal's id."""

    def upgrade(tx: Transaction) -> Schema:
        if (found := schema_of(tx)) and found.version == VERSION:
            return found
        if found and (daemon_of(home) or database.serves_daemons()):
            raise Conflict(
                "The journal needs an upgrade, and an older daemon is still using it",
                hint="stop the daemon first",
            )
        if found:
            _require_no_older_run(tx, home)
        return apply_missing(tx)

    schema = read(database, schema_of)
    if schema is None or schema.version < VERSION:
        schema, _ = commit(database, upgrade)
    return schema.journal_id


def _require_no_older_run(tx: Transaction, home: Home) -> None:
    """A detached or foreground process could not record its run's end in tables that have changed.

    The daemon's own runs don't count, since the next daemon takes them over.
    """
    daemon = daemon_of(home)
    alive = set(living_owners(home)) - {daemon and daemon.owner}
    for run_id, owner in tx.rows("schema.owned_runs"):
        if owner in alive:
            raise Conflict(
                f"The journal needs an upgrade, but an old process still executes the run {run_id}",
                hint=f"let it end, or cut it short with `kill {pid_of(owner)}` and resume it later",
            )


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
    """Do each work in the open transaction. One that raises is undone, and gives its exception.

    As a rule none raises and no guess is wrong, so all are first tried under one savepoint. If that
    fails it is undone, and each gets its own. So a work must be safe to call twice.
    """
    is_worth_a_try = len(works) > 1 or database.can_guess
    applied = (is_worth_a_try and _apply_together(database, works)) or [
        _apply_alone(database, work) for work in works
    ]
    return [result for result, _ in applied], [each for _, changes in applied for each in changes]


def _apply_together(database: Database, works: Sequence[Work[Any]]) -> list[_Applied] | None:
    database.send("SAVEPOINT work")
    try:
        with database.guessing():
            applied = [_apply(database, work) for work in works]
    except Unavailable:
        raise
    except Exception:
        database.undo(_UNDO_WORK)
        return None
    database.send("RELEASE work")
    return applied


def _apply_alone(database: Database, work: Work[Any]) -> _Applied:
    database.execute("SAVEPOINT work")
    try:
        applied = _apply(database, work)
        database.execute("RELEASE work")  # With all that the work has sent.
    except Unavailable:
        raise
    except Exception as error:
        database.undo(_UNDO_WORK)
        return error, []
    return applied


def _apply(database: Database, work: Work[Any]) -> _Applied:
    tx = Transaction(database)
    return work(tx), tx.changes
