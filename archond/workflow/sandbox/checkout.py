"""Letting git work in a run's folder, and nothing be planted there. Blocking."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from archond.config.binding_folders import binding_folders
from archond.config.home import Home
from archond.errors import Invalid
from archond.model.plan import Plan
from archond.system import platform
from archond.workflow.sandbox import gitlinks, new_repositories, putting_back, switches
from archond.workflow.sandbox.access import Access, Loan, Overlay, made, within
from archond.workflow.sandbox.aftermath import Aftermath
from archond.workflow.sandbox.git import index
from archond.workflow.sandbox.git.folders import GitFolders, GitSettings
from archond.workflow.sandbox.git.ignoring import IgnoreRules
from archond.workflow.sandbox.git.stale import StaleFiles
from archond.workflow.sandbox.git.submodules import Repository, with_submodules
from archond.workflow.sandbox.git.view import GitView
from archond.workflow.sandbox.git_lists import GitLists
from archond.workflow.sandbox.holding import Holding
from archond.workflow.sandbox.lapses import Premises
from archond.workflow.sandbox.obeyed import archons_above, by_git
from archond.workflow.sandbox.traps import TrapGuard, is_archon, is_git, marks_in
from archond.workflow.sandbox.walls import put_in_container, show_unless_home


class Guarded(NamedTuple):
    """The fields of `Aftermath` that have these names."""

    guard: TrapGuard
    views: list[GitView]
    held: list[Overlay]
    archon: list[Path]
    gitlinks: list[Loan]


def users_settings(plan: Plan, folder: Path) -> GitSettings:
    """Git's, for the turn that has this folder. They say what it is shown and may reach."""
    working = Path(plan.working_path)
    settings = GitSettings.of(working)
    if plan.container or not (beside := next(Aftermath.all_in(folder.parent), None)):
        return settings
    if (real := _users_repository(working, beside)) is None:
        return replace(settings, repositorys=[])
    return settings if real.top == working else GitSettings.of(real.top)


def _users_repository(working: Path, beside: Aftermath | None) -> GitFolders | None:
    """An agent that is at work here may have made a `.git`, which must not count as the user's."""
    real = beside.views[0].real if beside and beside.views else GitFolders.of(working)
    if real and beside and within(real.top, [working]):
        return real if real.top / ".git" in beside.guard.repositories else None
    return real


