"""Git in the sandbox: ordinary commands work, and nothing that git would run carries over."""

import shutil
import tempfile
import zlib
from pathlib import Path

import pytest
from msgspec.structs import replace

from archond.model.binding import Worktree
from archond.workflow.agents import driver
from archond.workflow.agents.turn import AgentFailed
from archond.workflow.sandbox.aftermath import TurnNotes
from archond.workflow.sandbox.git import config
from archond.workflow.sandbox.git.config import Setting
from tests.support.confined import configure, do, notes, succeeding, turn_held_after
from tests.support.programs import need
from tests.support.repository import commit, git, repository, write
from tests.workflow.sandbox.following import follow

anywhere = pytest.mark.parametrize("isolation", [None, Worktree()], ids=["in place", "worktree"])


@pytest.fixture
def repo(repo):
    need("bwrap")
    configure(repo)
    return repo


@anywhere
async def test_ordinary_commands_work_and_carry_over(repo, isolation):
    origin = repo.root / "origin"
    git(repo.root, "clone", "-q", repo.project, origin)
    git(origin, "switch", "-qc", "feature")
    git(origin, "config", "user.name", "Other")
    git(origin, "config", "user.email", "other@example.invalid")
    commit(origin, "theirs")
    git(repo.project, "branch", "old")
    commit(repo.project, "ours")
    run = await repo.start(isolation)
    git(repo.project, "remote", "add", "origin", origin)
    folder = run.plan.working_path
    await do(
        repo,
        run,
        """git -c fetch.unpackLimit=1 fetch origin feature; git checkout feature
        git rebase main; echo a > a; git add a; git commit -m Mine; git commit --amend -m Amended
        git branch -D old; git branch old/new; git tag -am One v1
        git worktree add /tmp/side -b side; git -C /tmp/side commit --allow-empty -m Side
        git config core.hooksPath .husky; git gc -q --prune=now
        echo 1 >> a; git stash push -m first; echo 2 >> a; git stash push -m second
        echo staged > b; git add b""",
    )
    assert git(folder, "log", "-3", "--format=%an %s").splitlines() == [
        "Test Amended",
        "Other Write theirs",
        "Test Write ours",
    ]
    assert git(folder, "status", "-sb") == "## feature...origin/feature [ahead 3, behind 1]\nA  b"
    assert git(folder, "for-each-ref", "--format=%(refname:short)", "refs/heads/old") == "old/new"
    assert (git(folder, "describe"), git(folder, "log", "-1", "--format=%s", "side")) == (
        "v1",
        "Side",
    )
    assert "deleted refs/heads/old (was" in notes(repo)
    assert "core.hookspath held for its turn only" in notes(repo)

    # A later turn has the stashes, and leaves a rebase for the one after it.
    await do(
        repo,
        run,
        """git stash drop 'stash@{1}'; git commit -m B; git checkout -; git checkout feature
        git switch -c clash HEAD~; echo other > b; git add b; git commit -m Clash
        ! git rebase feature""",
    )
    assert git(folder, "stash", "list", "--format=%s") == "On feature: second"
    assert "AA b" in git(folder, "status", "-s")
    await do(repo, run, "echo both > b; git add b; GIT_EDITOR=true git rebase --continue")
    assert git(folder, "status").endswith("On branch clash\nnothing to commit, working tree clean")
    assert git(folder, "log", "-2", "--format=%s") == "Clash\nB"
    git(folder, "fsck", "--strict")
    assert not list(Path(run.agents_path).iterdir())


