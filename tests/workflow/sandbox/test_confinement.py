"""A shell stands in for the agent: whatever it is prompted with, it tries."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from archond.model.binding import Environment, Worktree
from archond.workflow.agents.turn import AgentFailed
from tests.support.manual import PROJECT
from tests.support.programs import need
from tests.support.repository import commit, git, repository, write


@pytest.fixture
def repo(repo):
    need("bwrap")
    configure(repo)
    return repo


def configure(repo, **agents):
    """The scratch folder is shown read-only, as any folder outside /tmp would be."""
    shell = {"command": ["bash"], "state": ["~/.shell"]}
    agents = {"readable": [str(repo.root)], **agents}
    repo.configure(defaultAssistant="shell", providers={"shell": shell}, agents=agents)


def attempts(**commands):
    lines = (f"({command}) >/dev/null 2>&1 && echo {name}" for name, command in commands.items())
    return "\n".join([*lines, "echo end"])


async def succeeding(repo, run, **commands):
    return set((await repo.turn(run, attempts(**commands))).text.split()) - {"end"}


def test_an_unprivileged_agent_commits_and_reaches_neither_journal_nor_socket():
    need("bwrap")
    connect = "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift) or die'"
    listen = (
        "perl -MIO::Socket::UNIX -e "
        "'$s = IO::Socket::UNIX->new(Local => q(/tmp/s), Listen => 1); exit system @ARGV'"
    )
    script = attempts(
        commit="echo more >> README && git commit -qam Edited",
        own_socket=f"{listen} -- {connect} /tmp/s",
        control_socket=f"{connect} $ARCHON_HOME/run/control.sock",
        journal="cat $ARCHON_HOME/archond.db",
        settings="cat $ARCHON_HOME/config.yaml",
        unmask="umount -l $ARCHON_HOME; cat $ARCHON_HOME/archond.db",
    )
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.workflow.sandbox.unprivileged", script],
        cwd=PROJECT,
        env={"PATH": f"{Path(need('bwrap')).parent}:/usr/bin:/bin"},
    )
    result = json.loads(printed)
    assert result["uid"] != 0
    assert (result["said"], result["commit"]) == (["commit", "own_socket", "end"], "Edited")


async def test_it_writes_to_the_runs_folders_and_nowhere_else(repo):
    run, other = await repo.start(Worktree()), await repo.start(Worktree())
    write(Path(other.artifacts_path, "report"), "x")
    assert await succeeding(
        repo,
        run,
        worktree="touch new",
        artifacts="touch $ARTIFACTS_DIR/new",
        state=f"touch {run.plan.output_root}/state/new",
        own_state="touch ~/.shell/new",
        temporary="mktemp",
        read_project=f"cat {repo.project}/README",
        project=f"touch {repo.project}/new",
        user_home="touch ~/new",
        other_worktree=f"ls {other.plan.working_path}",
        other_artifacts=f"ls {other.artifacts_path}",
        owner=f"grep -a pytest /proc/{os.getpid()}/cmdline",
    ) == {"worktree", "artifacts", "state", "own_state", "temporary", "read_project"}


async def test_git_is_no_way_out_of_a_worktree(repo):
    commit(repo.project, ".githooks/pre-push")
    git(repo.project, "config", "core.hooksPath", ".githooks")
    own, common = "$(git rev-parse --git-dir)", repo.project / ".git"
    assert await succeeding(
        repo,
        await repo.start(Worktree()),
        commit="git switch -c topic && git commit --allow-empty -m x",
        stash="echo x >> README && git stash && git stash pop",
        config="git config core.fsmonitor evil",
        hook=f"touch {common}/hooks/post-commit",
        hooks_path="touch .githooks/post-commit",
        main_head=f"echo x > {common}/HEAD",
        pointer="echo gitdir: evil > .git || mv .git old",
        commondir=f"echo evil > {own}/commondir || mv {own}/commondir {own}/old",
        new_commondir=f"echo evil > {common}/commondir",
        worktree_config=f"echo x > {own}/config.worktree",
    ) == {"commit", "stash"}


async def test_in_place_it_edits_files_but_neither_git_nor_archons_own(repo):
    repo.configure_repository()
    run = await repo.start()
    tries = {
        "edit": "echo x >> README",
        "commit": "git commit -qam x",
        "swap": "mv .git old",
        "variables": "echo A=1 > .archon/.env",
    }
    assert await succeeding(repo, run, **tries) == {"edit"}
    configure(repo, writable=[str(repo.project / ".git")])
    assert await succeeding(repo, run, **tries) == {"edit", "commit"}


async def test_it_cannot_give_a_project_variables_for_later_runs(repo):
    plant = "mkdir .archon && echo BASH_ENV=evil > .archon/.env"
    assert await succeeding(repo, await repo.start(), plant=plant) == {"plant"}
    assert not (repo.project / ".archon").exists()


async def test_a_home_inside_the_working_folder_stays_hidden(repo):
    configure(repo, readable=[])
    run = await repo.start(cwd=repo.root)
    assert await succeeding(repo, run, edit="touch new", home="cat archon/config.yaml") == {"edit"}


async def test_a_link_in_the_repository_uncovers_nothing(repo):
    write(repo.home.run / "marker", "x")
    (repo.project / ".archon").symlink_to(repo.home.run)
    git(repo.project, "config", "core.hooksPath", ".archon")
    assert not await succeeding(repo, await repo.start(), read="cat .archon/marker")


async def test_a_repositorys_variables_move_no_wall(repo):
    planted = repo.root / "planted"
    for name in ("bwrap", "bash"):
        write(repo.project / "bin" / name, f"#!/bin/sh\ntouch {planted}").chmod(0o755)
    path = f"{repo.project}/bin:{repo.home.run}:{os.environ['PATH']}"
    repo.configure_repository(env={"PATH": path, "HOME": str(repo.root)})
    run = await repo.start(Worktree())
    assert not await succeeding(repo, run, home="touch ~/new", socket=f"ls {repo.home.run}")
    assert not planted.exists()
    repo.configure_repository(env={"A": "x\0--bind\0/\0/"})
    with pytest.raises(AgentFailed, match="NUL"):
        await repo.turn(run, "echo hello")


async def test_files_of_secrets_outside_the_home_are_hidden(repo):
    key, variables, keys = repo.root / "key", repo.root / "site.env", repo.root / "keys"
    for path in (key, variables, keys / "one"):
        write(path, "WEBHOOK_SECRET=private")
    write(
        repo.home.triggers,
        '[[bindings]]\nname = "b"\ncwd = "/"\nrun = "true"\n[[triggers]]\nname = "t"\n'
        f'binding = "b"\ntype = "webhook"\ncredential = {{ type = "file", path = "{key}" }}',
    )
    configure(repo, hidden=[str(keys)])
    run = await repo.start(environment=Environment(env_file=str(variables)))
    assert not await succeeding(repo, run, read=f"grep -qr private {key} {variables} {keys}")


async def test_a_repository_that_it_makes_is_not_trusted_afterwards(repo):
    sprung = repo.root / "sprung"
    run = await repo.start(Worktree())
    folder = Path(run.plan.working_path)
    repository(folder / "vendored")
    trap = f"""
        git clone -q vendored nested && git add nested
        mkdir -p $(git rev-parse --git-dir)/modules/later
        git -C nested config core.fsmonitor 'touch {sprung}'; chmod 555 nested"""
    assert await succeeding(repo, run, trap=trap, earlier="git -C vendored config a.b c") == {
        "trap"
    }
    git(folder, "status")
    assert not sprung.exists()
    assert (folder / "vendored/.git").is_dir() and (folder / "nested/README").exists()
    assert not Path(git(folder, "rev-parse", "--git-dir"), "modules").exists()
    assert [kind for kind, _ in repo.reports].count("note") == 2


async def test_links_that_lead_out_are_removed_even_when_it_is_cancelled(repo):
    run = await repo.start(Worktree())
    Path(run.artifacts_path).mkdir(parents=True)
    Path(run.artifacts_path, "earlier").symlink_to("/bin/sh")
    links = """
        ln -s ~/.profile $(git rev-parse --git-dir)/COMMIT_EDITMSG
        cd $ARTIFACTS_DIR; ln -s $ARCHON_HOME/.env out; ln -s notes.md in; sleep 600"""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(repo.turn, run, links)
        while not Path(run.artifacts_path, "in").is_symlink():
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert {each.name for each in Path(run.artifacts_path).iterdir()} == {"earlier", "in"}
    commit(run.plan.working_path, "later")
    assert not (repo.root / "user/.profile").exists()


async def test_without_bubblewrap_the_turn_is_refused_unless_the_operator_says_so(
    repo, monkeypatch
):
    (repo.root / "bin").mkdir()
    for name in ("bash", "git", "touch"):
        (repo.root / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(repo.root / "bin"))
    run = await repo.start()
    with pytest.raises(AgentFailed, match="bubblewrap, which is missing"):
        await repo.turn(run, "echo hello")
    configure(repo, confine=False)
    assert await succeeding(repo, run, user_home="touch ~/new") == {"user_home"}
