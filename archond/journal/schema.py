"""The journal's schema version, and the numbered migrations that raise it."""

from pathlib import Path

from archond.errors import Conflict
from archond.journal import collation, large_inputs
from archond.journal.transaction import Transaction
from archond.model.base import Record, new_id

MIGRATIONS = {int(p.name[:4]): p for p in Path(__file__).with_name("migrations").glob("*.sql")}
"""The lowest number is the baseline, which makes the whole schema of the first release."""
VERSION = max(MIGRATIONS)
_IN_PYTHON = {13: large_inputs.move_out_of_rows}
"""What a migration does after its SQL."""


class Schema(Record, frozen=True):
    version: int
    journal_id: str
    """Made with the journal, and kept by its backups."""


def schema_of(tx: Transaction) -> Schema | None:
    """None for a database that holds no journal. Refuses a journal of a newer archon."""
    found = tx.one(Schema, "schema.current") if tx.database.has_table("migrations") else None
    if found and found.version > VERSION:
        raise Conflict(
            f"The journal has schema {found.version}, and this archon knows only {VERSION}",
            hint="upgrade archon",
        )
    return found


def apply_missing(tx: Transaction, up_to: int = VERSION) -> Schema:
    before = schema_of(tx) or Schema(0, new_id())
    if tx.database.shared:  # Indexing a long history takes as long as it takes.
        tx.database.execute("SET LOCAL statement_timeout = 0")
    tx.run("schema.create")
    for number in sorted(each for each in MIGRATIONS if before.version < each <= up_to):
        for statement in MIGRATIONS[number].read_text("utf-8").split(";\n")[:-1]:
            tx.database.execute(statement.format_map(tx.database.dialect))
        if finish := _IN_PYTHON.get(number):
            finish(tx)
        tx.run("schema.record", number=number, journal_id=before.journal_id)
    if tx.database.shared:
        collation.order_by_bytes(tx.database)
    return Schema(up_to, before.journal_id)
