"""Every journal that a release has written is upgraded, and its unfinished work goes on."""

from contextlib import closing

import pytest

from archond.journal import schema, store
from archond.journal.sqlite import SQLite
from tests.journal import old_journals

VERSIONS = [5]
SCHEMA = "SELECT name, sql FROM sqlite_master ORDER BY name"


@pytest.mark.parametrize("version", VERSIONS)
def test_an_upgraded_journal_has_the_schema_of_a_new_one(site, version):
    """This also fails if a migration is edited after its journal was kept."""
    old_journals.load(version, site)
    site.archon("trigger", "list")
    with closing(SQLite(site.folder / "new.db")) as new:
        store.commit(new, schema.apply_missing)
        assert site.sql(SCHEMA) == new.execute(SCHEMA).fetchall()
    assert site.sql("PRAGMA foreign_key_check") == []


@pytest.mark.parametrize(
    ("version", "shared"), [*((version, False) for version in VERSIONS), (VERSIONS[0], True)]
)
def test_its_work_goes_on(site, request, version, shared):
    old_journals.load(version, site)
    if shared:
        url = site.env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
        with closing(SQLite(site.home / "archond.db")) as old, closing(store.connect_to(url)) as to:
            old_journals.copy_as_version(version, old, to)
        (site.home / "store").unlink()
    runs = dict(site.sql("SELECT status, id FROM runs"))
    assert runs.keys() == {"completed", "failed", "paused"}

    site.source(site.binding("works"))
    assert site.serve().deliver(delivery_id="first").status_code == 200
    site.archon("workflow", "approve", runs["paused"])
    site.wait_for_runs(3)
    site.write("mended", "")
    site.archon("workflow", "resume", runs["failed"])
    assert len(site.wait_for_runs(4)) == len(site.sql("SELECT id FROM receipts")) == 4


def test_nothing_migrates_under_a_live_daemon(any_site):
    any_site.serve()
    any_site.sql("DELETE FROM migrations WHERE number = :n RETURNING number", n=schema.VERSION)
    assert "older daemon" in any_site.fails("trigger", "drain", "--host", "another")
