"""A home that is moved stays itself, and a copy of one never acts as its original."""

import copy
import shutil
import subprocess

import pytest

from tests.support.repository import git, repository
from tests.support.site import HOST, until

EDITS = """
    nodes:
      - id: edit
        bash: |
          echo edited > notes.txt
          echo kept > "$ARTIFACTS_DIR/a"; echo 7 > "$STATE_DIR/s"; seq 20000
      - {id: ask, depends_on: [edit], approval: {message: Proceed}}
      - id: look
        depends_on: [ask]
        bash: echo $(git status -s; cat "$ARTIFACTS_DIR/a" "$STATE_DIR/s"; wc -l <<< $edit.output)
"""
LOOKED = "?? notes.txt kept 7 20000"


def with_home(site, path):
    other = copy.copy(site)
    other.home, other.env = path, site.env | {"ARCHON_HOME": str(path)}
    return other


def copy_of(site):
    subprocess.run(["cp", "-a", site.home, site.folder / "copy"], check=True)
    return with_home(site, site.folder / "copy")


def pause_in_worktree(site):
    site.write(site.home / "workflows/edits.yaml", "    name: edits\n    description: A." + EDITS)
    repository(site.project)
    run_id = site.fire("edits", isolation={"kind": "worktree", "branch": "one"})["requestId"]
    site.wait_for(run_id, "paused")
    until(lambda: not site.processes())
    return run_id


def finish(site, run_id):
    site.archon("workflow", "approve", run_id)
    return site.sql("SELECT result FROM runs WHERE id = :id", id=run_id)[0][0]


@pytest.mark.parametrize("by_link", [False, True])
def test_a_moved_home_keeps_its_files_worktrees_and_their_queues(any_site, by_link):
    site, folder = any_site, any_site.home
    if by_link:
        (folder := site.folder / "disk").mkdir()
        site.home.symlink_to(folder)
    first = pause_in_worktree(site)
    same_branch = {"kind": "worktree", "branch": "one"}
    second = site.fire("edits", isolation=same_branch, resource="another")["requestId"]

    moved = with_home(site, folder.rename(site.folder / "moved"))
    third = moved.fire("edits", isolation=same_branch, resource="a third")
    assert third["status"] == "queued"
    assert str(moved.home) in git(site.project, "worktree", "list")
    assert finish(moved, first) == LOOKED
    moved.archon("trigger", "drain", "--host", HOST)
    assert moved.wait_for(second, "paused")["working_path"].startswith(str(moved.home))
    assert moved.status_of(third["requestId"]) is None
    assert not folder.exists()


def test_the_file_of_a_moved_home_still_sets_its_capacities(site):
    site.archon("trigger", "set", "job", "--run", "true", "--every", "1d", "--enable")
    site.wait_for(
        site.json("trigger", "fire", "job")["bindings"][0]["disposition"]["requestId"], "completed"
    )
    until(lambda: not site.processes())
    moved = with_home(site, site.home.rename(site.folder / "moved"))
    moved.archon("trigger", "set", "job", "--binding-setting", "capacity=3")
    moved.archon("trigger", "fire", "job")
    assert len(moved.wait_for_runs(2)) == 2
    assert moved.sql("SELECT capacity FROM resources") == [(3,)]


def test_a_copy_touches_nothing_of_its_originals(any_site):
    site = any_site
    paused = pause_in_worktree(site)
    site.write(site.home / "triggers.toml", f'host = "{HOST}"')
    wait = "touch ~/started; until test -e ~/go; do sleep 0.05; done"
    site.workflow("long", f"nodes: [{{id: only, bash: '{wait}'}}]")
    site.serve()
    running, waiting = (site.fire("long", resource="long")["requestId"] for _ in range(2))
    until((site.folder / "started").exists)
    worktrees = git(site.project, "worktree", "list")

    other = copy_of(site)
    for command in (
        ["serve"],
        ["workflow", "cancel", running],
        ["trigger", "drain", "--host", HOST],
    ):
        assert f"is a copy of {site.home}" in other.fails(*command)
    assert "still at work" in other.fails("home", "adopt")
    assert "is no copy" in site.fails("home", "separate")
    if is_shared := "DATABASE_URL" in site.env:
        assert "set another `host`" in other.fails("home", "separate")
    other.write(other.home / "triggers.toml", 'host = "other"')
    assert other.json("home", "separate")["dropped"] == (0 if is_shared else 3)

    daemon = other.serve(host="other")
    other.workflow("quick", "mutates_checkout: false\nnodes: [{id: only, bash: 'true'}]")
    other.wait_for(other.fire("quick", hostId="other")["requestId"], "completed")
    other.archon("isolation", "cleanup", "0")
    assert daemon.stop() == 0
    assert not list(other.home.glob("workspaces/*/*/worktrees/*/*/.git"))
    assert other.status_of(running) == ("running" if is_shared else "cancelled")

    assert git(site.project, "worktree", "list") == worktrees
    (site.folder / "go").touch()
    site.wait_for(running, "completed")
    site.wait_for(waiting, "completed")
    site.archon("workflow", "approve", paused)
    site.wait_for(paused, "completed")
    assert site.sql("SELECT result FROM runs WHERE id = :id", id=paused) == [(LOOKED,)]


@pytest.mark.parametrize("how", ["adopt", "delete the original"])
def test_a_copy_can_be_the_first_half_of_a_move(any_site, how):
    site = any_site
    run_id = pause_in_worktree(site)
    other = copy_of(site)
    assert "is a copy" in other.fails("workflow", "runs")
    if how == "adopt":
        other.archon("home", "adopt")
        assert f"handed its work to {other.home}" in site.fails("workflow", "approve", run_id)
    else:
        shutil.rmtree(site.home)
    assert finish(other, run_id) == LOOKED
    assert str(other.home) in git(site.project, "worktree", "list")


def test_on_a_shared_journal_a_folder_of_another_machine_is_a_copy(site, postgres):
    site.env["DATABASE_URL"] = postgres.new_database()
    site.archon("workflow", "runs")
    site.sql("UPDATE homes SET machine = 'renamed' RETURNING id")
    site.archon("workflow", "runs")
    site.sql("UPDATE homes SET machine = 'lab-1', inode = '1' RETURNING id")
    assert f"is a copy of {site.home} on lab-1" in site.fails("workflow", "runs")
    site.archon("home", "adopt")
    site.archon("workflow", "runs")
