"""What the operator's git ignores is not committed by an agent's `git add -A`."""

import pytest

from archond.model.binding import Worktree
from archond.workflow.agents.turn import AgentFailed
from archond.workflow.workspace import git as calls
from tests.support.confined import configure, do, notes, succeeding, turn_held_after
from tests.support.programs import need
from tests.support.repository import commit, git, write

COMMIT = "touch work; git add -A; git commit -qm Mine"
SECRET = ".archon/local.env"


@pytest.fixture
def repo(repo):
    need("bwrap")
    configure(repo)
    commit(repo.project, ".archon/.gitignore", "*.swp\n")
    return repo


def tracked(repo):
    return git(repo.project, "ls-files").split()[2:]


@pytest.mark.parametrize("level", ["local", "global", "system", "usual", "linked"])
async def test_it_sees_the_lists_that_any_setting_names(repo, monkeypatch, level):
    lists = repo.root / "user/lists/git"
    write(lists / "ignore", "secret")
    write(lists / "attributes", "README marked")
    if level == "usual":
        monkeypatch.setenv("XDG_CONFIG_HOME", str(lists.parent))
    else:
        monkeypatch.delenv("GIT_CONFIG_NOSYSTEM", raising=False)
        monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(repo.root / "system"))
        (repo.root / "linked").symlink_to(lists)
        folder, scope = (
            (repo.root / level, "local") if level == "linked" else ("~/lists/git", level)
        )
        git(repo.project, "config", f"--{scope}", "core.excludesFile", f"{folder}/ignore")
        git(repo.project, "config", f"--{scope}", "core.attributesFile", f"{folder}/attributes")
    write(repo.project / "secret", "x")
    await do(repo, await repo.start(), f"git check-attr -a README | grep marked; {COMMIT}")
    assert tracked(repo) == ["work"] and not notes(repo)


async def test_a_link_or_a_setting_of_its_own_shows_it_nothing(repo):
    key = write(repo.root / "user/.ssh/id", "private")
    git(repo.project, "config", "core.excludesFile", repo.project / "rules")
    await do(repo, await repo.start(), f"ln -s {key} rules")
    assert not await succeeding(repo, await repo.start(Worktree()), read=f"cat {key}")

    commit(repo.project, "app/README")
    run = await repo.start(cwd=repo.project / "app")
    async with turn_held_after(repo, run, f"git init -q; git config core.excludesFile {key}"):
        assert not await succeeding(repo, run, read=f"cat {key}")


async def test_a_list_that_stays_hidden_holds_all_the_same(repo):
    rules = write(repo.root / "keys/ignore", "secret")
    configure(repo, hidden=[str(rules.parent)])
    git(repo.project, "config", "core.excludesFile", rules)
    with pytest.raises(AgentFailed, match="committed secret, which your git ignores"):
        await do(repo, await repo.start(), f"touch secret; {COMMIT}")


@pytest.mark.parametrize("rules", [".git/info/exclude", ".archon/.gitignore", "list", "setting"])
async def test_a_rule_that_is_added_during_the_turn_refuses_its_commit(repo, rules):
    listed = write(repo.root / "user/.config/git/ignore", "*.swp")
    async with turn_held_after(repo, await repo.start(), "git status", then=COMMIT) as failures:
        saved = write(repo.root / "user/saved", "local.env")
        if rules == "setting":
            git(repo.project, "config", "--global", "core.excludesFile", saved)
        else:
            saved.replace(listed if rules == "list" else repo.project / rules)
        write(repo.project / SECRET, "KEY=private")
    assert f"committed {SECRET}, which your git ignores" in failures[0]
    assert "kept as refs/archon/kept/" in failures[0] and "takes it" not in failures[0]
    assert not tracked(repo) and not git(repo.project, "log", "main", "--grep=Mine")


async def test_what_it_only_stages_is_unstaged_and_what_was_tracked_goes_through(repo):
    exclude = repo.project / ".git/info/exclude"
    then = "echo more >> README; git commit -qam Mine; git add -A; echo own >> .git/info/exclude"
    async with turn_held_after(repo, await repo.start(), "touch work", then=then) as failures:
        write(exclude, "README\nprivate/")
        write(repo.project / "private/key", "x")
    assert not failures and git(repo.project, "status", "-s") == "A  work"
    assert "private/key, which your git ignores" in notes(repo)
    assert exclude.read_text().split() == ["README", "private/", "own"]


async def test_under_unchanged_rules_it_may_force_one_and_git_is_not_asked(repo, monkeypatch):
    asked, exchange = [], calls.exchange

    def counting(folder, *args, **options):
        asked.extend(args)
        return exchange(folder, *args, **options)

    write(repo.project / ".git/info/exclude", "built")
    script = f"touch built; git add -f built; {COMMIT}"
    async with turn_held_after(repo, await repo.start(), script) as failures:
        monkeypatch.setattr(calls, "exchange", counting)
    assert not failures and tracked(repo) == ["built", "work"]
    assert asked and not {"--ignored", "config"} & set(asked)
