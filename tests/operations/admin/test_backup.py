import shutil
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.repository import repository
from tests.support.site import Site, until


def back_up(site):
    return site.archon("backup", site.folder).stdout.strip()


def test_a_backup_under_load_brings_back_runs_ids_keys_and_open_gates(any_site, quick, gated):
    site = any_site
    site.source(site.binding("quick"))
    site.write(site.home / ".env", "TOKEN=s3cret\n")
    site.write(site.home / "plugins/chat", "#!/bin/sh\n").chmod(0o755)
    site.write(site.home / "archon.db", "Archon's own")
    (site.home / "config.yaml").symlink_to(site.write("dotfiles.yaml", "max_concurrent_runs: 9"))
    daemon = site.serve()
    gate = site.fire("gated", resource="other")["requestId"]
    site.wait_for(gate, "paused")
    assert daemon.deliver(delivery_id="before").status_code == 200
    (first,) = site.wait_for_runs(1)
    with ThreadPoolExecutor(1) as pool:
        backing_up = pool.submit(site.json, "backup", site.folder)
        until(lambda: daemon.deliver().status_code == 200 and backing_up.done())
    made = backing_up.result()
    assert made["leftOut"] == [site.env["ARCHON_WEBHOOK_SOURCES"]]
    assert {".env", "config.yaml", "home-id", "plugins/chat"} <= set(made["files"])
    assert not [name for name in made["files"] if name.startswith(("archon.", "run/", "works"))]
    assert stat.S_IMODE((site.folder / made["path"]).stat().st_mode) == 0o600
    assert "stop it first" in site.fails("restore", made["path"], "--replace")
    daemon.stop()

    shutil.rmtree(site.home)
    site.env.pop("DATABASE_URL", None)
    assert site.json("restore", made["path"])["journal"] == "sqlite"
    modes = {name: stat.S_IMODE((site.home / name).stat().st_mode) for name in made["files"]}
    assert (modes[".env"], modes["plugins/chat"]) == (0o600, 0o700)
    assert (site.home / "config.yaml").read_text() == "max_concurrent_runs: 9"
    assert site.sql("PRAGMA auto_vacuum") == [(2,)]

    daemon = site.serve()
    assert daemon.deliver(delivery_id="before").status_code == 200
    assert site.sql("SELECT count(*) FROM receipts WHERE delivery_id = 'before'") == [(1,)]
    assert site.status_of(first) == "completed"
    site.archon("workflow", "approve", gate)
    site.wait_for(gate, "completed")


KEEPS_FILES = """
    mutates_checkout: false
    nodes:
      - id: build
        bash: |
          cd "$ARTIFACTS_DIR"; echo built > $'caf\\xe9 100%41'; chmod +x caf*; mkdir empty
          ln -s "$HOME/private" link; mkfifo pipe; echo 41 > "$STATE_DIR/cursor"; seq 20000
      - {id: ask, depends_on: [build], approval: {message: Ship it?}}
      - id: ship
        depends_on: [ask]
        bash: |
          cd "$ARTIFACTS_DIR"; test -x $'caf\\xe9 100%41' -a -d empty -a -L link || exit 1
          cat caf* "$STATE_DIR/cursor"; echo $build.output | tail -1
"""


def test_a_restored_run_has_its_artifacts_outputs_and_state(quick):
    site = quick
    site.write(site.folder / "private/key", "not for the backup")
    site.workflow("release", KEEPS_FILES)
    ended = site.json("workflow", "run", "quick")["runId"]
    run_id = site.json("workflow", "run", "release")["runId"]
    backup = back_up(site)
    with zipfile.ZipFile(backup) as archive:
        assert not [name for name in archive.namelist() if ended in name or "key" in name]
    shutil.rmtree(site.home)
    site.archon("restore", backup)
    assert site.archon("workflow", "approve", run_id).stdout == "built\n41\n20000\n"

    (cursor,) = site.home.glob("workspaces/*/*/state/cursor")
    cursor.write_text("42")
    site.archon("restore", backup, "--replace")
    assert cursor.read_text() == "42"


