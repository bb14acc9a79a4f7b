"""Opening a run's folder at its start, which for a worktree means making it."""

import fcntl
import os
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import trio
from msgspec import Struct

from archond.blocking.jobs import BRIEF_SECONDS
from archond.blocking.waiting import in_thread, look_at
from archond.config.environment import environment_place, operator_environment
from archond.config.home import Home
from archond.config.settings import Worktrees, run_settings
from archond.errors import Invalid
from archond.keeper.processes import Processes
from archond.model.binding import Worktree
from archond.model.plan import Plan
from archond.system.folders import opened
from archond.workflow.workspace import git
from archond.workflow.workspace.placement import base_branch, use_marker

_LOCK_RETRY_SECONDS = 0.02


def check_folder(plan: Plan) -> None:
    """For a run in place. Blocking."""
    if not (plan.worktree or Path(plan.working_path).is_dir()):
        raise Invalid(f"The folder {plan.working_path} no longer exists")


async def open_worktree(home: Home, plan: Plan, processes: Processes) -> bool:
    """See that the run's worktree is there, if it has one, and say whether it had to be made.

    One that exists is used as it stands.
    """
    if plan.worktree is None:
        return False
    path = Path(plan.working_path)
    # While this file exists no step has run in the worktree, so a half-made one may be discarded.
    unfinished = path.with_name(f".{path.name}.unfinished")
    held = ExitStack()

    def survey() -> tuple[Path, _Maker, str | None]:
        settings = run_settings(home, plan.project).worktree
        maker = _Maker(plan.project, path, settings, operator_environment(home, plan), processes)
        return git.repository_of(plan.project), maker, base_branch(home, plan)

    def begin() -> bool:
        """Whether it has to be made."""
        if unfinished.exists():
            shutil.rmtree(path, ignore_errors=True)
        if not path.exists():
            _make_parent(path)
            unfinished.touch()
            return True
        if _repository_of(path) != repository:
            raise Invalid(
                f"{path} exists, and is no worktree of {plan.project}",
                hint="move it away, or choose another branch",
            )
        return False

    def give_up() -> None:
        if not path.exists():
            unfinished.unlink()

    def finish() -> None:
        unfinished.unlink(missing_ok=True)
        use_marker(home, path).touch()

    repository, maker, base = await look_at(environment_place(plan, ""), survey)
    try:
        with held:
            # Git fails if two fetch, or add a worktree, at once.
            await _take(await in_thread(lambda: held.enter_context(opened(repository))))
            if is_new := await in_thread(begin):
                try:
                    await maker.make(plan.worktree, base)
                except BaseException:
                    with trio.move_on_after(BRIEF_SECONDS, shield=True):
                        await in_thread(give_up)
                    raise
            await in_thread(finish)
    except OSError as error:
        raise Invalid(f"Can't make the worktree {path}: {error}") from error
    return is_new


class _Maker(Struct, frozen=True):
    project: str
    path: Path
    settings: Worktrees
    env: dict[str, str]
    processes: Processes

    async def make(self, worktree: Worktree, base: str | None) -> None:
        assert worktree.branch
        # Forget an earlier worktree at this path whose folder is gone, and no other.
        forget = "worktree", "remove", "--force", "--force", str(self.path)
        await in_thread(partial(git.ask, self.project, *forget))
        if await self._exists(f"refs/heads/{worktree.branch}"):
            target = [str(self.path), worktree.branch]
        else:
            start = await self._start_point(worktree.from_branch, base)
            # Tracking would aim a plain `git push` at the base branch.
            target = ["--no-track", "-b", worktree.branch, str(self.path), start]
        await self._git(self.project, "worktree", "add", "--quiet", *target)
        modules = self.path / ".gitmodules"
        if self.settings.init_submodules is not False and await in_thread(modules.exists):
            await self._git(self.path, "submodule", "update", "--init", "--recursive")
        for name in self.settings.copy_files or ():
            await in_thread(partial(_copy, Path(self.project), self.path, name))

    async def _start_point(self, asked: str | None, base: str | None) -> str:
        if asked and await self._exists(asked):
            return asked
        branch = asked or base
        if branch is None:
            return "HEAD"
        local = f"refs/heads/{branch}"
        remote = self.settings.remote or "origin"
        if self.settings.remote or remote in (await self._git(self.project, "remote")).split():
            tracking = f"refs/remotes/{remote}/{branch}"
            try:
                await self._git(
                    self.project,
                    "fetch",
                    "--quiet",
                    "--no-tags",
                    "--",
                    remote,
                    f"+{local}:{tracking}",
                )
                return tracking
            except git.GitFailed:
                # Only a branch that was never pushed is cut from here: a stale base would mislead.
                if await self._exists(tracking) or not await self._exists(local):
                    raise
        if not await self._exists(local):
            fix = (
                "start from another" if asked else "set worktree.baseBranch in .archon/config.yaml"
            )
            raise Invalid(
                f"{self.project} has no commit on a branch {branch!r} to start a worktree from",
                hint=f"{fix}, or run in place",
            )
        return local

    async def _exists(self, revision: str) -> bool:
        return await in_thread(partial(git.has_commit, self.project, revision))

    async def _git(self, folder: str | Path, *args: str) -> str:
        return os.fsdecode(await git.run(folder, *args, processes=self.processes, env=self.env))


async def _take(lock: int) -> None:
    """By trying, since a thread that waits in `flock` can't be cancelled."""
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            await trio.sleep(_LOCK_RETRY_SECONDS)


def _repository_of(path: Path) -> Path | None:
    return git.path_of(path, "--git-common-dir") if (path / ".git").is_file() else None


def _make_parent(path: Path) -> None:
    """Make the folder of our worktrees, which `worktree.path` may put inside the repository."""
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent / ".gitignore").write_text("*\n")


def _copy(project: Path, worktree: Path, name: str) -> None:
    """Copy a file or a folder. Links stay links, and none is written through."""
    source, target = project / name, worktree / name
    for root, path in ((project, source), (worktree, target)):
        if not path.parent.resolve().is_relative_to(root):
            raise Invalid(f"worktree.copyFiles: {name!r} leads out of {root}")
    if not os.path.lexists(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_symlink() or target.is_file():
        target.unlink()
    if source.is_symlink() or source.is_file():
        shutil.copy2(source, target, follow_symlinks=False)
    elif source.is_dir() and not (source / ".git").is_file():
        target.mkdir(exist_ok=True)
        for child in source.iterdir():
            _copy(project, worktree, f"{name}/{child.name}")
