"""What is held and gets replaced during a turn is neither trusted, lost nor shown to git."""

import re
import shutil
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import pytest
import trio

from archond.workflow.agents import driver
from archond.workflow.agents.turn import AgentFailed
from archond.workflow.sandbox import confinement, lapses, putting_back
from archond.workflow.sandbox.aftermath import TurnNotes, clear_up_lost
from archond.workflow.sandbox.snapshot import TurnSnapshot
from tests.support.confined import configure, do, notes, turn_held_after
from tests.support.programs import need
from tests.support.repository import git, write
from tests.workflow.sandbox.following import follow

HELD = [".env", "tools/pre-commit", "local.gitconfig", ".archon"]


@pytest.fixture
def repo(repo):
    """With one of each kind that is held."""
    need("bwrap")
    configure(repo)
    project = repo.project
    write(project / ".env", "# old").chmod(0o600)
    write(project / "tools/pre-commit", "# old").chmod(0o755)
    write(project / "local.gitconfig", "# old")
    write(project / ".archon/config.yaml", "# old")
    (project / ".archon/.env").symlink_to("../.env")
    write(project / ".gitignore", "/.env\n/local.gitconfig\n")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Set up")
    (project / ".git/hooks").mkdir(exist_ok=True)
    (project / ".git/hooks/pre-commit").symlink_to("../../tools/pre-commit")
    git(project, "config", "include.path", "../local.gitconfig")
    return repo


def text_file(path):
    return path / "config.yaml" if path.is_dir() else path


def save_by_rename(repo, name, edit=lambda new: text_file(new).write_text("# new")):
    path, new, old = repo.project / name, repo.root / "new", repo.root / "old"
    shutil.copytree(path, new, symlinks=True) if path.is_dir() else shutil.copy(path, new)
    edit(new)
    if path.is_dir():
        path.rename(old)
    new.replace(path)


def aside_in(message):
    return Path(re.search(r"is now (\S+), which git ignores", message)[1])


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.01)


@asynccontextmanager
async def turn_at_work(repo, run, script="sleep 600"):
    """The body runs once the agent has begun. What it is given gets the turn's failure."""
    begun, failures = Path(run.artifacts_path, "begun"), []

    async def take():
        with pytest.raises(AgentFailed) as failure:
            await do(repo, run, f"touch {begun}; {script}")
        failures.append(failure.value)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(take)
        await until(lambda: begun.exists() or failures)
        yield failures


def is_warden(process):
    with suppress(psutil.NoSuchProcess):
        return "warden.process" in " ".join(process.cmdline())


@asynccontextmanager
async def planted_unseen(repo, run):
    """The agent has written to a replaced file, and its warden, which is given, stands still."""
    plant = "until echo '# planted' >> local.gitconfig; do sleep 0.02; done 2>&-; sleep 600"
    async with turn_at_work(repo, run, plant):
        warden = next(each for each in psutil.Process().children(recursive=True) if is_warden(each))
        warden.suspend()
        await until(lambda: warden.status() == psutil.STATUS_STOPPED)
        save_by_rename(repo, "local.gitconfig")
        await until(lambda: "planted" in (repo.project / "local.gitconfig").read_text())
        yield warden


@pytest.mark.parametrize("name", HELD)
async def test_the_old_one_is_put_back_and_the_new_one_kept_from_git(repo, name):
    path, run = repo.project / name, await repo.start()
    mode = path.stat().st_mode
    async with turn_at_work(repo, run) as failures:
        save_by_rename(repo, name)
    (failure,) = failures
    assert failure.kind == "fatal" and "if it is yours" in str(failure)
    assert f"stopped: {path} was replaced" in str(failure) and "agent made" not in str(failure)
    assert (text_file(path).read_text(), path.stat().st_mode) == ("# old", mode)
    assert text_file(aside_in(str(failure))).read_text() == "# new"
    assert len(list(repo.project.rglob("*.untrusted-*"))) == 1

    await do(repo, run, "git add -A")
    assert not git(repo.project, "status", "-s")
    assert not list(Path(run.plan.output_root, "turns").iterdir())

    follow(str(failure), "move it back with ")
    assert text_file(path).read_text() == "# new"
    assert "?" not in git(repo.project, "status", "-s")


@pytest.mark.parametrize("name", HELD)
async def test_one_that_is_the_same_stays_and_the_turn_may_be_retried(repo, name):
    async with turn_at_work(repo, await repo.start()) as failures:
        save_by_rename(repo, name, lambda new: None)
    assert failures[0].kind == "transient" and "was replaced" in str(failures[0])
    assert not list(repo.project.rglob("*.untrusted-*")) and not notes(repo)


def relink(new):
    (new / ".env").unlink()
    (new / ".env").symlink_to("../other")


