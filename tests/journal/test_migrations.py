"""When a journal may be upgraded. `release/` has the upgrades themselves."""

from archond.journal import schema


def test_nothing_migrates_under_a_live_daemon(any_site):
    any_site.serve()
    any_site.sql("DELETE FROM migrations WHERE number = :n RETURNING number", n=schema.VERSION)
    assert "older daemon" in any_site.fails("trigger", "drain", "--host", "another")
