"""When a journal may be upgraded. `release/` has the upgrades themselves."""

from archond.journal import schema


def test_nothing_migrates_under_a_live_daemon(any_site):
    any_site.serve()
    any_site.sql("DELETE FROM migrations WHERE number = :n RETURNING number", n=schema.VERSION)
    assert "older daemon" in any_site.fails("trigger", "drain", "--host", "another")


def test_no_two_migrations_share_a_number():
    files = schema.MIGRATIONS[schema.VERSION].parent.glob("*.sql")
    assert sorted(schema.MIGRATIONS.values()) == sorted(files)