def test_a_restored_failed_run_goes_on_with_its_artifacts_and_a_secret_output(site):
    site.write(site.home / ".env", "TOKEN=s3cret-value\n")
    nodes = """nodes: [{id: a, bash: 'echo built > "$ARTIFACTS_DIR/file"; echo $TOKEN'},
        {id: b, depends_on: [a],
         bash: 'test -e mended && test $a.output = $TOKEN && cat "$ARTIFACTS_DIR/file"'}]"""
    site.workflow("job", nodes)
    site.fails("workflow", "run", "job")
    (run_id,) = site.wait_for_runs(1, "failed")
    backup = back_up(site)
    shutil.rmtree(site.home)
    assert "has no artifacts" not in site.archon("restore", backup).stdout
    site.write("mended", "")
    assert site.archon("workflow", "resume", run_id).stdout == "built\n"


def test_a_restored_run_does_not_go_on_unasked_without_its_worktrees_changes(site):
    nodes = """nodes: [{id: edit, bash: touch fix},
        {id: ask, depends_on: [edit], approval: {message: Ship it}},
        {id: ship, depends_on: [ask], bash: echo shipped}]"""
    site.workflow("job", nodes)
    repository(site.project)
    run_id = site.json("workflow", "run", "job")["runId"]
    backup = back_up(site)
    shutil.rmtree(site.home)
    site.archon("restore", backup)
    assert "had not committed" in site.fails("workflow", "approve", run_id)
    assert site.archon("workflow", "resume", run_id).stdout == "shipped\n"


def test_restoring_over_a_corrupt_journal_keeps_what_it_replaces(quick):
    site = quick
    site.archon("workflow", "run", "quick")
    backup = back_up(site)
    for file in site.home.glob("archond.db*"):
        file.write_text("rubbish")
    assert "--replace" in site.fails("restore", backup)
    done = site.json("restore", backup, "--replace")
    assert (site.home / done["setAside"] / "archond.db").read_text() == "rubbish"
    assert len(site.wait_for_runs(1)) == done["runs"] == 1


def test_postgresql_is_filled_only_when_it_is_empty(quick, postgres):
    site = quick
    site.env["DATABASE_URL"] = postgres.new_database()
    site.archon("workflow", "run", "quick")
    backup = back_up(site)
    site.archon("workflow", "run", "quick")

    shutil.rmtree(site.home)
    assert site.json("restore", backup)["journal"] == "kept"
    assert site.json("status", check=False)["runs"] == {"completed": 2}

    site.env["DATABASE_URL"] = postgres.new_database()
    assert "not the one" in site.fails("status")
    assert site.json("restore", backup, "--replace")["journal"] == "postgresql"
    site.archon("workflow", "run", "quick")
    assert site.json("status", check=False)["runs"] == {"completed": 2}

    site.env["DATABASE_URL"] = postgres.new_database()
    shutil.rmtree(site.home)
    site.archon("trigger", "whoami")
    assert "holds a journal" in site.fails("restore", backup, "--replace")
    site.archon("trigger", "whoami")


def test_a_restore_into_another_database_stays_there(quick, postgres):
    site, earlier = quick, postgres.new_database()
    site.write(site.home / ".env", f"DATABASE_URL={earlier}\n")
    site.archon("workflow", "run", "quick")
    backup = back_up(site)
    site.archon("workflow", "run", "quick")

    done = site.archon(
        "restore", backup, "--replace", env={"DATABASE_URL": postgres.new_database()}
    )
    assert "now names this one" in done.stdout
    assert site.json("status", check=False)["runs"] == {"completed": 1}


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-200])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


def swap_for_another_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("holiday.jpg", "")


@pytest.mark.parametrize("damage", [cut_short, flip_a_byte, swap_for_another_zip])
def test_a_damaged_backup_changes_nothing(quick, damage):
    site = quick
    site.archon("workflow", "run", "quick")
    backup = site.folder / back_up(site)
    assert "sound" in site.archon("restore", backup, "--dry-run").stdout
    damage(backup)
    before = sorted(site.home.iterdir())
    assert "is damaged" in site.fails("restore", backup, "--replace")
    assert sorted(site.home.iterdir()) == before


def test_no_backup_overwrites_a_file_or_swallows_an_earlier_one(site):
    assert "no journal" in site.fails("backup")
    site.archon("trigger", "whoami")
    site.archon("backup", site.home / "monday")
    assert "exists" in site.fails("backup", site.home / "monday")
    assert "monday" not in site.json("backup", site.home)["files"]
    assert "Can't write" in site.fails("backup", site.folder / "no/such/folder")


def test_a_home_gets_no_twin_on_its_own_machine(quick):
    quick.archon("workflow", "run", "quick")
    other = Site(quick.folder / "other")
    assert "still on this machine" in other.fails("restore", back_up(quick))
