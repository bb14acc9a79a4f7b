"""A journal that is locked, away, damaged or lost gives a refusal, and never a false success."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from archond.journal import store
from tests.support.site import until


@contextmanager
def locked(site, _):
    with closing(site.connect()) as other:
        other.begin_write()
        yield


@contextmanager
def away(_, postgres):
    postgres.stop("fast")
    try:
        yield
    finally:
        postgres.start()


@pytest.mark.parametrize("trouble", [locked, away])
def test_the_daemon_refuses_stays_up_and_records_the_run_later(site, postgres, held, trouble):
    if trouble is away:
        site.env["DATABASE_URL"] = postgres.new_database()
    runs = held(site)
    site.source(site.binding("held"))
    daemon = site.serve()
    assert daemon.deliver(delivery_id="first").status_code == 200
    (first,) = site.wait_for_runs(1, "running")
    until(lambda: runs.has_started(first))

    with trouble(site, postgres):
        refused = daemon.deliver(delivery_id="second")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
        assert refused.json() == {"error": "Try again later"}
        runs.release()
        until(lambda: len(set(site.processes()) - set(site.keepers())) == 1, what="the step to end")

    assert site.sql("SELECT delivery_id FROM deliveries") == [("first",)]
    assert daemon.deliver(delivery_id="second").status_code == 200
    assert site.wait_for_runs(2)[0] == first


def spoil_header(content):
    return b"not a database, at all" + content[22:]


def spoil_pages(content):
    kept = 4096 * 8
    return content[:kept] + b"\xff" * (len(content) - kept)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(spoil_header, "is corrupt"), (spoil_pages, "is corrupt"), (lambda _: b"", "or empty")],
)
def test_a_damaged_journal_is_reported_and_left_as_it_is(quick, spoil, message):
    site, journal = quick, quick.home / "archond.db"
    site.archon("workflow", "run", "quick")
    site.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    damaged = spoil(journal.read_bytes())
    journal.write_bytes(damaged)

    for command in (["workflow", "runs"], ["workflow", "run", "quick"], ["backup"], ["serve"]):
        said = site.fails(*command)
        assert message in said and "archon restore" in said
    assert journal.read_bytes() == damaged


def test_a_lost_journal_begins_anew_only_on_the_operators_word(quick):
    quick.archon("workflow", "run", "quick")
    for file in quick.home.glob("archond.db*"):
        file.unlink()
    assert "missing" in quick.fails("serve")
    assert not list(quick.home.glob("archond.db*"))
    (quick.home / "store").unlink()
    quick.archon("workflow", "run", "quick")


def test_a_newer_schema_is_refused(any_site):
    any_site.archon("trigger", "whoami")
    any_site.sql("INSERT INTO migrations VALUES (9999, '') RETURNING number")
    assert "upgrade archon" in any_site.fails("workflow", "runs")


def test_a_server_that_commits_lazily_is_overruled(postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET synchronous_commit = off")
    with closing(store.connect_to(url)) as database:
        assert database.execute("SHOW synchronous_commit").fetchall() == [("on",)]


def test_a_role_without_rights_is_told_so_and_its_password_stays_secret(site, postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as admin:
        role = f"guest_{admin.info.dbname}"
        admin.execute(f"CREATE ROLE {role} LOGIN")
    site.env["DATABASE_URL"] = url.replace("//archon@", f"//{role}:hunter2@")
    said = site.fails("status")
    assert "permission denied" in said and "hunter2" not in said


@pytest.mark.parametrize("isolation", ["repeatable read", "serializable"])
def test_a_writer_sees_what_was_committed_while_it_waited(postgres, isolation):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as admin:
        for setting in (f"default_transaction_isolation = '{isolation}'", "exit_on_error = on"):
            admin.execute(f"ALTER DATABASE {admin.info.dbname} SET {setting}")
    with closing(store.connect_to(url)) as one, closing(store.connect_to(url)) as other:
        one.execute("CREATE TABLE seen (x INTEGER)")
        one.begin_write()
        one.execute("INSERT INTO seen VALUES (1)")
        with ThreadPoolExecutor() as threads:
            waiting = threads.submit(other.begin_write)
            until(lambda: one.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
            one.commit([])
            waiting.result()
        assert other.execute("SELECT x FROM seen").fetchall() == [(1,)]

        with pytest.raises(psycopg.DataError):
            one.execute("SELECT 1 / 0")
        assert not one.connection.closed


def test_doctor_names_a_database_that_cannot_hold_all_text(site, postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as admin:
        name = admin.info.dbname
        admin.execute(f"CREATE DATABASE {name}_1 ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    site.env["DATABASE_URL"] = url.replace(name, f"{name}_1")
    site.archon("trigger", "whoami")
    assert "encoding is LATIN1" in site.archon("doctor", check=False).stdout


def test_health_is_unavailable_on_a_server_that_only_reads(site, postgres):
    site.env["DATABASE_URL"] = url = postgres.new_database()
    daemon = site.serve()
    health = f"{daemon.address('console')}/health"
    with psycopg.connect(url, autocommit=True) as admin:
        for setting, status in (("on", 503), ("off", 200)):
            admin.execute(
                f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only = {setting}"
            )
            admin.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
            until(lambda status=status: daemon.http.get(health).status_code == status)