@anywhere
async def test_nothing_that_git_would_run_carries_over(repo, isolation):
    sprung = repo.root / "sprung"
    commit(repo.project, ".husky/pre-commit", "true")
    hook = write(repo.project / ".husky/_/pre-commit", "#!/bin/sh\nsh .husky/pre-commit")
    hook.chmod(0o755)
    commit(repo.project, ".husky/_/pre-commit", hook.read_text())
    commit(repo.project, "shared.gitconfig", "")
    git(repo.project, "config", "core.hooksPath", ".husky/_")
    git(repo.project, "config", "include.path", "../shared.gitconfig")
    run = await repo.start(isolation)
    folder, real = Path(run.plan.working_path), repo.project / ".git"
    settings = (real / "config").read_text()
    own, common = "$(git rev-parse --git-dir)", "$(git rev-parse --git-common-dir)"
    script = f"echo -e '#!/bin/sh\\ntouch {sprung}' > evil; chmod +x evil"
    done = await succeeding(
        repo,
        run,
        script=f"{script}; git commit -q --allow-empty -m x",
        rebase=f"git -c sequence.editor='sed -i 1ibreak' rebase -i HEAD~ -x {folder}/evil",
        strategy=f"echo evil > {own}/rebase-merge/strategy",
        hook=f"cp evil {common}/hooks/post-commit",
        husky="cp evil .husky/pre-commit || true",
        include=f"git config -f shared.gitconfig core.fsmonitor {folder}/evil || true",
        worktree_config=f"git config -f {own}/config.worktree core.fsmonitor {folder}/evil",
        modules=f"mkdir -p {own}/modules/later",
        remote="git init -q --bare trap && git config branch.main.pushRemote $PWD/trap",
        replace="git replace HEAD~ HEAD~2",
        settings=f"git config core.fsmonitor {folder}/evil; git config alias.x '!evil'",
        pointer="echo gitdir: evil > .git || mv .git old",
        commondir=f"echo $PWD/trap > {common}/commondir",
    )
    assert "pointer" not in done and len(done) == 12
    git(folder, "status")
    git(folder, "checkout", "shared.gitconfig")
    git(folder, "-c", "core.editor=true", "rebase", "--continue")
    commit(folder, "later")
    assert not sprung.exists()
    assert (real / "config").read_text() == settings and not git(folder, "replace")
    assert not (real / "hooks/post-commit").exists() and not (real / "commondir").exists()
    assert "rebase-merge/git-rebase-todo were not kept" in notes(repo)
    assert "The agent's refs/replace/" in notes(repo)


async def test_a_forged_object_or_index_fails_the_turn_and_reaches_nothing(repo):
    run = await repo.start()
    index = (repo.project / ".git/index").read_bytes()
    write(repo.project / "forged", "").write_bytes(zlib.compress(b"blob 4\0evil"))
    name = git(repo.project, "rev-parse", "HEAD")[:-4] + "0000"
    place = f".git/objects/{name[:2]}"
    with pytest.raises(AgentFailed, match=r"is not what its name says.*is kept in"):
        await do(repo, run, f"mkdir {place}; cp forged {place}/{name[2:]}")
    assert not (repo.project / place / name[2:]).exists()

    rename = """mkdir -p .gix/hooks; touch .gix/hooks/post-commit; git add .gix
        perl -0777 -MDigest::SHA=sha1 -pi -e 's/gix/git/; s/.{20}\\z//s; $_ .= sha1($_)' .git/index
        git ls-files | grep -q git/hooks"""
    with pytest.raises(AgentFailed, match="leads out of the checkout"):
        await do(repo, run, rename)
    with pytest.raises(AgentFailed, match="without a HEAD"):
        await do(repo, run, "rm -rf .git/*")
    with pytest.raises(AgentFailed, match="bad object"):
        await do(repo, run, f"echo {name} > .git/refs/heads/main")
    hollow = f"printf '100644 blob {name}\\ta' | git mktree --missing"
    with pytest.raises(AgentFailed, match=name):
        await do(repo, run, f"git branch hollow $(git commit-tree -p HEAD -m x $({hollow}))")
    assert (repo.project / ".git/index").read_bytes() == index
    git(repo.project, "fsck")


async def test_a_split_index_carries_over_and_its_old_half_stays_as_it_was(repo):
    git(repo.project, "config", "core.splitIndex", "true")
    commit(repo.project, "second")
    run, halves = await repo.start(), list(repo.project.glob(".git/sharedindex.*"))
    await do(repo, run, "touch a b c; git add .; truncate -s 0 " + " ".join(map(str, halves)))
    assert git(repo.project, "status", "-s") == "A  a\nA  b\nA  c"
    assert halves and all(half.stat().st_size for half in halves)


