"""What is held back from the checkout's files does not get there by way of git."""

import pytest

from archond.model.binding import Worktree
from archond.workflow.agents.turn import AgentFailed
from tests.support.confined import configure, do, notes
from tests.support.programs import need
from tests.support.repository import commit, git, repository, write

HOOK = ".husky/pre-commit"
PLANT = f"echo evil > {HOOK}"
COMMIT = "git add -A; git commit -qm Mine"
UNSTAGED = "was unstaged"
IN_HEAD = f"HEAD now has another version of {HOOK}"


@pytest.fixture
def repo(repo):
    need("bwrap")
    configure(repo)
    commit(repo.project, HOOK, "true\n")
    commit(repo.project, ".archon/workflows/a.yaml", "{}")
    git(repo.project, "config", "core.hooksPath", ".husky/_")
    return repo


@pytest.fixture
def origin(repo):
    """It has a newer hook."""
    git(repo.root, "clone", "-q", repo.project, origin := repo.root / "origin")
    git(origin, "config", "user.name", "Other")
    git(origin, "config", "user.email", "other@example.invalid")
    commit(origin, HOOK, "newer\n")
    git(repo.project, "remote", "add", "origin", origin)
    return origin


def refs(repo):
    return git(repo.project, "for-each-ref", "refs/heads", "refs/tags")


@pytest.mark.parametrize(
    ("script", "path"),
    [
        (f"{PLANT}; {COMMIT}", HOOK),
        (f"rm {HOOK}; {COMMIT}", HOOK),
        (f"chmod +x {HOOK}; {COMMIT}", HOOK),
        (f"{PLANT}; {COMMIT}; git revert --no-edit HEAD", HOOK),
        (f"git switch -qc fix; {PLANT}; {COMMIT}; git tag -am One v1", HOOK),
        (f"git switch -qc side; {PLANT}; {COMMIT}; git switch -q main", HOOK),
        (f"git switch -qd; {PLANT}; {COMMIT}", HOOK),
        (f"git switch -qd; {PLANT}; {COMMIT}; git fetch -q . HEAD", HOOK),
        (f"echo A=b > .archon/.env; {COMMIT}", ".archon/.env"),
        (f"mkdir -p app/.archon; touch app/.archon/.env; {COMMIT}", "app/.archon/.env"),
        (f"mkdir app; ln -s .. app/.archon; {COMMIT}; rm -r app", "app/.archon"),
    ],
)
async def test_its_commit_of_a_held_file_is_kept_apart(repo, script, path):
    before = refs(repo)
    with pytest.raises(AgentFailed, match=f"committed a change to {path}, .* kept as refs/archon"):
        await do(repo, await repo.start(), script)
    assert refs(repo) == before and git(repo.project, "status", "-sb", "-uno") == "## main"


async def test_a_later_turn_can_not_fetch_it_back(repo):
    run = await repo.start()
    with pytest.raises(AgentFailed) as failure:
        await do(repo, run, f"{PLANT}; {COMMIT}")
    with pytest.raises(AgentFailed, match="committed a change"):
        await do(repo, run, f"git merge -q {str(failure.value).split()[-1]}")


async def test_a_step_back_or_a_change_within_a_merge_is_its_own(repo, origin):
    commit(repo.project, "ours")
    run = await repo.start()
    with pytest.raises(AgentFailed, match="committed a change"):
        await do(repo, run, f"git pull -q --no-rebase --no-commit origin main; {PLANT}; {COMMIT}")
    commit(repo.project, HOOK, "stricter\n")
    with pytest.raises(AgentFailed, match="committed a change"):
        await do(repo, run, "git revert --no-edit HEAD")


async def test_a_hook_above_the_runs_folder_can_not_be_committed_either(repo):
    commit(repo.project, "app/README")
    blob = "$(echo evil | git hash-object -w --stdin)"
    script = f"git -C .. update-index --cacheinfo 100755,{blob},{HOOK}; git commit -qm Mine"
    with pytest.raises(AgentFailed, match="committed a change"):
        await do(repo, await repo.start(cwd=repo.project / "app"), script)


