import shutil

import pytest

from archond.config.home import Home
from archond.model.binding import Worktree
from archond.workflow.cleanup import holding, remove, worktrees_of
from tests.support.sites import commit, git, repository, write


def only(site):
    (found,) = worktrees_of(site.home, str(site.project))
    return found


def pushed(site, path):
    git(site.root, "init", "-q", "--bare", "remote")
    git(path, "remote", "add", "origin", site.root / "remote")
    commit(path, "work")
    git(path, "push", "-q", "origin", "HEAD")


def on_its_own_branch(_site, path):
    git(path, "switch", "-qc", "feature")
    commit(path, "work")


def detached(_site, path):
    git(path, "switch", "-q", "--detach")
    commit(path, "work")


def left_behind(_site, path):
    commit(path, "work")
    git(path, "switch", "-q", "--detach", "main")


def merged(site, path):
    commit(path, "work")
    git(site.project, "merge", "-q", "archon/task-w")


def squashed(site, path):
    commit(path, "work")
    commit(path, "more")
    git(site.project, "merge", "-q", "--squash", "archon/task-w")
    git(site.project, "commit", "-qm", "Squashed")
    commit(site.project, "later")


def untracked_and_configured_away(_site, path):
    git(path, "config", "status.showUntrackedFiles", "no")
    write(path / "draft", "x")


@pytest.mark.parametrize(
    ("work", "held"),
    [
        (lambda site, path: write(path / "README", "edited"), "uncommitted"),
        (untracked_and_configured_away, "uncommitted"),
        (lambda site, path: commit(path, "work"), "unmerged"),
        (pushed, "unmerged"),
        (on_its_own_branch, "unmerged"),
        (detached, "unmerged"),
        (left_behind, "unmerged"),
        (lambda site, path: git(path, "worktree", "lock", "."), "locked"),
        (lambda site, path: None, "merged"),
        (lambda site, path: shutil.rmtree(path), "merged"),
        (merged, "merged"),
        (squashed, "merged"),
    ],
)
async def test_only_a_worktree_that_holds_nothing_is_removed(site, work, held):
    path = await site.open(site.plan(Worktree("w")))
    work(site, path)
    assert holding(site.home, only(site)) == held
    assert remove(site.home, only(site)) == (held == "merged")
    assert (
        path.exists()
        == bool(git(site.project, "branch", "--list", "archon/*"))
        == (held != "merged")
    )


async def test_one_that_a_run_has_opened_meanwhile_stays(site):
    await site.open(site.plan(Worktree("w")))
    found = only(site)
    path = await site.open(site.plan(Worktree("w")))
    assert not remove(site.home, found) and path.exists()


async def test_those_of_people_and_other_homes_are_not_ours(site):
    site.configure_repository(worktree={"path": "trees"})
    await site.open(site.plan(Worktree("w")))
    git(site.project, "worktree", "add", "-q", "trees/archon/task-mine")
    assert only(site).branch == "archon/task-w"
    assert not list(worktrees_of(Home(site.root / "other"), str(site.project)))


async def test_commits_in_a_submodule_count(site):
    settings = '[protocol "file"]\nallow = always\n[user]\nname = T\nemail = t@example.invalid\n'
    write(site.root / "user/.gitconfig", settings)
    git(site.project, "submodule", "add", "-q", repository(site.root / "library"), "library")
    git(site.project, "commit", "-qm", "Add a library")
    path = await site.open(site.plan(Worktree("w")))
    git(path / "library", "switch", "-qc", "side")
    commit(path / "library", "work")
    git(path / "library", "switch", "-q", "main")
    assert holding(site.home, only(site)) == "unmerged"
    git(path / "library", "branch", "-D", "side")
    assert remove(site.home, only(site)) and not path.exists()
