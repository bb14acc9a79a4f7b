"""Having PostgreSQL order the journal's text by its bytes, as SQLite does.

Queries find the ids that start with `12a` as the range from `12a` to `12ag`. A database's own
collation may order text otherwise: in Danish, `12aa` comes after `12z`. Every text column changes,
since a join of columns with different collations could use only one side's index.
"""

from archond.journal.database import Database

# No language puts every capital before the small letters, so `'a' < 'B'` tells one from bytes.
_CHANGES = """
    SELECT 'ALTER TABLE ' || quote_ident(table_name) || ' '
        || string_agg('ALTER ' || quote_ident(column_name) || ' TYPE text COLLATE "C"', ', ')
    FROM information_schema.columns
    WHERE table_schema = current_schema() AND data_type = 'text' AND collation_name IS NULL
        AND 'a' < 'B'
    GROUP BY table_name
"""


def order_by_bytes(database: Database) -> None:
    """This rebuilds the indexes of the columns that it changes."""
    for (statement,) in database.execute(_CHANGES).fetchall():
        database.execute(statement)