class Checkout:
    def __init__(
        self,
        home: Home,
        plan: Plan,
        access: Access,
        settings: GitSettings,
        trusted: Mapping[str, str],
        folder: Path,
    ) -> None:
        """Guarding it changes `access`. `folder` is the turn's own."""
        self._home, self._plan, self._access, self._settings = home, plan, access, settings
        self._trusted, self._folder, self._working = trusted, folder, Path(plan.working_path)
        self._lists = GitLists(access, plan, trusted)

    def guard(self) -> Guarded:
        plan, access, working = self._plan, self._access, self._working
        if plan.container:  # Its write-back decides what may come out.
            self._lists.show(self._settings, working)
            put_in_container(access, plan)
            guard = TrapGuard.before(working, access, [], is_in_place=False)
            return Guarded(guard, [], [], [], [])
        beside = next(Aftermath.all_in(self._folder.parent), None)
        own = self._own_repositories(beside)
        switches.require_undone(self._folder.parent, [each.folders for each in own])
        marks = self._users_marks(beside, own)
        nested = self._nested_repositories(marks, own)
        repositories = own + nested
        holding = Holding(working, repositories, access)
        archon = holding.add_archons(self._archons(marks))
        holding.add_gits_own()
        obeyed, held = holding.hold(self._folder)
        views = self._open_git(own, obeyed, held) if own else []
        stand_ins = gitlinks.cover(self._not_checked_out(repositories), access, self._folder)
        gits = [mark for mark in marks if is_git(mark.name)]
        access.trusted += gits
        guard = TrapGuard.before(working, access, marks, is_in_place=not plan.worktree)
        guard.repositories.update(beside.guard.repositories if beside else {})
        is_open = [*access.opened, *(each.target for each in held)]
        fixed = [*guard.repositories, *(each.folders.common for each in nested)]
        access.guard(working, [path for path in fixed if not within(path, is_open)])
        mounted = [*gits, *(each.target for each in stand_ins)]
        premises = Premises.of(working, access, repositories, held=obeyed, fixed=mounted)
        premises.save(self._folder)
        putting_back.take_snapshot(self._folder, premises)
        return Guarded(guard, views, held, archon, stand_ins)

    def _own_repositories(self, beside: Aftermath | None) -> list[Repository]:
        """The run's repository, and then its submodules."""
        real = _users_repository(self._working, beside)
        if real and show_unless_home(self._access, real.top, self._trusted):
            return list(with_submodules(real, self._settings))
        return []

    def _users_marks(self, beside: Aftermath | None, own: list[Repository]) -> list[Path]:
        """Not those that an agent of this run made, unless they now belong to a submodule."""
        marks = marks_in(self._working, self._access, is_in_place=not self._plan.worktree)
        tops = {each.folders.top for each in own}
        if beside:
            known = {*beside.guard.repositories, *(top / ".git" for top in tops)}
            return [mark for mark in marks if mark in known]
        clones = {git.parent for git in new_repositories.of_the_run(self._folder.parent)} - tops
        return [mark for mark in marks if not within(mark, clones)]

    def _nested_repositories(self, marks: list[Path], own: list[Repository]) -> list[Repository]:
        """The others in the folder. They get no view, but their hooks are obeyed all the same."""
        tops = {mark.parent for mark in marks if is_git(mark.name)} - {r.folders.top for r in own}
        found = (GitFolders.of(top) for top in sorted(tops) if self._working in top.parents)
        return [
            Repository(real, GitSettings.of(real.top), index.places(real))
            for real in found
            if real and real.top in tops and not within(real.top, self._access.opened)
        ]

    def _archons(self, marks: list[Path]) -> list[Path]:
        """Those that exist, and those that this run's folder or a binding's could get."""
        if self._plan.worktree:
            return []
        existing = [mark for mark in marks if is_archon(mark.name)]
        starts = [self._working, *binding_folders(self._home)]
        return sorted({*existing, *archons_above(starts, self._working)})

    def _not_checked_out(self, repositories: list[Repository]) -> list[Path]:
        """The gitlinks that the agent could write to, and that lead to none of `repositories`."""
        places = {place for each in repositories for place in each.gitlinks}
        places -= {each.folders.top for each in repositories}
        return [place for place in sorted(places) if self._access.needs_guard(place, self._working)]

    def _open_git(
        self, repositories: list[Repository], obeyed: list[Path], held: list[Overlay]
    ) -> list[GitView]:
        """The first is the run's repository, and the others are its submodules."""
        access, real = self._access, repositories[0].folders
        for remote in repositories[0].settings.remotes():
            path = Path(os.path.normpath(real.top / remote.url.removeprefix("file://")))
            if not remote.host and not within(path, access.all_writable()) and path.is_dir():
                show_unless_home(access, path.resolve(), self._trusted)
        excludes = [self._lists.show(each.settings, each.folders.top) for each in repositories]
        if within(real.common, access.opened):
            return []
        if platform.HAS_NAMESPACES:
            # No view is joined before each has been found fit.
            unskipped = [self._settle_stale(each.folders, held) for each in repositories]
            views = [
                self._join(each, file, obeyed, paths)
                for each, file, paths in zip(repositories, excludes, unskipped, strict=True)
                if each.folders is real
                or (
                    self._working in each.folders.top.parents
                    and not within(each.folders.common, access.opened)
                )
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

    def _settle_stale(self, real: GitFolders, held: list[Overlay]) -> list[str]:
        """Give the paths at which the agent sees git's version, and not the disk's."""
        stale, is_in_place = StaleFiles(real), not self._plan.worktree
        shown = stale.show_in([] if is_in_place else held)
        if objection := stale.objection(is_in_place=is_in_place):
            raise Invalid(objection)
        return shown

    def _join(
        self,
        repository: Repository,
        excludes: Path | None,
        obeyed: list[Path],
        unskipped: list[str],
    ) -> GitView:
        real, settings = repository.folders, repository.settings
        rules = IgnoreRules.of(real, settings, excludes, obeyed)
        return GitView.join(
            real, settings, by_git(repository), self._folder, rules=rules, unskipped=unskipped
        )
