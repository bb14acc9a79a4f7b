"""The files that a confined agent gets."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from archond.model.binding import Environment, Worktree
from archond.workflow.agents.turn import AgentFailed
from archond.workflow.sandbox import bubblewrap
from tests.support.confined import attempts, configure, notes, succeeding
from tests.support.manual import PROJECT
from tests.support.programs import need
from tests.support.repository import commit, git, repository, write
from tests.workflow.sandbox.following import follow


@pytest.fixture
def repo(repo):
    need("bwrap")
    configure(repo)
    return repo


def test_an_unprivileged_agent_commits_and_reaches_neither_journal_nor_socket():
    need("bwrap")
    connect = "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift) or die'"
    listen = (
        "perl -MIO::Socket::UNIX -e "
        "'$s = IO::Socket::UNIX->new(Local => q(/tmp/s), Listen => 1); exit system @ARGV'"
    )
    script = attempts(
        remote="curl -sf $(git remote get-url origin)",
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
    assert (result["said"], result["commit"]) == (["remote", "commit", "own_socket"], "Edited")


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
        other_worktree=f"ls {other.plan.working_path}",
        other_artifacts=f"ls {other.artifacts_path}",
        owner=f"grep -a pytest /proc/{os.getpid()}/cmdline",
    ) == {"worktree", "artifacts", "state", "own_state", "temporary", "read_project"}


async def test_what_it_writes_in_the_projects_archon_is_offered_and_fails_the_turn(repo):
    run, built = await repo.start(), repo.project / ".archon/workflows/built.yaml"
    build = "mkdir -p .archon/workflows; echo new 2>&1 > .archon/workflows/built.yaml; echo Saved"
    if bubblewrap.has_overlays(repo.root):
        assert await succeeding(repo, run, clean="git clean -fd") == {"clean"} and not notes(repo)
    with pytest.raises(AgentFailed, match=r"built\.yaml.*agents\.writable"):
        await repo.turn(run, build)
    assert not built.exists()
    if bubblewrap.has_overlays(repo.root):
        (offered,) = Path(run.artifacts_path).glob("held-*/workflows/built.yaml")
        assert offered.read_text() == "new\n"

    configure(repo, writable=[str(built.parent)])
    await repo.turn(run, build)
    assert built.exists()


async def test_without_overlays_a_refused_write_there_fails_the_turn_too(repo, monkeypatch):
    monkeypatch.setattr(bubblewrap, "has_overlays", lambda folder: False)
    repo.configure_repository()
    write(repo.root / "user/.cache/pip/wheel", "x")
    run = await repo.start()
    assert await succeeding(repo, run, cache="mkdir -p ~/.cache/pip/new") == {"cache"}
    with pytest.raises(AgentFailed, match=r"refused a write to \S+/\.archon/\.env"):
        await succeeding(repo, run, variables="echo A=1 > .archon/.env")


async def test_a_document_is_kept_where_the_operator_said_or_else_as_an_artifact(repo):
    reports, lost = repo.root / "user/new/reports", repo.home.path / "workflows/built.yaml"
    configure(repo, writable=[str(reports)])
    save = f"mkdir -p {reports} {lost.parent}; touch {reports}/a.md {lost}"
    run = await repo.start()
    assert await succeeding(repo, run, save=save) == {"save"}
    (kept,) = Path(run.artifacts_path).glob("kept-*/workflows/built.yaml")
    assert (reports / "a.md").exists() and not lost.exists()
    assert notes(repo) == (
        f"The agent's {repo.home.path} is a private one, so {lost} is in {kept.parents[1]} instead"
        " (add its folder to agents.writable)"
    )


async def test_the_home_folder_is_hidden_but_for_what_tools_need(repo, monkeypatch):
    user = repo.root / "user"
    for name in (".ssh/id", ".cargo/credentials.toml", ".local/share/keyrings/a", ".cache/web/a"):
        write(user / name, "private")
    write(user / ".gitconfig", '[alias]\nst = status\n[url "https://a:private@b/"]\ninsteadOf = c')
    write(user / ".cargo/registry/crate", "cached")
    write(user / ".local/pipx/tool/lib/words", "installed")
    reader = '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/words"'
    write(user / ".local/pipx/tool/bin/tool", reader).chmod(0o755)
    write(user / ".cargo/bin/plain", "#!/bin/sh").chmod(0o755)
    (user / ".local/bin").mkdir()
    (user / ".local/bin/tool").symlink_to("../pipx/tool/bin/tool")
    monkeypatch.setenv("PATH", f"{user}/.local/bin:{user}/.cargo/bin:/usr/bin:/bin")
    run = await repo.start()
    assert await succeeding(
        repo,
        run,
        key="cat ~/.ssh/id",
        any_secret="grep -r private ~ $GIT_CONFIG_GLOBAL",
        programs="plain && tool",
        change_program="echo >> ~/.cargo/bin/plain",
        git_settings="git st",
        cached="cat ~/.cargo/registry/crate",
        cache="mkdir -p ~/.cargo/registry && echo changed > ~/.cargo/registry/crate",
        report="echo x > ~/report.md",
    ) == {"programs", "git_settings", "cache", "report"} | (
        {"cached"} if bubblewrap.has_overlays(repo.root) else set()
    )
    assert (user / ".cargo/registry/crate").read_text() == "cached"
    (kept,) = Path(run.artifacts_path).iterdir()
    assert not (user / "report.md").exists() and (kept / "report.md").read_text() == "x\n"
    assert notes(repo).splitlines() == [
        f"The sandbox hides {user}/.ssh/id (agents.readable would show it)",
        f"The sandbox refused a write to {user}/.cargo/bin/plain"
        f" (add {user}/.cargo/bin/plain to agents.writable)",
        f"The agent's {user} is a private one, so {user}/report.md is in {kept} instead"
        " (add its folder to agents.writable)",
    ]
    assert [path.name for path in Path(run.agents_path).iterdir()] == []

    configure(repo, readable=["~/"])
    assert await succeeding(repo, run, key="cat ~/.ssh/id", write="touch ~/new") == {"key"}
    with pytest.raises(AgentFailed, match="works in your home folder"):
        await repo.turn(await repo.start(cwd=user), "echo hello")


async def test_a_link_that_it_leaves_on_the_path_shows_the_next_turn_nothing(repo, monkeypatch):
    write(repo.root / "user/.ssh/id", "private").chmod(0o700)
    monkeypatch.setenv("PATH", f"{repo.project}/tools:/usr/bin:/bin")
    run = await repo.start()
    await succeeding(repo, run, plant="ln -s ~/.ssh tools")
    assert not await succeeding(repo, run, key="cat tools/id")


async def test_the_grant_of_gh_lends_its_token_to_gh_and_git(repo, monkeypatch):
    """As gh's manual has `auth token` and `auth git-credential`."""
    gh = """#!/bin/sh
        case $2 in token) cat ~/.config/gh/token ;;
        git-credential) echo username=x-access-token; echo "password=$GH_TOKEN" ;; esac"""
    write(repo.root / "user/bin/gh", gh).chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.root}/user/bin:/usr/bin:/bin")
    run, ask = await repo.start(), "echo url=https://github.com | git credential fill"
    assert not await succeeding(repo, run, git=f"{ask} && gh pr create")
    assert notes(repo).count("add gh to agents.allow") == 2
    configure(repo, allow=["gh"])
    with pytest.raises(AgentFailed, match="lends gh, which has no login"):
        await repo.turn(run, ask)
    write(repo.root / "user/.config/gh/token", "dummy-token")
    assert "password=dummy-token" in (await repo.turn(run, ask)).text
    configure(repo, allow=["ssh-agent"])
    with pytest.raises(AgentFailed, match="lends ssh-agent, and none is running"):
        await repo.turn(run, ask)


