"""The operator uses git in the checkout during a turn, and finds it in order afterwards."""

import subprocess

import pytest

from archond.workflow.agents.turn import AgentFailed
from archond.workflow.sandbox.git import locks
from archond.workflow.workspace import git as calls
from tests.support.confined import configure, do, notes, turn_held_after
from tests.support.programs import need
from tests.support.repository import commit, git, write
from tests.workflow.sandbox.following import follow

EDIT = "echo agent > README; git commit -qam Mine"


@pytest.fixture
def repo(repo):
    need("bwrap")
    configure(repo)
    return repo


def stage(repo, name, text="operator\n"):
    write(repo.project / name, text)
    git(repo.project, "add", name)


def status(repo):
    return git(repo.project, "status", "-sb").splitlines()


def subject(repo, ref="HEAD"):
    return git(repo.project, "log", "-1", "--format=%s", ref)


def kept(repo):
    return git(repo.project, "for-each-ref", "--format=%(subject)", "refs/archon/kept").splitlines()


@pytest.mark.parametrize("form", ["--index-version=2", "--index-version=4", "--split-index"])
async def test_what_both_stage_is_merged(repo, form):
    for name in ("gone", "folder"):
        commit(repo.project, name)
    git(repo.project, "update-index", form)
    script = f"""git rm -q gone folder; mkdir folder; touch folder/a 'tab\tand ü' same
        git add .; {EDIT}; touch empty; git add empty; echo later > planned; git add -N planned"""
    async with turn_held_after(repo, await repo.start(), script) as failures:
        stage(repo, "theirs")
        git(repo.project, "add", "same")
        git(repo.project, "add", "-N", "folder/a", write(repo.project / "announced", "x"))
    assert not failures
    assert status(repo) == ["## main", " A announced", "A  empty", "A  theirs", "?? planned"]
    git(repo.project, "commit", "-qm", "Theirs")
    assert git(repo.project, "show", "--format=", "--name-only").split() == ["empty", "theirs"]


async def test_a_true_conflict_is_named_and_stops_the_next_commit(repo):
    then = f"rm -r both; touch both calm; git add both calm; {EDIT}"
    async with turn_held_after(repo, await repo.start(), "true", then=then) as failures:
        for name in ("README", "both/a", "theirs"):
            stage(repo, name)
    assert "different changes to README, both, both/a, which git now shows" in failures[0]
    assert status(repo) == ["## main", "UU README", "AU both", "UA both/a", "A  theirs"]
    assert subprocess.run(["git", "-C", repo.project, "commit", "-m", "Undo"]).returncode
    assert subject(repo) == "Mine"
    follow(failures[0], then=" brings back")
    assert (repo.project / "README").read_text() == "operator\n"
    assert status(repo) == ["## main", "M  README", "D  both", "A  both/a", "A  theirs"]


async def test_a_conflict_can_be_left_as_the_files_are(repo):
    async with turn_held_after(repo, await repo.start(), "true", then=EDIT) as failures:
        stage(repo, "README")
    follow(failures[0], then=" takes the files")
    assert status(repo) == ["## main"]


async def test_a_kept_commit_can_be_merged_with_the_operators(repo):
    script = f"touch new; git add new; {EDIT}; echo later >> new"
    async with turn_held_after(repo, await repo.start(), script) as failures:
        commit(repo.project, "theirs")
    assert "+agent" in follow(failures[0], then=" shows it")
    follow(failures[0], then=" takes it")
    assert status(repo) == ["## main", " M new"] and subject(repo, "HEAD^2") == "Mine"
    assert git(repo.project, "ls-files").split() == ["README", "new", "theirs"]


async def test_unstaging_what_the_agent_commits_is_no_revert(repo):
    stage(repo, "README")
    stage(repo, "new")
    async with turn_held_after(repo, await repo.start(), "git commit -qm Mine") as failures:
        git(repo.project, "reset", "-q")
    assert not failures and status(repo) == ["## main"]


async def test_a_merged_index_keeps_a_sparse_checkout_sparse(repo):
    commit(repo.project, "far/a")
    git(repo.project, "switch", "-qc", "ahead")
    commit(repo.project, "far/a", "new")
    git(repo.project, "switch", "-q", "main")
    git(repo.project, "sparse-checkout", "set", "--sparse-index", "near")
    async with turn_held_after(repo, await repo.start(), "git merge -q ahead") as failures:
        stage(repo, "theirs")
    assert not failures and status(repo) == ["## main", "A  theirs"]


async def test_merging_runs_no_filter_that_the_agent_names(repo):
    git(repo.project, "config", "filter.mark.clean", f"touch {repo.root}/sprung; cat")
    then = "echo 'theirs filter=mark' > .gitattributes; git add .gitattributes"
    async with turn_held_after(repo, await repo.start(), "true", then=then) as failures:
        # From the future, so git can never tell by its time that it is unchanged.
        subprocess.run(["touch", "-d", "tomorrow", write(repo.project / "theirs", "x")])
        git(repo.project, "add", "theirs")
    assert not failures and not (repo.root / "sprung").exists()


