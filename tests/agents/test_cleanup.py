import shutil

import pytest

from archond.config.home import Home
from archond.model.binding import Worktree
from archond.workflow.cleanup import holding, remove, worktrees_of
from tests.support.workshop import commit, git, repository, write


def only(shop):
    (found,) = worktrees_of(shop.home, str(shop.project))
    return found


def pushed(shop, path):
    git(shop.root, "init", "-q", "--bare", "remote")
    git(path, "remote", "add", "origin", shop.root / "remote")
    commit(path, "work")
    git(path, "push", "-q", "origin", "HEAD")


def on_its_own_branch(_shop, path):
    git(path, "switch", "-qc", "feature")
    commit(path, "work")


def detached(_shop, path):
    git(path, "switch", "-q", "--detach")
    commit(path, "work")


def left_behind(_shop, path):
    commit(path, "work")
    git(path, "switch", "-q", "--detach", "main")


def merged(shop, path):
    commit(path, "work")
    git(shop.project, "merge", "-q", "archon/task-w")


def squashed(shop, path):
    commit(path, "work")
    commit(path, "more")
    git(shop.project, "merge", "-q", "--squash", "archon/task-w")
    git(shop.project, "commit", "-qm", "Squashed")
    commit(shop.project, "later")


def untracked_and_configured_away(_shop, path):
    git(path, "config", "status.showUntrackedFiles", "no")
    write(path / "draft", "x")


@pytest.mark.parametrize(
    ("work", "held"),
    [
        (lambda shop, path: write(path / "README", "edited"), "uncommitted"),
        (untracked_and_configured_away, "uncommitted"),
        (lambda shop, path: commit(path, "work"), "unmerged"),
        (pushed, "unmerged"),
        (on_its_own_branch, "unmerged"),
        (detached, "unmerged"),
        (left_behind, "unmerged"),
        (lambda shop, path: git(path, "worktree", "lock", "."), "locked"),
        (lambda shop, path: None, "merged"),
        (lambda shop, path: shutil.rmtree(path), "merged"),
        (merged, "merged"),
        (squashed, "merged"),
    ],
)
async def test_only_a_worktree_that_holds_nothing_is_removed(shop, work, held):
    path = await shop.open(shop.plan(Worktree("w")))
    work(shop, path)
    assert holding(shop.home, only(shop)) == held
    assert remove(shop.home, only(shop)) == (held == "merged")
    assert (
        path.exists()
        == bool(git(shop.project, "branch", "--list", "archon/*"))
        == (held != "merged")
    )


async def test_one_that_a_run_has_opened_meanwhile_stays(shop):
    await shop.open(shop.plan(Worktree("w")))
    found = only(shop)
    path = await shop.open(shop.plan(Worktree("w")))
    assert not remove(shop.home, found) and path.exists()


async def test_those_of_people_and_other_homes_are_not_ours(shop):
    shop.configure_repository(worktree={"path": "trees"})
    await shop.open(shop.plan(Worktree("w")))
    git(shop.project, "worktree", "add", "-q", "trees/archon/task-mine")
    assert only(shop).branch == "archon/task-w"
    assert not list(worktrees_of(Home(shop.root / "other"), str(shop.project)))


async def test_commits_in_a_submodule_count(shop):
    settings = '[protocol "file"]\nallow = always\n[user]\nname = T\nemail = t@example.invalid\n'
    write(shop.root / "user/.gitconfig", settings)
    git(shop.project, "submodule", "add", "-q", repository(shop.root / "library"), "library")
    git(shop.project, "commit", "-qm", "Add a library")
    path = await shop.open(shop.plan(Worktree("w")))
    git(path / "library", "switch", "-qc", "side")
    commit(path / "library", "work")
    git(path / "library", "switch", "-q", "main")
    assert holding(shop.home, only(shop)) == "unmerged"
    git(path / "library", "branch", "-D", "side")
    assert remove(shop.home, only(shop)) and not path.exists()
