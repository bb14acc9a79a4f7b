"""`archon store`."""

from archond.operations.base import Nothing
from archond.operations.moving import move_store
from cli.calls import call_here, home
from cli.common import Group, flags
from cli.output import print_json, say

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