@pytest.mark.parametrize("script", [PLANT, f"rm {HOOK}", "touch .husky/pre-push"])
async def test_what_it_only_stages_is_unstaged(repo, script):
    await do(repo, await repo.start(), f"{script}; touch a; git add -A")
    assert git(repo.project, "status", "-s") == "A  a" and UNSTAGED in notes(repo)
    assert "nother version" not in notes(repo)


async def test_it_may_commit_what_the_operator_wrote_or_opened(repo):
    configure(repo, writable=[str(repo.project / ".archon/workflows")])
    git(repo.project, "config", "core.autocrlf", "input")
    git(repo.project, "add", write(repo.project / HOOK, "staged\n"))
    write(repo.project / HOOK, "edited\r\n")
    (repo.project / ".husky/pre-push").symlink_to("pre-commit")
    flow = f">> .archon/workflows/a.yaml; {COMMIT}"
    await do(repo, await repo.start(), f"git commit -qm Staged; echo 1 {flow}; echo 2 {flow}")
    assert not git(repo.project, "status", "-s") and not notes(repo)


async def test_it_may_move_a_submodule_that_has_held_files(repo):
    commit(library := repository(repo.root / "library"), ".archon/config.yaml", "{}")
    git(repo.project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    inner = "git -C lib -c user.name=A -c user.email=a@b commit --allow-empty -qam Inner"
    run = await repo.start()
    await do(repo, run, f"{inner}; {COMMIT}")
    assert not git(repo.project, "status", "-s") and not notes(repo)
    with pytest.raises(AgentFailed, match=r"lib: The agent committed a change to \.archon/config"):
        await do(repo, run, f"echo evil > lib/.archon/config.yaml; {inner}")


@pytest.mark.parametrize(
    "script",
    [
        "git pull -q --no-rebase --no-edit origin main",
        "git pull -q --rebase origin main",
        "git pull -q --rebase ../origin main",
        "git fetch -q; git cherry-pick origin/main",
    ],
)
async def test_a_hook_that_came_with_a_pull_gets_a_note(repo, origin, script):
    commit(repo.project, "ours")
    await do(repo, await repo.start(), f"{script}; {PLANT}; git add -A")
    assert IN_HEAD in notes(repo) and UNSTAGED in notes(repo)
    assert git(repo.project, "status", "-sb") == f"## main\n M {HOOK}"
    git(repo.project, "stash")
    assert (repo.project / HOOK).read_text() == "newer\n"


async def test_a_merge_under_way_keeps_the_hook_that_it_brings(repo, origin):
    commit(repo.project, "ours")
    await do(repo, await repo.start(), "git pull -q --no-rebase --no-commit origin main")
    assert f"Another version of {HOOK}" in notes(repo) and UNSTAGED not in notes(repo)
    assert git(repo.project, "show", f":{HOOK}") == "newer"


async def test_it_may_rebase_the_operators_own_changes_to_a_hook(repo):
    git(repo.project, "switch", "-qc", "base")
    commit(repo.project, "more")
    git(repo.project, "switch", "-q", "main")
    for text in ("one", "two"):
        commit(repo.project, HOOK, text)
    await do(repo, await repo.start(), "git rebase -q base")
    assert not git(repo.project, "status", "-s") and not notes(repo)


async def test_a_worktree_gets_notes_and_keeps_its_commits(repo):
    run = await repo.start(Worktree())
    await do(repo, run, f"touch .archon/.env; {COMMIT}")
    assert not notes(repo)
    await do(repo, run, f"git switch -qc side; {PLANT}; {COMMIT}; git switch -q -")
    assert f"commits on refs/heads/side change {HOOK}" in notes(repo) and IN_HEAD not in notes(repo)
    await do(repo, run, f"{PLANT}; git add -A")
    assert f"Another version of {HOOK}" in notes(repo) and IN_HEAD not in notes(repo)
    await do(repo, run, "git commit -qm Mine")
    assert IN_HEAD in notes(repo) and git(run.plan.working_path, "show", f"HEAD:{HOOK}") == "evil"


async def test_a_stash_of_a_held_file_gets_a_note(repo):
    await do(repo, await repo.start(), f"{PLANT}; git stash -q")
    assert f"would change {HOOK}" in notes(repo)
