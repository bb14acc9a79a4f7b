"""Nothing in the daemon drops SQLite's locks, and nothing is acknowledged into a swapped file."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from archond.journal.sqlite import SQLite

CHECKED = "nodes: [{id: look, bash: 'true', mutates_checkout: false}]"


def survives_another_process(site, daemon):
    """The last process to close the journal deletes its log, as `backup` would think that it is."""
    log = (site.home / "archond.db-wal").stat().st_ino
    site.archon("backup", site.folder)
    assert (site.home / "archond.db-wal").stat().st_ino == log
    assert daemon.deliver(delivery_id="later").status_code == 200
    daemon.kill()
    assert site.sql("SELECT count(*) FROM deliveries WHERE delivery_id = 'later'") == [(1,)]


def test_a_home_inside_a_checkout_is_not_read_with_it(site):
    site.home = site.project / "dotfiles" / ".archon"
    site.env["ARCHON_HOME"] = str(site.home)
    subprocess.run(["git", "init", "--quiet", site.project], check=True)
    site.workflow("checked", CHECKED)
    site.source(site.binding("checked"))
    (site.project / "link").symlink_to(site.home / "archond.db")
    daemon = site.serve()
    daemon.deliver()
    site.wait_for_runs(1)
    survives_another_process(site, daemon)


def test_a_setting_that_names_the_journal_fails_only_its_own_run(site):
    site.workflow("checked", CHECKED)
    binding = site.binding("checked")
    binding["launch"]["environment"] = {"envFile": str(site.home / "archond.db")}
    site.source(binding)
    daemon = site.serve()
    daemon.deliver()
    (failed,) = site.wait_for_runs(1, "paused")  # No step began, so it waits for a retry.
    assert "It is a file of the journal" in site.wait_for(failed, "paused")["metadata"]["error"]
    survives_another_process(site, daemon)


def test_a_hard_link_among_the_artifacts_is_not_served(site):
    site.workflow("link", "nodes: [{id: a, bash: 'ln $ARCHON_HOME/archond.db $ARTIFACTS_DIR/a'}]")
    site.source(site.binding("link"))
    token = site.json("token", "create", "reader")["secret"]
    daemon = site.serve()
    daemon.deliver()
    (run,) = site.wait_for_runs(1)
    url = f"{daemon.address('console')}/api/artifacts/{run}/a"
    assert daemon.http.get(url, headers={"Authorization": f"Bearer {token}"}).status_code == 404
    survives_another_process(site, daemon)


def test_the_files_are_guarded_only_while_they_are_open(tmp_path):
    path = tmp_path / "journal.db"
    with closing(SQLite(path)):
        for suffix in ("", "-wal", "-shm"):
            with pytest.raises(PermissionError, match="a file of the journal"):
                path.with_name(path.name + suffix).read_bytes()
        with pytest.raises(PermissionError, match="a file of the journal"):
            sqlite3.connect(path)  # As a plugin might.
        with pytest.raises(PermissionError, match="a file of the journal"):
            shutil.copy2(path, tmp_path / "copy")  # As `worktree.copyFiles` would.
    assert path.read_bytes().startswith(b"SQLite")