async def test_no_branch_moves_under_an_index_that_is_locked(repo, monkeypatch):
    monkeypatch.setattr(locks, "_LOCK_SECONDS", 0)
    async with turn_held_after(repo, await repo.start(), EDIT) as failures:
        (lock := repo.project / ".git/index.lock").touch()
    assert f"kept {lock}, so the agent's change to refs/heads/main was not" in failures[0]
    assert status(repo) == ["## main", " M README"] and kept(repo) == ["Mine"]
    lock.unlink()
    follow(failures[0], then=" takes it")
    assert status(repo) == ["## main"] and subject(repo) == "Mine"


async def test_no_branch_moves_under_a_checkout_that_can_not_follow(repo):
    script = f"{EDIT}; git switch -qc fix; git commit -q --allow-empty -m Fix"
    async with turn_held_after(repo, await repo.start(), script) as failures:
        git(repo.project, "branch", "fix")
    assert "refs/heads/fix was moved by something else" in failures[0]
    assert status(repo) == ["## main", " M README"] and sorted(kept(repo)) == ["Fix", "Mine"]


async def test_the_checkout_does_not_go_to_a_branch_that_has_moved_on(repo):
    git(repo.project, "branch", "side")
    commit(repo.project, "more")
    async with turn_held_after(repo, await repo.start(), "git switch -q side") as failures:
        git(repo.project, "branch", "-f", "side", "main")
    assert "side was moved by something else, so the agent's change to HEAD" in failures[0]
    assert status(repo) == ["## main", " D more"]


@pytest.mark.parametrize("switch", ["switch -q other", "switch -qc new", "switch -qd other"])
@pytest.mark.parametrize("first", ["true", "git switch -qc fix"])
async def test_a_switch_of_branch_fails_a_turn_that_commits(repo, first, switch):
    git(repo.project, "branch", "other")
    commit(repo.project, "only-on-main")
    async with turn_held_after(repo, await repo.start(), first, then=EDIT) as failures:
        git(repo.project, *switch.split())
        switched = status(repo)
    assert "The checkout was switched from main to " in failures[0]
    assert subject(repo, "main") == "Write only-on-main" and kept(repo) == ["Mine"]
    assert status(repo) == [*switched, " M README"] and not git(repo.project, "branch", "-l", "fix")
    follow(failures[0], then=" takes it")
    assert status(repo)[0] == f"## {'main' if first == 'true' else 'fix'}"
    assert subject(repo) == "Mine" and " M README" not in status(repo)


async def test_a_switch_of_branch_fails_the_turn_whatever_the_agent_did(repo):
    run = await repo.start()
    async with turn_held_after(repo, run, "echo agent > README") as failures:
        git(repo.project, "switch", "-qc", "other")
    assert "was switched from main to other during the turn" in failures[0]
    with pytest.raises(AgentFailed, match=r"was on main, and \S+ has been switched to other") as no:
        await do(repo, run, "touch begun")
    await do(repo, await repo.start(), "test ! -e begun")
    follow(str(no.value), "go back with ")
    await do(repo, run, "git switch -q other")

    async with turn_held_after(repo, run, "git add README") as failures:
        git(repo.project, "switch", "-q", "main")
    assert "to main during the turn, so what the agent staged is not staged" in failures[0]
    assert status(repo) == ["## main", " M README"]
    follow(failures[0], "go back with ")

    async with turn_held_after(repo, run, "true", then=EDIT) as failures:
        git(repo.project, "switch", "-q", "main")
        git(repo.project, "switch", "-q", "other")
    assert not failures and notes(repo).count("switched and switched back") == 1


async def test_a_note_leads_back_to_what_a_stash_took(repo):
    run, mine = await repo.start(), write(repo.project / "README", "uncommitted")
    await do(repo, run, "git stash -q; git stash pop -q")
    assert not notes(repo)
    for script, told in (("git stash -qm Tidy", "left"), ("git stash drop -q", "took")):
        await do(repo, run, script)
        note = notes(repo).splitlines()[-1]
        assert f'The agent {told} the stash "On main: Tidy"' in note and mine.read_text() == "x\n"
        follow(note)
        assert mine.read_text() == "uncommitted"
        git(repo.project, "checkout", "README")


@pytest.mark.parametrize(
    ("script", "told", "way"),
    [
        ("git bisect start HEAD HEAD~3", "unfinished bisection. It was on main", " goes back"),
        ("git checkout -q HEAD~", ". It was on main", " goes back"),
        ("GIT_EDITOR='sed -i 1ibreak' git rebase -i HEAD~", "unfinished rebase", " undoes it"),
    ],
)
async def test_a_note_leads_back_from_a_detached_head(repo, script, told, way):
    for name in "abc":
        commit(repo.project, name)
    run = await repo.start()
    await do(repo, run, script)
    await do(repo, run, "git tag here")
    assert notes(repo).count("left HEAD detached") == 1
    assert told in notes(repo)
    follow(notes(repo), then=way)
    assert status(repo) == ["## main"]


async def test_git_is_not_run_after_a_turn_that_only_looks(repo, monkeypatch):
    asked, exchange = [], calls.exchange

    def counting(folder, *args, **options):
        asked.append(args)
        return exchange(folder, *args, **options)

    file = repo.project / ".git/index"
    before = file.read_bytes()
    async with turn_held_after(repo, await repo.start(), "touch -d 2001-01-01 README; git status"):
        monkeypatch.setattr(calls, "exchange", counting)
    assert file.read_bytes() != before and not asked