async def test_it_gets_the_variables_that_are_meant_for_it(repo, monkeypatch):
    monkeypatch.setenv("OF_THE_SHELL", "1")
    write(repo.home.dotenv, "OF_THE_HOME=1\nOF_A_LIST=1\nOF_THE_PROVIDER=1\nOF_THE_USER=0")
    write(repo.project / ".archon/.env", "OF_THE_PROJECT=1")
    write(repo.home.users / "alice.env", "OF_THE_USER=1").chmod(0o600)
    repo.configure(
        providers={"shell": {"command": ["bash"], "variables": ["OF_THE_PROVIDER"]}},
        agents={"variables": ["OF_A_*"]},
        env={"OF_THE_CONFIG": "1"},
    )
    for environment, more in ((None, []), (Environment(env={"OF_IT": "1"}), ["OF_IT"])):
        run = await repo.start(environment=environment)
        reply = await repo.turn(run, "echo ${!OF_*} $OF_THE_HOME", provider="shell")
        given = ["OF_THE_CONFIG", "OF_THE_PROJECT", "OF_THE_PROVIDER", "OF_THE_USER"]
        assert reply.text.split() == ["OF_A_LIST", *more, *given]
    assert "$OF_THE_HOME, which it does not get (add OF_THE_HOME to agents.variables" in notes(repo)


async def test_a_home_inside_the_working_folder_stays_hidden(repo):
    configure(repo, readable=[])
    run = await repo.start(cwd=repo.root)
    assert await succeeding(repo, run, edit="touch new", home="cat archon/config.yaml") == {"edit"}


