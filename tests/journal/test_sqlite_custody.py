"""Whatever is done to the files under a daemon, it saves what it can, and tells the truth."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from archond.journal.sqlite import SQLite
from tests.support.site import until

LOG, INDEX = "archond.db-wal", "archond.db-shm"


@pytest.fixture
def daemon(site):
    """One that has acknowledged `first`, which is so far only in the write-ahead log."""
    site.source(site.binding("never-started"))
    daemon = site.serve(host=None)
    assert daemon.deliver(delivery_id="first").status_code == 200
    return daemon


def deliveries(site):
    return [name for (name,) in site.sql("SELECT delivery_id FROM deliveries ORDER BY 1")]


def health(daemon):
    answer = daemon.http.get(f"{daemon.address('console')}/health")
    return answer.status_code, answer.json()


def replace_with_copy(site, name):
    """Gives the original."""
    (aside := site.folder / name).hardlink_to(site.home / name)
    os.replace(shutil.copy(aside, site.folder / "copy"), site.home / name)  # noqa: PTH105
    return aside


def test_a_deleted_log_or_index_is_put_back_with_nothing_lost(site, daemon):
    for names in ([LOG], [INDEX], [LOG, INDEX]):
        for name in names:
            (site.home / name).unlink()
        assert daemon.deliver(delivery_id=f"without {names}").status_code == 200
    (site.home / LOG).unlink()
    until((site.home / LOG).exists, what="an idle daemon to notice")
    assert health(daemon) == (200, {"status": "ok"})
    daemon.kill()
    assert len(deliveries(site)) == 4


def test_nothing_is_acknowledged_while_a_file_is_swapped(site, daemon):
    for name in ("archond.db", LOG, INDEX):
        aside = replace_with_copy(site, name)
        assert "was removed or replaced" in site.fails("backup", site.folder)
        assert daemon.deliver(delivery_id=name).status_code == 503
        assert health(daemon) == (503, {"status": "unavailable"})
        aside.replace(site.home / name)
        assert daemon.deliver(delivery_id=name).status_code == 200
        until(lambda: health(daemon) == (200, {"status": "ok"}))
    assert daemon.stop() == 0
    assert not list((site.home / "run/journal").iterdir())
    assert deliveries(site) == ["archond.db", INDEX, LOG, "first"]


def test_a_replaced_journal_is_rescued_and_the_operator_chooses(site, daemon):
    with closing(SQLite(other := site.folder / "other.db")) as database:
        database.execute("CREATE TABLE another (x)")
    content = other.read_bytes()
    other.replace(journal := site.home / "archond.db")
    assert daemon.deliver(delivery_id="second").status_code == 503

    for command in (["status"], ["doctor"], ["workflow", "runs"]):
        done = site.archon(*command, check=False)
        assert done.returncode == 1 and "archond.db.rescued" in done.stdout + done.stderr
    assert daemon.stop() == 0
    assert journal.read_bytes() == content and not (site.home / LOG).exists()
    assert "archond.db.rescued" in site.fails("serve")

    (site.home / "archond.db.rescued").replace(journal)
    assert deliveries(site) == ["first"]


def test_a_journal_that_is_deleted_just_before_a_stop_is_rescued(site, daemon):
    for name in ("archond.db", LOG, INDEX):
        (site.home / name).unlink()
    assert daemon.stop() == 0
    assert "archond.db.rescued" in site.fails("serve")
    (site.home / "archond.db.rescued").replace(site.home / "archond.db")
    assert deliveries(site) == ["first"]


@pytest.mark.parametrize("name", ["archond.db", LOG])
def test_nothing_is_acknowledged_into_a_file_that_was_written_over(site, daemon, name):
    with closing(site.connect()) as database:
        database.copy_to(site.folder / "backup.db")
    shutil.copyfile(site.folder / "backup.db", site.home / name)
    assert daemon.deliver(delivery_id="second").status_code == 503
    assert f"{name} was overwritten" in site.json("status", check=False)["journalTrouble"]


def test_the_checkpoints_of_others_are_not_taken_for_overwriting(site, daemon):
    with closing(site.connect()) as other:
        for number, mode in enumerate(["PASSIVE", "TRUNCATE", "RESTART"] * 10):
            other.execute(f"CREATE TABLE grows_{number} AS SELECT zeroblob(50000)")
            other.execute(f"PRAGMA wal_checkpoint({mode})")
            assert daemon.deliver().status_code == 200


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's locks on a descriptor")
def test_what_the_hook_cannot_see_does_not_cost_the_log(tmp_path):
    """C code closes the files, and then a second copy of SQLite believes that it is the last."""
    script = """if True:
        import ctypes, os, pathlib, sqlite3
        from archond.journal.sqlite import SQLite
        from archond.journal.sqlite_custody import Custody

        journal = SQLite(pathlib.Path("journal.db"))
        Custody(journal)
        journal.execute("CREATE TABLE kept (x)")
        libc = ctypes.CDLL(None)
        for name in (b"journal.db", b"journal.db-shm"):
            libc.close(libc.open(name, os.O_RDONLY))
        other = sqlite3.connect("file:journal.db", uri=True)
        other.execute("SELECT * FROM kept").fetchall()
        other.close()
        assert not journal.files.swapped()
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
