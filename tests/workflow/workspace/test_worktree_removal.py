import shutil

import pytest

from archond.config.home import Home
from archond.model.binding import Worktree
from archond.workflow.workspace.worktree_removal import holding, remove, worktrees_of
from tests.support.repository import commit, git, repository, write


def only(repo):
    (found,) = worktrees_of(repo.home, str(repo.project))
    return found


def pushed(repo, path):
    git(repo.root, "init", "-q", "--bare", "remote")
    git(path, "remote", "add", "origin", repo.root / "remote")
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


def merged(repo, path):
    commit(path, "work")
    git(repo.project, "merge", "-q", "archon/task-w")


def squashed(repo, path):
    commit(path, "work")
    commit(path, "more")
    git(repo.project, "merge", "-q", "--squash", "archon/task-w")
    git(repo.project, "commit", "-qm", "Squashed")
    commit(repo.project, "later")


def untracked_and_configured_away(_shop, path):
    git(path, "config", "status.showUntrackedFiles", "no")
    write(path / "draft", "x")


@pytest.mark.parametrize(
    ("work", "held"),
    [
        (lambda repo, path: write(path / "README", "edited"), "uncommitted"),
        (untracked_and_configured_away, "uncommitted"),
        (lambda repo, path: commit(path, "work"), "unmerged"),
        (pushed, "unmerged"),
        (on_its_own_branch, "unmerged"),
        (detached, "unmerged"),
        (left_behind, "unmerged"),
        (lambda repo, path: git(path, "worktree", "lock", "."), "locked"),
        (lambda repo, path: None, "merged"),
        (lambda repo, path: shutil.rmtree(path), "merged"),
        (merged, "merged"),
        (squashed, "merged"),
    ],
)
async def test_only_a_worktree_that_holds_nothing_is_removed(repo, work, held):
    path = await repo.open(repo.plan(Worktree("w")))
    work(repo, path)
    assert holding(repo.home, only(repo)) == held
    assert remove(repo.home, only(repo)) == (held == "merged")
    assert (
        path.exists()
        == bool(git(repo.project, "branch", "--list", "archon/*"))
        == (held != "merged")
    )


async def test_one_that_a_run_has_opened_meanwhile_stays(repo):
    await repo.open(repo.plan(Worktree("w")))
    found = only(repo)
    path = await repo.open(repo.plan(Worktree("w")))
    assert not remove(repo.home, found) and path.exists()


async def test_those_of_people_and_other_homes_are_not_ours(repo):
    repo.configure_repository(worktree={"path": "trees"})
    await repo.open(repo.plan(Worktree("w")))
    git(repo.project, "worktree", "add", "-q", "trees/archon/task-mine")
    assert only(repo).branch == "archon/task-w"
    assert not list(worktrees_of(Home(repo.root / "other"), str(repo.project)))


async def test_commits_in_a_submodule_count(repo):
    settings = '[protocol "file"]\nallow = always\n[user]\nname = T\nemail = t@example.invalid\n'
    write(repo.root / "user/.gitconfig", settings)
    git(repo.project, "submodule", "add", "-q", repository(repo.root / "library"), "library")
    git(repo.project, "commit", "-qm", "Add a library")
    path = await repo.open(repo.plan(Worktree("w")))
    git(path / "library", "switch", "-qc", "side")
    commit(path / "library", "work")
    git(path / "library", "switch", "-q", "main")
    assert holding(repo.home, only(repo)) == "unmerged"
    git(path / "library", "branch", "-D", "side")
    assert remove(repo.home, only(repo)) and not path.exists()
