"""Moving a home's journal from SQLite to PostgreSQL."""

from contextlib import closing
from functools import partial

from archond.config.files import read_text, write_atomically
from archond.config.home import Home
from archond.config.variables import variable
from archond.errors import Conflict, Invalid
from archond.journal import copying, store
from archond.journal.sqlite import SQLite
from archond.model.base import View
from archond.operations.base import Context, Nothing, operation


class Moved(View, frozen=True):
    rows: dict[str, int]
    """For each table, as read back and compared."""
    kept_as: str


@operation("store.move", "operator")
async def move_store(context: Context, request: Nothing) -> Moved:
    """Copy the SQLite journal to the empty database that DATABASE_URL names, and use that."""
    return await context.runtime.offload(partial(_move, context.runtime.home))


def _move(home: Home) -> Moved:
    if not home.store.exists() or read_text(home.store).strip() != store.EMBEDDED:
        raise Invalid(f"{home.path} has no SQLite journal to move")
    if not (url := variable(home, "DATABASE_URL")):
        raise Invalid("DATABASE_URL is not set", hint=f"name an empty database in {home.dotenv}")
    store.require_embedded(home)

    with closing(SQLite(home.journal)) as source, closing(store.connect_to(url)) as target:
        # Whoever opens the file after us finds that the home has moved on, and so writes nothing.
        if not source.shut_others_out():
            raise Conflict(
                "Another process has the journal open",
                hint="stop the daemon, and let running workflows end",
            )
        journal_id = store.migrate(source, home)
        source.check()
        interrupted = copying.journal_id(target) == journal_id
        rows = (copying.verify if interrupted else copying.copy)(source, target, source.tables())
        write_atomically(home.store, store.store_name(target, journal_id))
    kept = home.journal.replace(home.journal.with_name(f"{home.journal.name}.moved"))
    return Moved(rows, str(kept))