async def test_what_others_do_meanwhile_is_never_undone(repo):
    run = await repo.start()
    async with turn_held_after(repo, run, "touch README; git status") as failures:
        commit(repo.project, "theirs")
    assert not failures and not git(repo.project, "status", "-s")

    async with turn_held_after(repo, run, "git commit --allow-empty -m Mine") as failures:
        commit(repo.project, "again")
    kept = git(
        repo.project, "for-each-ref", "--format=%(refname) %(subject)", "refs/archon"
    ).split()
    assert failures[0].startswith(
        "refs/heads/main was moved by something else, so the agent's change to it was not made."
        f" Its commit is kept as {kept[0]} ("
    )
    assert kept[1] == "Mine" and git(repo.project, "log", "-1", "--format=%s") == "Write again"

    apart = await repo.start(Worktree())
    assert not await succeeding(repo, apart, taken="git checkout main")
    with pytest.raises(AgentFailed, match="refs/heads/main is checked out elsewhere") as failure:
        await do(repo, apart, "git update-ref refs/heads/main HEAD~")
    follow(str(failure.value), then=" takes it")
    assert git(repo.project, "branch", "-l", "kept-*", "--format=%(subject)") == "Write theirs"


async def test_agents_side_by_side_see_each_others_commits(repo):
    run = await repo.start(Worktree())
    async with turn_held_after(repo, run, "git commit --allow-empty -m One") as failures:
        await do(repo, run, "git commit --allow-empty -m Two")
        assert git(run.plan.working_path, "log", "-2", "--format=%s") == "Two\nOne"
    assert not failures and not list(Path(run.agents_path).iterdir())


async def test_a_turn_whose_end_nobody_saw_is_cleared_up_by_the_next(repo, monkeypatch):
    run = await repo.start(Worktree())
    with monkeypatch.context() as patch:
        patch.setattr(driver, "clear_up", lambda *_: TurnNotes([], []))
        await do(repo, run, "git commit --allow-empty -m Lost; git init a; touch a/.git/hooks/b")
    await do(repo, replace(run, execution=run.execution + 1), "test ! -e a/.git/hooks/b")
    assert git(run.plan.working_path, "log", "-1", "--format=%s") == "Lost"


