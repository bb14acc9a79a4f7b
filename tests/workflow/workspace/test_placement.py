import shutil
import subprocess
from pathlib import Path

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.errors import Invalid
from archond.model.binding import DefaultIsolation, InPlace, Worktree
from archond.workflow.workspace.placement import base_branch, branch_name
from archond.workflow.workspace.tree_state import tree_state
from tests.support.keeper import some_processes
from tests.support.repository import commit, git, repository, write


@pytest.fixture
def clone(repo):
    """A clone whose origin, the workshop's project, has since moved on."""
    git(repo.root, "clone", "-q", repo.project, "clone")
    commit(repo.project, "newer")
    return repo.root / "clone"


@pytest.mark.parametrize(
    ("isolation", "enabled", "in_repository", "in_folder"),
    [
        (None, None, "here", "here"),
        (None, False, "here", "here"),
        (None, True, "worktree", "refused"),
        (DefaultIsolation(), None, "worktree", "here"),
        (DefaultIsolation(), False, "here", "here"),
        (DefaultIsolation(), True, "worktree", "refused"),
        (InPlace(), None, "here", "here"),
        (InPlace(), True, "refused", "refused"),
        (Worktree(), None, "worktree", "refused"),
        (Worktree(), False, "refused", "refused"),
    ],
)
def test_the_binding_and_the_workflow_decide_together(
    repo, isolation, enabled, in_repository, in_folder
):
    def outcome(cwd):
        try:
            return "worktree" if repo.plan(isolation, cwd=cwd, enabled=enabled).worktree else "here"
        except Invalid:
            return "refused"

    assert (outcome(repo.project), outcome(repo.root / "user")) == (in_repository, in_folder)


def test_one_folder_is_one_checkout_by_any_name(repo):
    (repo.root / "link").symlink_to(repo.project)
    assert repo.plan(cwd=repo.root / "link").checkout == str(repo.project)
    assert repo.plan(mutates=False).checkout is None
    assert repo.plan(Worktree("Fix/It")).checkout == repo.plan(Worktree("fix-it")).checkout
    assert repo.plan(Worktree()).checkout != repo.plan(Worktree()).checkout


def test_in_place_spawns_nothing_once_cached(repo, monkeypatch):
    base_branch(repo.home, repo.plan())
    monkeypatch.delattr(subprocess, "Popen")
    assert base_branch(repo.home, repo.plan()) == "main"


@pytest.mark.parametrize(
    "url",
    [
        "git@github.com:acme/site.git",
        "https://user:key@git.example/acme/site/",
        "ssh://git@h:22/a/acme/site",
    ],
)
def test_output_goes_under_the_origins_name(repo, url):
    git(repo.project, "remote", "add", "origin", url)
    assert repo.plan().output_root == str(repo.home.workspaces / "acme/site")


def test_projects_of_one_name_keep_their_output_apart(repo):
    other = repository(repo.root / "elsewhere/project")
    git(other, "remote", "add", "origin", "https://git.example/../..")
    roots = {Path(repo.plan(cwd=each).output_root) for each in (repo.project, other)}
    assert len(roots) == 2
    assert {root.parent for root in roots} == {repo.home.workspaces / "_local"}


@settings(max_examples=60)
@given(st.text(min_size=1, max_size=80))
def test_any_label_gives_a_branch_that_git_accepts(label):
    name = branch_name(label)
    assert subprocess.run(["git", "check-ref-format", f"refs/heads/{name}"]).returncode == 0
    assert name.count("/") == 1 and branch_name(name) == name


async def test_a_worktree_is_cut_from_the_remotes_newest_commit(repo, clone):
    write(clone / "local-edit", "x")
    plan = repo.plan(DefaultIsolation(), cwd=clone)
    path = await repo.open(plan)
    assert {each.name for each in path.iterdir()} == {".git", "README", "newer"}
    assert git(path, "branch", "--show-current") == plan.worktree.branch
    assert plan.worktree.branch.startswith("archon/task-fix-it-")
    assert "archon/" not in git(clone, "config", "--list")


async def test_base_and_start_point(repo, clone):
    git(repo.project, "switch", "-qc", "dev")
    commit(repo.project, "on-dev")
    git(clone, "branch", "unpushed")
    for worktree, base, has in (
        (Worktree(base_override="dev"), "dev", {"newer", "on-dev"}),
        (Worktree(from_branch="dev"), "main", {"newer", "on-dev"}),
        (Worktree(base_override="unpushed"), "unpushed", set()),
    ):
        plan = repo.plan(worktree, cwd=clone)
        assert base_branch(repo.home, plan) == base
        assert {each.name for each in (await repo.open(plan)).iterdir()} == {".git", "README"} | has
    write(clone / ".archon/config.yaml", "worktree: {baseBranch: dev}")
    assert base_branch(repo.home, repo.plan(cwd=clone)) == "dev"


