"""Letting git work in a run's folder, and nothing be planted there. Blocking."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from archond.model.plan import Plan
from archond.system import platform
from archond.workflow.sandbox import gitlinks, new_repositories, obeyed
from archond.workflow.sandbox.access import Access, Loan, Overlay, made, within
from archond.workflow.sandbox.aftermath import Aftermath
from archond.workflow.sandbox.git.folders import GitFolders, GitSettings
from archond.workflow.sandbox.git.submodules import Repository, with_submodules
from archond.workflow.sandbox.git.view import GitView
from archond.workflow.sandbox.traps import TrapGuard
from archond.workflow.sandbox.walls import put_in_container, show_unless_home


class Guarded(NamedTuple):
    """The fields of `Aftermath` that have these names."""

    guard: TrapGuard
    views: list[GitView]
    held: list[Overlay]
    archon: Path | None
    gitlinks: list[Loan]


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
            return Guarded(TrapGuard.before(working, access), [], [], None, [])
        # An agent that is at work here may have made a `.git`, which must not count as the user's.
        beside = next(Aftermath.all_in(self._folder.parent), None)
        real = beside.views[0].real if beside and beside.views else GitFolders.of(working)
        if real and beside and within(real.top, [working]):
            real = real if real.top / ".git" in beside.guard.repositories else None
        if real and not show_unless_home(access, real.top, self._trusted):
            real = None
        repositories = list(with_submodules(real, self._settings)) if real else []
        held = obeyed.hold(plan, repositories, access, self._folder)
        views = self._open_git(repositories) if real else []
        stand_ins = gitlinks.cover(self._not_checked_out(repositories), access, self._folder)
        guard = self._trap_guard(beside, {view.real.top / ".git" for view in views})
        is_open = [*access.opened, *(each.target for each in held)]
        access.guard(working, [path for path in guard.repositories if not within(path, is_open)])
        return Guarded(guard, views, held, obeyed.archon_of(plan), stand_ins)

    def _trap_guard(self, beside: Aftermath | None, viewed: set[Path]) -> TrapGuard:
        """It trusts no repository that an agent of this run made, unless that now has a view."""
        guard = TrapGuard.before(self._working, self._access)
        theirs = guard.repositories if beside else new_repositories.of_the_run(self._folder.parent)
        for path in set(theirs) - viewed:
            guard.repositories.pop(path, None)
        guard.repositories.update(beside.guard.repositories if beside else {})
        return guard

    def _not_checked_out(self, repositories: list[Repository]) -> list[Path]:
        """The gitlinks that the agent could write to, and that lead to none of `repositories`."""
        places = {place for each in repositories for place in each.gitlinks}
        return [
            place
            for place in sorted(places - {each.folders.top for each in repositories})
            if self._working in place.parents
            and self._access.shows(place)
            and not within(place, self._access.opened)
        ]

    def _open_git(self, repositories: list[Repository]) -> list[GitView]:
        """The first is the run's repository, and the others are its submodules."""
        access, real = self._access, repositories[0].folders
        for remote in self._settings.remotes():
            path = Path(os.path.normpath(real.top / remote.url.removeprefix("file://")))
            if not remote.host and not within(path, access.all_writable()) and path.is_dir():
                show_unless_home(access, path.resolve(), self._trusted)
        if within(real.common, access.opened):
            return []
        if platform.HAS_NAMESPACES:
            views = [
                GitView.join(each, settings, self._folder.parent, self._folder.name)
                for each, settings, _ in repositories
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
