"""What is held back from the checkout's files does not get there by way of git."""

from pathlib import Path

import pytest
import trio

from archond.model.binding import Worktree
from archond.workflow.agents.turn import AgentFailed
from archond.workflow.workspace import worktree_removal
from tests.support.confined import configure, do, notes, turn_held_after
from tests.support.programs import need
from tests.support.repository import commit, git, repository, write
from tests.workflow.sandbox.following import follow

HOOK = ".husky/pre-commit"
PLANT = f"echo evil > {HOOK}"
COMMIT = "git add -A; git commit -qm Mine"
UNSTAGED = "was unstaged"
FLOW = ".archon/workflows/a.yaml"
PULL = "git pull -q --rebase origin main"
WAIT = "while [ -e done ]; do sleep 0.02; done"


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


async def failing(repo, run, script):
    with pytest.raises(AgentFailed) as failure:
        await do(repo, run, script)
    return str(failure.value)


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
    failure = await failing(repo, run, f"{PLANT}; {COMMIT}")
    kept = git(repo.project, "for-each-ref", "--format=%(refname)", "refs/archon")
    assert "committed a change" in await failing(repo, run, f"git merge -q {kept}")
    follow(failure, then=" takes it")
    assert (repo.project / HOOK).read_text() == "evil\n" and not git(repo.project, "status", "-s")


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
        "git pull -q --rebase ../origin main",
        "git fetch -q; git cherry-pick origin/main",
        "git fetch -q; git switch -qc other origin/main",
        "git pull -q --no-rebase --no-commit origin main",
    ],
)
async def test_a_hook_that_came_with_others_commits_stops_all_turns_until_it_is_accepted(
    repo, origin, script
):
    commit(repo.project, "ours")
    failure = await failing(repo, await repo.start(), script)
    assert "came with others' commits" in failure and notes(repo) == failure
    assert await failing(repo, await repo.start(), COMMIT) == failure
    assert (repo.project / HOOK).read_text() == "true\n"
    assert "+newer" in follow(failure, then=" shows it")
    follow(failure, then=" accepts it")
    await do(repo, await repo.start(), f"touch a; {COMMIT}")
    assert git(repo.project, "show", f"HEAD:{HOOK}") == "newer"
    assert not list(repo.project.glob(".git/archon*"))


async def test_pulled_workflows_are_not_taken_for_its_own(repo, origin):
    git(origin, "rm", "-qr", ".archon")
    commit(origin, ".archon/commands/it's [new].md")
    failure = await failing(repo, await repo.start(), f"{PULL}; {PLANT}; git add -A")
    assert "held back" not in failure and notes(repo).count("held back") == 1
    assert f"change to {repo.project / HOOK} was held" in notes(repo) and UNSTAGED in notes(repo)
    follow(failure, then=" accepts it")
    assert not git(repo.project, "status", "-s")


async def test_the_operator_may_keep_the_old_one(repo, origin):
    await failing(repo, run := await repo.start(), PULL)
    git(repo.project, "commit", "-qam", "Keep")
    await do(repo, run, f"grep -x true {HOOK}")


async def test_accepting_keeps_the_operators_uncommitted_edit(repo, origin):
    commit(origin, FLOW, "a\nb\nc\n")
    git(repo.project, "pull", "-q", "origin", "main")
    commit(origin, FLOW, "theirs\nb\nc\n")
    flow = write(repo.project / FLOW, "a\nb\nmine\n")
    failure = await failing(repo, await repo.start(), f"{PULL} --autostash")
    assert "held back" not in failure
    follow(failure, then=" accepts it and merges")
    assert flow.read_text() == "theirs\nb\nmine\n"


async def test_a_conflict_in_a_hook_is_left_to_the_operator(repo, origin):
    commit(repo.project, HOOK, "ours\n")
    failure = await failing(repo, await repo.start(), "! git pull -q --no-rebase origin main")
    follow(failure, then=" accepts it")
    assert "ours\n=======\nnewer" in (repo.project / HOOK).read_text()


@pytest.mark.parametrize("puller_ends_first", [True, False])
async def test_a_turn_beside_the_one_that_pulls_commits_no_revert(repo, origin, puller_ends_first):
    run = await repo.start()
    if puller_ends_first:
        async with turn_held_after(repo, run, "true", then=COMMIT):
            await failing(repo, run, PULL)
    else:
        async with turn_held_after(repo, run, PULL):
            await failing(repo, run, COMMIT)
    assert git(repo.project, "log", "--format=%s", "main", "--grep=Mine") == ""