async def test_what_cannot_be_cut_says_why(repo, clone):
    with pytest.raises(Invalid, match="no commit on a branch 'nowhere'"):
        await repo.open(repo.plan(Worktree(base_override="nowhere")))
    assert not list(repo.home.workspaces.rglob("*.unfinished"))
    with pytest.raises(Invalid, match="not the name of a branch"):
        repo.plan(Worktree(from_branch="--orphan"))
    shutil.rmtree(repo.project)
    with pytest.raises(Invalid, match="git fetch"):
        await repo.open(repo.plan(Worktree(), cwd=clone))


async def test_a_fetch_that_hangs_is_given_up_and_holds_up_no_later_run(repo, clone, monkeypatch):
    git(clone, "config", "remote.origin.uploadpack", "sleep 600; :")
    with monkeypatch.context() as patch, pytest.raises(Invalid, match="git fetch timed out"):
        patch.setattr("archond.workflow.workspace.git._TIMEOUT_SECONDS", 5)
        await repo.open(repo.plan(Worktree(), cwd=clone))
    git(clone, "config", "--unset", "remote.origin.uploadpack")
    assert (await repo.open(repo.plan(Worktree(), cwd=clone)) / "newer").exists()


async def test_many_are_made_at_once(repo, clone):
    plans = [repo.plan(Worktree(), cwd=clone) for _ in range(8)]
    plans += [repo.plan(Worktree("shared"), cwd=clone)] * 3
    async with trio.open_nursery() as nursery:
        for plan in plans:
            nursery.start_soon(repo.open, plan)
    assert all(Path(plan.working_path, "newer").exists() for plan in plans)
    assert len(git(clone, "worktree", "list").splitlines()) == 10


async def test_a_named_worktree_is_reused_and_comes_back_from_its_branch(repo):
    path = await repo.open(repo.plan(Worktree("docs")))
    commit(path, "committed")
    write(path / "draft", "x")
    assert (await repo.open(repo.plan(Worktree("docs"))) / "draft").exists()
    shutil.rmtree(path)
    assert (await repo.open(repo.plan(Worktree("docs"))) / "committed").exists()


async def test_a_strangers_folder_is_left_alone(repo):
    plan = repo.plan(Worktree("docs"))
    precious = write(Path(plan.working_path, "precious"), "x")
    with pytest.raises(Invalid, match="is no worktree of"):
        await repo.open(plan)
    assert precious.exists()


async def test_a_worktree_cut_off_half_made_is_made_again(repo):
    repo.configure_repository(worktree={"copyFiles": ["local.env"]})
    write(repo.project / "local.env", "x")
    began = repo.root / "began"
    hook = write(repo.project / ".git/hooks/post-checkout", f"#!/bin/sh\ntouch {began}; sleep 600")
    hook.chmod(0o755)
    plan = repo.plan(Worktree())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(repo.open, plan)
        while not began.exists():
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    hook.unlink()
    assert (await repo.open(plan) / "local.env").exists()


async def test_copy_files_and_a_folder_inside_the_repository(repo):
    commit(repo.project, ".gitignore", ".archon\nlocal\n")
    write(repo.project / "local/deep/a", "a")
    (repo.project / "local/link").symlink_to("deep/a")
    repo.configure_repository(worktree={"path": "trees", "copyFiles": ["local/", "missing"]})
    path = await repo.open(repo.plan(Worktree()))
    assert path.is_relative_to(repo.project / "trees")
    assert (path / "local/link").is_symlink() and (path / "local/link").read_text() == "a"
    assert git(repo.project, "status", "--porcelain") == ""


async def test_a_repository_cannot_copy_from_outside_itself(repo):
    write(repo.home.dotenv, "A=1")
    (repo.project / "door").symlink_to(repo.home.path)
    repo.configure_repository(worktree={"copyFiles": ["door/.env"]})
    with pytest.raises(Invalid, match="leads out of"):
        await repo.open(repo.plan(Worktree()))


async def test_submodules_are_checked_out(repo):
    write(repo.root / "user/.gitconfig", '[protocol "file"]\nallow = always\n')
    git(repo.project, "submodule", "add", "-q", repository(repo.root / "library"), "library")
    git(repo.project, "commit", "-qm", "Add a library")
    assert (await repo.open(repo.plan(Worktree())) / "library/README").exists()


async def test_the_tree_state_follows_what_git_sees(repo):
    commit(repo.project, ".gitignore", "ignored\n")
    async with some_processes() as processes:
        states = [await tree_state(str(repo.project), repo.home, processes)]
        for name, text in (
            ("ignored", "1"),
            ("README", "1"),
            ("README", "2"),
            ("new", "1"),
            ("new", "2"),
        ):
            write(repo.project / name, text)
            states.append(await tree_state(str(repo.project), repo.home, processes))
        assert await tree_state(str(repo.root / "user"), repo.home, processes) is None
    assert states[0] == states[1] and len(set(states)) == 5
