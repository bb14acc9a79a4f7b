"""Letting git work in a run's folder, and nothing be planted there. Blocking."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from archond.model.plan import Plan
from archond.system import platform
from archond.workflow.sandbox import bubblewrap, new_repositories
from archond.workflow.sandbox.access import Access, Overlay, made, within
from archond.workflow.sandbox.aftermath import Aftermath
from archond.workflow.sandbox.git.folders import GitFolders, GitSettings
from archond.workflow.sandbox.git.view import GitView
from archond.workflow.sandbox.traps import TrapGuard
from archond.workflow.sandbox.walls import put_in_container, show_unless_home


class Guarded(NamedTuple):
    """The fields of `Aftermath` that have these names."""

    guard: TrapGuard
    views: list[GitView]
    held: list[Overlay]
    archon: Path | None


class Checkout:
    def __init__(
        self,
        plan: Plan,
        access: Access,
        settings: GitSettings,
        trusted: Mapping[str, str],
        folder: Path,
    ) -> None:
        """Guarding it changes `access`. `folder` is the turn's own."""
        self._plan, self._access, self._settings = plan, access, settings
        self._trusted, self._folder, self._working = trusted, folder, Path(plan.working_path)

    def guard(self) -> Guarded:
        plan, access, working = self._plan, self._access, self._working
        if plan.container:  # Its write-back decides what may come out.
            put_in_container(access, plan)
            return Guarded(TrapGuard.before(working, access), [], [], None)
        # An agent that is at work here may have made a `.git`, which must not count as the user's.
        beside = next(Aftermath.all_in(self._folder.parent), None)
        real = beside.views[0].real if beside and beside.views else GitFolders.of(working)
        if real and beside and within(real.top, [working]):
            real = real if real.top / ".git" in beside.guard.repositories else None
        if real and not show_unless_home(access, real.top, self._trusted):
            real = None
        project = Path(plan.project)
        archon = project / ".archon" if project.is_relative_to(working) else None
        checkouts = [(real, self._settings), *real.submodules()] if real else []
        # `.archon` holds the variables and the workflows of later runs.
        obeyed = [*filter(None, [archon]), *(p for c in checkouts for p in self._run_by_git(*c))]
        held = self._hold([path for path in obeyed if not within(path, access.opened)])
        views = self._open_git(checkouts) if real else []
        guard = TrapGuard.before(working, access)
        for path in new_repositories.of_the_run(self._folder.parent):
            guard.repositories.pop(path, None)
        if beside:
            guard.repositories.clear()
            guard.repositories.update(beside.guard.repositories)
        is_open = [*access.opened, *(each.target for each in held)]
        access.guard(working, [path for path in guard.repositories if not within(path, is_open)])
        return Guarded(guard, views, held, archon)

    def _run_by_git(self, real: GitFolders, settings: GitSettings) -> list[Path]:
        """The files in the checkout that the operator's git runs, or takes settings from."""
        # Husky's hooks are in `.husky/_`, and each runs its namesake in `.husky`.
        hooks = real.hooks.parent if real.hooks.name == "_" else real.hooks
        linked = [hook for hook in real.hooks.glob("*") if hook.is_symlink()]
        paths = (Path(os.path.realpath(each)) for each in (hooks, *linked, *settings.files))
        return [p for p in paths if self._working in p.parents and not within(p, [real.common])]

    def _hold(self, paths: list[Path]) -> list[Overlay]:
        access = self._access
        access.trusted += paths
        folders = [path for path in paths if path.is_dir() and not path.is_symlink()]
        folders = [f for f in folders if not within(f.parent, folders) and access.shows(f)]
        if not folders or not self._has_overlays():
            return []
        held = [Overlay(folder, self._folder / f"held-{n}") for n, folder in enumerate(folders)]
        access.overlays += held
        return held

    def _has_overlays(self) -> bool:
        return platform.HAS_NAMESPACES and bubblewrap.has_overlays(self._folder.parent.parent)

    def _open_git(self, checkouts: list[tuple[GitFolders, GitSettings]]) -> list[GitView]:
        """The first is the run's repository, and the others are its submodules."""
        access, (real, _) = self._access, checkouts[0]
        for remote in self._settings.remotes():
            path = Path(os.path.normpath(real.top / remote.url.removeprefix("file://")))
            if not remote.host and not within(path, access.all_writable()) and path.is_dir():
                show_unless_home(access, path.resolve(), self._trusted)
        if within(real.common, access.opened):
            return []
        if platform.HAS_NAMESPACES:
            views = [
                GitView.join(each, settings, self._folder.parent, self._folder.name)
                for each, settings in checkouts
                if each is real
                or (self._working in each.top.parents and not within(each.common, access.opened))
            ]
            for view in views:
                view.mount(access)
            return views
        # Without mounts there is no view. A worktree's own files are apart from the config.
        access.readable.append(real.common)
        if real.own != real.common:
            made(real.common / "logs")
            (real.own / "config.worktree").touch()
            stores = [real.common / name for name in ("objects", "refs", "reftable", "logs", "lfs")]
            needed = [real.own, *filter(Path.is_dir, stores)]
            access.writable += needed
            access.shared += needed
            access.trusted += [real.own / n for n in ("modules", "rebase-merge", "sequencer")]
            kept = ("commondir", "gitdir", "config.worktree", "modules")
            access.readable += [real.own / name for name in kept]
        return []