async def test_in_a_worktree_git_skips_the_old_hook_and_later_turns_see_the_new(repo, origin):
    run = await repo.start(Worktree(from_branch=git(repo.project, "rev-parse", "HEAD")))
    folder = Path(run.plan.working_path)
    await do(repo, run, PULL)
    assert "marked skip-worktree" in notes(repo) and "held back" not in notes(repo)
    repo.reports.clear()
    await do(repo, run, f"grep -x newer {HOOK}; touch a; {COMMIT}")
    assert not notes(repo) and not git(folder, "status", "-s")

    commit(origin, HOOK, "newest\n")
    await do(repo, run, PULL)
    await do(repo, run, f"echo more >> {HOOK}; {COMMIT}")
    write(folder / "b", "")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "By a step")
    assert git(folder, "show", f"HEAD:{HOOK}") == "newest\nmore"
    assert (folder / HOOK).read_text() == "true\n"

    follow(notes(repo).splitlines()[-1], then=" accepts it")
    assert (folder / HOOK).read_text() == "newest\nmore\n"
    assert git(folder, "ls-files", "-t", HOOK) == f"H {HOOK}"


async def test_a_worktree_with_added_and_deleted_hooks_is_clean_and_can_be_removed(repo):
    run = await repo.start(Worktree())
    await do(repo, run, f"git mv {HOOK} .husky/pre-push; git commit -qm Move")
    assert f"no longer has {HOOK}" in notes(repo) and "held back" not in notes(repo)
    await do(repo, run, f"touch a; {COMMIT}")
    assert git(run.plan.working_path, "ls-files", ".husky") == ".husky/pre-push"
    git(repo.project, "merge", "-q", run.plan.worktree.branch)
    (found,) = worktree_removal.worktrees_of(repo.home, str(repo.project))
    assert worktree_removal.remove(repo.home, found)


async def test_a_skipped_hook_that_a_step_edits_is_no_longer_skipped(repo):
    run = await repo.start(Worktree())
    await do(repo, run, f"{PLANT}; {COMMIT}")
    write(Path(run.plan.working_path, HOOK), "edited\n")
    await do(repo, run, f"grep -x edited {HOOK}")
    assert git(run.plan.working_path, "status", "-s") == f"M {HOOK}"


async def test_it_may_commit_a_version_that_the_operator_has_since_saved_over(repo):
    flow, run = write(repo.project / FLOW, "one"), await repo.start()
    async with turn_held_after(repo, run, COMMIT) as failures:
        write(repo.root / "saved", "two").replace(flow)
    assert not failures and git(repo.project, "show", f"HEAD:{FLOW}") == "one" and not notes(repo)

    async with turn_held_after(repo, run, "true", then=f"{COMMIT}; touch done; {WAIT}") as failures:
        flow.write_text("three")
        Path(run.artifacts_path, "go").touch()
        while not (repo.project / "done").exists():
            await trio.sleep(0.01)
        flow.write_text("four")
        (repo.project / "done").unlink()
    assert "may be yours" in failures[0] and "The agent committed" not in failures[0]
    follow(failures[0], then=" takes it")
    assert (git(repo.project, "show", f"HEAD:{FLOW}"), flow.read_text()) == ("three", "four")


async def test_its_stash_leaves_the_operators_held_files_where_they_are(repo):
    names = (FLOW, ".archon/commands/new.md", "README", "draft")
    files, run = [write(repo.project / name, "mine") for name in names], await repo.start()
    await do(repo, run, f"git stash -qu; touch a; {COMMIT}")
    assert [file.exists() and file.read_text() for file in files] == ["mine", "mine", "x\n", False]
    assert "stayed on the disk" in notes(repo) and "held back" not in notes(repo)
    follow(notes(repo), then=" brings it back")
    assert {file.read_text() for file in files} == {"mine"}

    await do(repo, run, "git stash -q")
    await do(repo, run, "git stash pop -q; grep -x mine README; git checkout -q .")
    assert files[0].read_text() == "mine" and "held back" not in notes(repo)


async def test_turns_side_by_side_leave_no_stash_that_one_has_popped(repo):
    write(repo.project / FLOW, "mine")
    run = await repo.start()
    async with turn_held_after(repo, run, "git stash -q", then="git stash pop -q") as failures:
        await do(repo, run, "true")
        assert git(repo.project, "stash", "list")
    assert not failures and not git(repo.project, "stash", "list")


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
    assert f"commits on refs/heads/side change {HOOK}" in notes(repo) and "skip" not in notes(repo)
    await do(repo, run, f"{PLANT}; git add -A")
    assert f"a new version of {HOOK}" in notes(repo)
    await do(repo, run, "git commit -qm Mine")
    assert git(run.plan.working_path, "show", f"HEAD:{HOOK}") == "evil"


async def test_a_stash_of_a_held_file_gets_a_note(repo):
    await do(repo, await repo.start(), f"{PLANT}; git stash -q")
    assert f"would change {HOOK}" in notes(repo)