@pytest.mark.parametrize(
    "edit",
    [
        lambda new: (new / "config.yaml").chmod(0o755),
        lambda new: (new / "config.yaml").unlink(),
        lambda new: write(new / "scripts/__pycache__/a.pyc", ""),
        relink,
    ],
    ids=["executable", "removed", "added", "link"],
)
async def test_any_difference_counts(repo, edit):
    async with turn_at_work(repo, await repo.start()) as failures:
        save_by_rename(repo, ".archon", edit)
    assert failures[0].kind == "fatal" and not git(repo.project, "status", "-s")


async def test_what_was_too_much_to_copy_is_not_vouched_for(repo):
    write(repo.project / ".archon/node_modules/a.js", "")
    write(repo.project / ".archon/huge", "x" * 2**21)
    async with turn_at_work(repo, await repo.start()) as failures:
        save_by_rename(repo, ".archon", lambda new: None)
    assert re.search(r"back, without \S+/huge, \S+/node_modules\.", str(failures[0]))
    assert (aside_in(str(failures[0])) / "node_modules/a.js").exists()
    assert (repo.project / ".archon/config.yaml").read_text() == "# old"


async def test_nothing_is_put_back_through_a_link(repo):
    outside = write(repo.root / "outside/pre-commit", "# theirs")
    plant = f"until ln -sT {outside.parent} tools; do sleep 0.02; done 2>&-; sleep 600"
    async with turn_at_work(repo, await repo.start(), plant) as failures:
        (repo.project / "tools").rename(repo.root / "old")
    assert aside_in(str(failures[0])).is_symlink()
    assert list(outside.parent.iterdir()) == [outside] and outside.read_text() == "# theirs"
    assert not git(repo.project, "status", "-s")


async def test_what_the_operator_removes_stays_removed(repo):
    async with turn_held_after(repo, await repo.start(), "true") as failures:
        (repo.project / "local.gitconfig").unlink()
    assert not failures and not (repo.project / "local.gitconfig").exists()


async def test_a_turn_that_fails_by_itself_meanwhile_is_not_retried_either(repo):
    fail = "until [ -w .env ]; do sleep 0.01; done; echo 429 slow down; exit 1"
    async with turn_at_work(repo, await repo.start(), fail) as failures:
        save_by_rename(repo, ".env")
    assert failures[0].kind == "fatal" and aside_in(str(failures[0])).read_text() == "# new"


async def test_a_turn_that_begins_during_a_lapse_never_puts_back_what_was_planted(repo):
    first, second = await repo.start(), await repo.start()
    async with planted_unseen(repo, first) as warden, turn_at_work(repo, second) as failures:
        warden.resume()
    assert failures[0].kind == "transient"
    assert (repo.project / "local.gitconfig").read_text() == "# old"


async def test_the_next_turn_puts_back_for_a_warden_that_died(repo, monkeypatch):
    lost = await repo.start()
    with monkeypatch.context() as patch:
        patch.setattr(driver, "clear_up", lambda *_: TurnNotes([], []))
        async with planted_unseen(repo, lost) as warden:
            warden.kill()
    await do(repo, await repo.start(), "grep -x '# old' local.gitconfig")
    assert "planted" in aside_in(notes(repo)).read_text()

    aside_in(notes(repo)).replace(repo.project / "local.gitconfig")
    assert aside_in(" ".join(clear_up_lost(Path(lost.agents_path)))) == aside_in(notes(repo))
    assert "# new" in (repo.project / "local.gitconfig").read_text()


async def test_a_crash_while_putting_back_loses_nothing(repo, monkeypatch):
    def crash(*_):
        raise SystemExit

    run = await repo.start()
    with monkeypatch.context() as patch:
        patch.setattr(driver, "clear_up", lambda *_: TurnNotes([], []))
        async with planted_unseen(repo, run) as warden:
            warden.kill()
        patch.setattr(TurnSnapshot, "write_back", crash)
        (snapshot,) = Path(run.agents_path).glob("*/snapshot")
        with pytest.raises(SystemExit):
            putting_back.put_back(snapshot.parent)
    assert "planted" in aside_in(" ".join(clear_up_lost(Path(run.agents_path)))).read_text()
    assert (repo.project / "local.gitconfig").read_text() == "# old"


async def test_an_agent_whose_guards_can_not_be_watched_is_stopped(repo, monkeypatch):
    monkeypatch.setattr(lapses.Premises, "save", lambda *_: None)
    monkeypatch.setattr(lapses, "needs_lookout", lambda _: True)
    with pytest.raises(AgentFailed, match="Can't watch the sandbox's guards"):
        await do(repo, await repo.start(), "sleep 600")


async def test_without_a_warden_the_runs_owner_watches(repo, monkeypatch):
    confined = confinement.confined
    monkeypatch.setattr(
        confinement, "confined", lambda *args, watched, **rest: confined(*args, **rest)
    )
    monkeypatch.setattr(driver, "confines_itself", lambda _: True)
    async with turn_at_work(repo, await repo.start()) as failures:
        save_by_rename(repo, ".env")
    assert failures[0].kind == "fatal" and "was stopped" in str(failures[0])
    assert (repo.project / ".env").read_text() == "# old"