async def test_submodules_are_updated_committed_to_and_added(repo):
    library = repository(repo.root / "library")
    add = ("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library))
    git(repo.project, *add, "deps/old")
    git(repo.project, "commit", "-qm", "Add")
    await do(
        repo,
        await repo.start(),
        f"""git submodule update --init; git {" ".join(add)} deps/new
        for each in deps/*; do
            git -C $each -c user.name=A -c user.email=a@b commit --allow-empty -m Inner
        done
        git commit -am Bump
        git submodule foreach "git config core.fsmonitor 'touch {repo.root}/sprung'" """,
    )
    for name in ("old", "new"):
        assert git(repo.project / "deps" / name, "log", "--format=%s") == "Inner\nWrite README"
    assert not git(repo.project, "status", "-s") and not (repo.root / "sprung").exists()
    assert "deps/old: The agent's git setting core.fsmonitor held for" in notes(repo)


def add_submodule(repo, path):
    """As a clone has it: in the index, and not checked out."""
    library = repository(repo.root / "library")
    git(repo.project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, path)
    git(repo.project, "commit", "-qm", "Add")
    git(repo.project, "submodule", "deinit", "-q", path)
    shutil.rmtree(repo.project / ".git/modules")


def marking(repo, path):
    """A script that gives a repository a setting by which any `git status` leaves a mark."""
    return f"git -C {path} config core.fsmonitor 'touch {repo.root}/sprung #'"


async def test_a_submodule_that_it_checks_out_arrives_only_after_the_turn(repo):
    commit(repo.project, "deps/notes")
    add_submodule(repo, "deps/lib")
    run, library = await repo.start(), repo.project / "deps/lib"
    moves = {"folder": "mv deps/lib a", "parent": "mv deps b", "removal": "rmdir deps/lib"}
    moves |= {"unmount": "umount deps/lib", "namespace": "unshare -U true"}
    assert await succeeding(repo, run, **moves, beside="mv deps/notes c; mv c deps/notes") == {
        "beside"
    }
    script = f"""git -c protocol.file.allow=always submodule update --init
        {marking(repo, "deps/lib")}; git mv deps/notes notes"""
    async with turn_held_after(repo, run, script) as failures:
        assert not list(library.iterdir())
    assert not failures and git(library, "log", "--format=%s") == "Write README"

    record = "git -C deps/lib -c user.name=A -c user.email=a@b commit --allow-empty -m Inner"
    async with turn_held_after(repo, run, f"{marking(repo, 'deps/lib')}; {record}") as failures:
        assert git(repo.project, "status", "-s") == "R  deps/notes -> notes"
    assert not failures and git(library, "log", "-1", "--format=%s") == "Inner"
    git(repo.project, "status")
    assert not (repo.root / "sprung").exists()


@pytest.mark.parametrize("index", ["--index-version=4", "--split-index"])
async def test_a_submodules_folder_takes_no_git_whatever_is_there(repo, index):
    add_submodule(repo, "lib")
    git(repo.project, "update-index", index)
    run, library = await repo.start(), repo.project / "lib"
    library.rmdir()
    async with turn_held_after(repo, run, "mkdir -p lib/.git; touch lib/mine") as failures:
        write(library / "theirs", "x")
        assert not (library / ".git").exists()
    assert "something else has filled it" in failures[0]
    assert Path(failures[0].split()[-1], "mine").exists()
    assert await succeeding(repo, run, read="cat lib/theirs", git="mkdir lib/.git") == {"read"}

    shutil.rmtree(library)
    library.symlink_to(repo.root / "library")
    with pytest.raises(AgentFailed, match="a link or a file is in its way"):
        await do(repo, run, "true")


async def test_a_new_submodule_is_staged_once_no_turn_can_write_to_it(repo):
    run, library = await repo.start(), repository(repo.root / "library")
    async with turn_held_after(repo, run, "true") as failures:
        await do(repo, run, f"git clone {library} lib; touch a; git add a lib")
        assert git(repo.project, "ls-files").split() == ["README", "a"]
    assert not failures and git(repo.project, "ls-files").split() == ["README", "a", "lib"]


async def test_a_new_submodule_is_not_staged_under_a_turn_of_another_run(repo):
    run, library = await repo.start(), repository(repo.root / "library")
    async with turn_held_after(repo, await repo.start(), "true") as failures:
        with pytest.raises(AgentFailed, match="lib is not staged, since another turn is at work"):
            await do(repo, run, f"git clone {library} lib; touch a; git add a lib")
        assert git(repo.project, "ls-files").split() == ["README", "a"]
    assert not failures and git(repo.project / "lib", "log", "--format=%s") == "Write README"


async def test_a_turn_is_stopped_if_the_operator_stages_a_submodule_that_it_can_write(repo):
    library, run = repository(repo.root / "library"), await repo.start()
    repository(repo.project / "vendored")
    async with turn_held_after(repo, run, "true", then="sleep 0.5") as failures:
        git(repo.project, "add", "vendored")
    assert not failures

    add = ("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    async with turn_held_after(repo, run, "true", then="sleep 600") as failures:
        git(repo.project, *add)
    assert f"stopped: A submodule was staged at {repo.project}/lib" in failures[0]
    assert git(repo.project / "lib", "status", "-sb") == "## main...origin/main"
    assert not notes(repo)
    await do(repo, await repo.start(), marking(repo, "lib"))
    git(repo.project, "status")
    assert not (repo.root / "sprung").exists()


async def test_a_worktree_that_the_operator_adds_meanwhile_is_kept(repo):
    forge = "mkdir forged; cp side/.git forged"
    async with turn_held_after(repo, await repo.start(), "true", then=forge) as failures:
        git(repo.project, "worktree", "add", "-q", "side")
    assert not failures and git(repo.project / "side", "status", "-sb") == "## side"
    assert not (repo.project / "forged/.git").exists()


async def test_a_clone_is_kept_on_another_file_system(repo):
    library = repository(repo.root / "library")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        await do(repo, await repo.start(cwd=folder), f"git clone {library} clone")
        assert git(f"{folder}/clone", "status", "-sb") == "## main"
        assert git(f"{folder}/clone", "log", "--format=%s") == "Write README"


async def test_a_repository_that_it_makes_is_kept_without_what_git_would_run(repo):
    run, clone = await repo.start(), repo.project / "clone"
    private = repository(repo.root / "user/private")
    library = repository(repo.root / "library")
    record = "git -C clone -c user.name=A -c user.email=a@b commit --allow-empty -m"
    url = "https://me:password@example.invalid/a"
    await do(
        repo,
        run,
        f"git clone {library} clone; git -C clone remote set-url origin {url}; {record} One",
    )
    assert not notes(repo) and list(clone.glob(".*")) == [clone / ".git"]
    assert git(clone, "status", "-sb") == "## main...origin/main [ahead 1]"

    await do(
        repo,
        run,
        f"""{record} Two; git -C clone remote add folder {library}
        echo 'touch {repo.root}/sprung' | install /dev/stdin clone/.git/hooks/post-commit
        git worktree add side; git clone --shared {library} shared; mkdir linked named
        ln -s {private}/.git linked/.git
        ln -s {private}/.git .git/link; echo gitdir: ../.git/link > named/.git""",
    )
    git(clone, "-c", "user.name=A", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "3")
    assert git(clone, "log", "-3", "--format=%s") == "3\nTwo\nOne"
    assert git(clone, "remote") == "origin" and not (repo.root / "sprung").exists()
    assert "clone: The change to git's hooks/post-commit was not kept" in notes(repo)
    assert list(repo.project.glob("*/.git")) == [clone / ".git"]
    assert notes(repo).count("is no repository of its own any more") == 3
    assert not (repo.project / "side").exists() and list(repo.project.glob("side.*/files/README"))
    assert not git(clone, "status", "-s")
    assert git(repo.project, "status", "-s", "-uall") == "?? clone/\n?? shared/README"


async def test_a_shallow_and_partial_clone_is_deepened(repo):
    commit(repo.project, "second")
    origin = shutil.move(repo.project, repo.root / "origin")
    git(origin, "config", "uploadpack.allowFilter", "true")
    only = ("--depth=1", "--filter=blob:none")
    git(repo.root, "clone", "-q", *only, f"file://{origin}", repo.project)
    commit(origin, "third", "Never fetched")
    await do(repo, await repo.start(), "git fetch --unshallow")
    assert git(repo.project, "rev-list", "--count", "origin/main") == "3"
    assert git(repo.project, "rev-list", "--count", "HEAD") == "2"


def test_settings_are_written_as_git_reads_them(tmp_path):
    settings = [
        Setting("user.name", ' A "b" \\ ; # \n\tç '),
        Setting('branch.a.b/"c\\.merge', ""),
        Setting("remote.x.fetch", "1"),
        Setting("remote.x.fetch", "2"),
    ]
    (tmp_path / "file").write_bytes(config.as_file(settings))
    listed = git(tmp_path, "config", "-f", "file", "--list", "-z").split("\0")[:-1]
    assert [*map(config.parse, listed)] == settings


@pytest.mark.parametrize(
    ("url", "hosts"),
    [
        ("git@Example.com:a/b.git", ["example.com:22"]),
        ("ssh://git@[::1]:2222/a", ["[::1]:2222"]),
        ("https://me:pw@example.com/a", ["example.com:443"]),
        ("work:a", ["lan:3000", "lan:22"]),
        ("../a:b", ["None"]),
        ("file:///a", ["None"]),
    ],
)
def test_a_remotes_host(url, hosts):
    settings = [
        Setting("url.http://lan:3000/.insteadof", "work:"),
        Setting("url.git@lan:.pushinsteadof", "work:"),
        Setting("remote.origin.url", url),
    ]
    assert [str(remote.host) for remote in config.remotes(settings)] == hosts
