"""A PostgreSQL database whose language has an alphabet of its own."""

from contextlib import closing

from archond.journal import runs, search, store
from archond.journal.listing import RunCriteria

DANISH = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'da'"
RUN_ID = "0123456a-aaaa-4aaa-8aaa-aaaaaaaaaaaa"


def test_a_run_is_found_by_each_start_of_its_id(site, postgres):
    site.env["DATABASE_URL"] = postgres.new_database(DANISH)
    site.workflow("noop", "nodes: [{id: a, bash: ':'}]")
    site.archon("workflow", "run", "noop", "--no-worktree")
    assert site.sql("SELECT 'aa' > 'z'") == [(True,)]
    site.sql("DELETE FROM steps RETURNING 1")
    site.sql("UPDATE runs SET id = :id RETURNING 1", id=RUN_ID)

    def look(tx):
        for length in range(8, len(RUN_ID)):
            assert runs.get(tx, RUN_ID[:length]).id == RUN_ID
        for word in (RUN_ID[:10], "NOO"):
            assert [run.id for run in search.runs(tx, word, RunCriteria(), 5)] == [RUN_ID]

    with closing(site.connect()) as database:
        store.read(database, look)
