"""Holding back changes to the parts of a checkout that are obeyed outside the sandbox. Blocking.

Those are `.archon`, with the variables and workflows of later runs, and git's hooks and settings.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from archond.model.plan import Plan
from archond.system import platform
from archond.workflow.sandbox import bubblewrap
from archond.workflow.sandbox.access import Access, Overlay, made, within
from archond.workflow.sandbox.git.submodules import Repository
from archond.workflow.sandbox.traps import IGNORE_ALL


def archon_of(plan: Plan) -> Path | None:
    """No run reads a worktree's."""
    return None if plan.worktree else Path(plan.working_path, ".archon")


def hold(plan: Plan, repositories: list[Repository], access: Access, folder: Path) -> list[Overlay]:
    """Make them trusted in `access`, and give the overlays, in the turn's `folder`, over some."""
    working, archon = Path(plan.working_path), archon_of(plan)
    hooks = [path for each in repositories for path in _inside(working, each, [_hooks_of(each)])]
    files = [path for each in repositories for path in _inside(working, each, _files_of(each))]
    if platform.HAS_NAMESPACES:
        # Further down in a repository, a new `.archon` would hide the project's.
        projects = [archon] if archon and working == Path(plan.project) else []
        _make_missing(hooks + projects, access)
    paths = [p for p in (archon, *hooks, *files) if p and not within(p, access.opened)]
    access.trusted += paths
    folders = [path for path in paths if path.is_dir() and not path.is_symlink()]
    folders = [f for f in folders if not within(f.parent, folders) and access.shows(f)]
    if not (folders and platform.HAS_NAMESPACES and bubblewrap.has_overlays(folder.parent.parent)):
        return []
    held = [Overlay(each, folder / f"held-{number}") for number, each in enumerate(folders)]
    access.overlays += held
    for empty in (each for each in held if not any(each.target.iterdir())):
        # Or `git clean` and `git stash -u` would fail, as they try to remove it.
        (made(empty.changes) / ".gitignore").write_text(IGNORE_ALL)
    return held


def _make_missing(folders: list[Path], access: Access) -> None:
    """Only a folder that exists can be held. It stays, since another run may come to rely on it."""
    for folder in filter(access.shows, folders):
        with suppress(OSError):  # What we can't make, the agent can't either.
            folder.mkdir(parents=True)


def _hooks_of(repository: Repository) -> Path:
    """Husky's hooks are in `.husky/_`, and each runs its namesake in `.husky`."""
    hooks = repository.folders.hooks
    return hooks.parent if hooks.name == "_" else hooks


def _files_of(repository: Repository) -> list[Path]:
    """The hooks that are links, and the files that its settings include."""
    linked = [hook for hook in repository.folders.hooks.glob("*") if hook.is_symlink()]
    return [*linked, *repository.settings.files]


def _inside(working: Path, repository: Repository, paths: list[Path]) -> Iterator[Path]:
    """Where they lead, if that is among the checkout's files."""
    for path in (Path(os.path.realpath(each)) for each in paths):
        if working in path.parents and not within(path, [repository.folders.common]):
            yield path
