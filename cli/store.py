"""`archon store`."""

from archond.operations.admin.store_move import move_store
from archond.operations.base import Nothing
from cli.support.calls import call_here, home
from cli.support.commands import Group, flags
from cli.support.output import print_json, say

store = Group("store", "Move the journal to PostgreSQL.")


@store.command()
def move() -> None:
    """Copy the SQLite journal to the empty database in DATABASE_URL, verify it, and use it."""
    moved = call_here(move_store, Nothing())
    if flags.json:
        print_json(moved)
        return
    say(f"Copied and verified {sum(moved.rows.values()):,} rows in {len(moved.rows)} tables.")
    say(f"Every command now needs DATABASE_URL, so keep it in {home().dotenv}.")
    say(f"The SQLite journal is no longer used. It is kept as {moved.kept_as}.")
