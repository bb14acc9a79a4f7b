"""A journal of each schema version, kept as SQL for the migration test.

After adding a migration, run `python -m tests.journal.old_journals`. It has the real daemon make
a small history, and saves that for each version that has no file yet.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from archond.journal import schema, store
from archond.journal.sqlite import SQLite
from tests.support.site import Site

FOLDER = Path(__file__).with_name("journals")
HOME_ID = "00000000-0000-4000-8000-000000000000"
SITE = "/the-site"
"""Stands for the scratch folder in which the history was made."""


def load(version, site):
    """Give a site that version's journal, as it was left."""
    site.write(site.home / "home-id", HOME_ID)
    site.write(site.home / "store", store.EMBEDDED)
    script = (FOLDER / f"{version:04}.sql").read_text().replace(SITE, str(site.folder))
    with closing(SQLite(site.home / "archond.db")) as journal:
        journal.execute(f"PRAGMA foreign_keys = OFF; {script}")


def copy_as_version(version, source, target):
    """Fill an empty database with what the schema of that version has room for."""
    store.commit(target, lambda tx: schema.apply_missing(tx, version))
    tables = (source if target.shared else target).tables()

    def fill(_):
        for table, columns in tables.items():
            if table != "migrations":
                target.fill(table, columns, source.scan(table, columns))

    store.commit(target, fill)


def make_history(site):
    """A completed run, a failed one, one at a gate, and a request that waits for its checkout."""
    site.write(site.home / "home-id", HOME_ID)
    site.workflow("works", "nodes: [{id: only, bash: echo worked}]")
    site.workflow("breaks", "nodes: [{id: only, bash: test -e mended}]")
    site.workflow("asks", "nodes: [{id: gate, approval: {message: Proceed}}]")
    site.source(site.binding("works"))
    daemon = site.serve()
    daemon.deliver(delivery_id="first")
    site.wait_for_runs(1)
    site.wait_for(site.fire("breaks")["requestId"], "failed")
    site.wait_for(site.fire("asks")["requestId"], "paused")
    assert site.fire("works")["status"] == "queued"
    assert daemon.stop() == 0


def save_missing(folder):
    with closing(Site(folder)) as site:
        make_history(site)
    FOLDER.mkdir(exist_ok=True)
    for version in sorted(schema.MIGRATIONS):
        if not (path := FOLDER / f"{version:04}.sql").exists():
            with closing(SQLite(folder / f"{version}.db")) as old:
                copy_as_version(version, SQLite(site.home / "archond.db"), old)
            with closing(sqlite3.connect(old.path)) as closed:  # APSW has no plain dump.
                dump = "\n".join(closed.iterdump())
            path.write_text(dump.replace(str(folder), SITE) + "\n")
            print(path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        save_missing(Path(scratch).resolve())