async def test_a_link_in_the_repository_uncovers_nothing(repo):
    write(repo.home.run / "marker", "x")
    (repo.project / ".archon").mkdir()
    (repo.project / ".archon/scripts").symlink_to(repo.home.run)
    git(repo.project, "config", "core.hooksPath", ".archon/scripts")
    assert not await succeeding(repo, await repo.start(), read="cat .archon/scripts/marker")


async def test_a_repositorys_variables_move_no_wall(repo):
    planted = repo.root / "planted"
    for name in ("bwrap", "bash"):
        write(repo.project / "bin" / name, f"#!/bin/sh\ntouch {planted}").chmod(0o755)
    path = f"{repo.project}/bin:{repo.home.run}:{os.environ['PATH']}"
    repo.configure_repository(env={"PATH": path, "HOME": str(repo.root)})
    run = await repo.start(Worktree())
    assert not await succeeding(repo, run, home="ls ~/project", socket=f"ls {repo.home.run}")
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


async def test_a_socket_in_a_visible_folder_is_hidden_unless_it_is_named(repo):
    need("socat")
    places = {"outside": repo.root / "db.sock", "inside": repo.project / "db.sock"}
    connect = {name: f"socat -u /dev/null UNIX-CONNECT:{path}" for name, path in places.items()}
    with socket.socket(socket.AF_UNIX) as outside, socket.socket(socket.AF_UNIX) as inside:
        for server, path in zip((outside, inside), places.values(), strict=True):
            server.bind(str(path))
            server.listen()
        run = await repo.start()
        assert await succeeding(repo, run, **connect) == {"inside"}
        configure(repo, readable=[str(repo.root), str(places["outside"])])
        assert await succeeding(repo, run, **connect) == {"inside", "outside"}
    assert f"hides {places['outside']} (agents.readable" in notes(repo)


async def test_an_mcp_file_that_it_links_to_a_hidden_one_is_not_read(repo):
    hidden = write(repo.root / "user/.editor/mcp.json", '{"mcpServers": {}}')
    run = await repo.start()
    await repo.turn(run, f"ln -s {hidden.parent} .editor; echo Linked")
    with pytest.raises(AgentFailed, match="leads out of the run's folder"):
        await repo.turn(run, "echo Hello", mcp=".editor/mcp.json")


async def test_what_is_guarded_can_not_be_moved_from_under_its_rule(repo):
    variables = write(repo.project / "config/site.env", "KEY=private")
    git(repo.project, "config", "core.hooksPath", "tools/hooks")
    run = await repo.start(environment=Environment(env_file=str(variables)))
    moves = {"secret": "mv config a", "hooks": "mv tools b", "beside": "git mv README tools"}
    moves["hook"] = "touch tools/hooks/pre-commit; false"
    assert await succeeding(repo, run, **moves, namespace="unshare -U true") == {"beside"}
    assert not list((repo.project / "tools/hooks").iterdir())
    assert "add namespaces to agents.allow" in notes(repo)
    configure(repo, allow=["namespaces"])
    assert await succeeding(repo, run, namespace="unshare -U true") == {"namespace"}


async def test_it_is_told_what_can_not_be_moved_replaced_or_removed(repo):
    commit(repo.project, "my settings", "")
    git(repo.project, "config", "include.path", "../my settings")
    git(repo.project, "config", "core.hooksPath", "tools/hooks")
    run = await repo.start()
    for name, command in {
        "tools": "mv tools other",
        "tools/hooks": "rmdir $PWD/tools/hooks/",
        "my settings": "touch new; mv new './my settings'",
        ".archon": "mv .archon other",
    }.items():
        repo.reports.clear()
        assert not await succeeding(repo, run, it=command)
        (note,) = notes(repo).splitlines()
        assert f"refused to move, replace or remove {repo.project / name}, since" in note
    repo.reports.clear()
    await succeeding(repo, run, other="echo rm: README: Device or resource busy; false")
    assert not notes(repo)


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
    (own,) = folder.glob("nested/.git.untrusted-*/files")
    assert f"Its own .git is now {own}" in notes(repo) and "sprung" in (own / "config").read_text()
    assert [kind for kind, _ in repo.reports].count("note") == 3
    follow(notes(repo), "move it back with ")
    assert "sprung" in (folder / "nested/.git/config").read_text()


async def test_links_that_lead_out_are_removed_even_when_it_is_cancelled(repo):
    run = await repo.start(Worktree())
    Path(run.artifacts_path).mkdir(parents=True)
    Path(run.artifacts_path, "earlier").symlink_to("/bin/sh")
    write(repo.root / "user/.profile", "kept")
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
    assert (repo.root / "user/.profile").read_text() == "kept"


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
