"""Letting git work in a run's folder, and nothing be planted there. Blocking."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from archond.model.plan import Plan
from archond.system import platform
from archond.workflow.sandbox import bubblewrap, gitlinks, new_repositories
from archond.workflow.sandbox.access import Access, Loan, Overlay, made, within
from archond.workflow.sandbox.aftermath import Aftermath
from archond.workflow.sandbox.git import index
from archond.workflow.sandbox.git.folders import GitFolders, GitSettings
from archond.workflow.sandbox.git.view import GitView
from archond.workflow.sandbox.traps import IGNORE_ALL, TrapGuard
from archond.workflow.sandbox.walls import put_in_container, show_unless_home


class Guarded(NamedTuple):
    """The fields of `Aftermath` that have these names."""

    guard: TrapGuard
    views: list[GitView]
    held: list[Overlay]
    archon: Path | None
    gitlinks: list[Loan]


class _Repository(NamedTuple):
    folders: GitFolders
    settings: GitSettings
    gitlinks: list[Path]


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
        repositories = list(_with_submodules(real, self._settings)) if real else []
        # `.archon` holds the variables and the workflows of later runs.
        archon = None if plan.worktree else working / ".archon"
        obeyed = [*filter(None, [archon]), *(p for r in repositories for p in self._run_by_git(r))]
        if platform.HAS_NAMESPACES:
            self._make_missing(archon, repositories)
        held = self._hold([path for path in obeyed if not within(path, access.opened)])
        views = self._open_git(repositories) if real else []
        stand_ins = gitlinks.cover(self._not_checked_out(repositories), access, self._folder)
        guard = self._trap_guard(beside, {view.real.top / ".git" for view in views})
        is_open = [*access.opened, *(each.target for each in held)]
        access.guard(working, [path for path in guard.repositories if not within(path, is_open)])
        return Guarded(guard, views, held, archon, stand_ins)

    def _trap_guard(self, beside: Aftermath | None, viewed: set[Path]) -> TrapGuard:
        """It trusts no repository that an agent of this run made, unless that now has a view."""
        guard = TrapGuard.before(self._working, self._access)
        theirs = guard.repositories if beside else new_repositories.of_the_run(self._folder.parent)
        for path in set(theirs) - viewed:
            guard.repositories.pop(path, None)
        guard.repositories.update(beside.guard.repositories if beside else {})
        return guard

    def _not_checked_out(self, repositories: list[_Repository]) -> list[Path]:
        """The gitlinks that the agent could write to, and that lead to none of `repositories`."""
        places = {place for each in repositories for place in each.gitlinks}
        return [
            place
            for place in sorted(places - {each.folders.top for each in repositories})
            if self._working in place.parents
            and self._access.shows(place)
            and not within(place, self._access.opened)
        ]

    def _run_by_git(self, repository: _Repository) -> list[Path]:
        """The files in the checkout that the operator's git runs, or takes settings from."""
        real, settings, _ = repository
        linked = [hook for hook in real.hooks.glob("*") if hook.is_symlink()]
        paths = (
            Path(os.path.realpath(each)) for each in (_hooks_of(real), *linked, *settings.files)
        )
        return [p for p in paths if self._working in p.parents and not within(p, [real.common])]

    def _make_missing(self, archon: Path | None, repositories: list[_Repository]) -> None:
        """Only a folder that exists can be held. It stays, since another run may now rely on it."""
        working, access = self._working, self._access
        # Further down in a repository, a new `.archon` would hide the project's.
        folders = [archon] if archon and working == Path(self._plan.project) else []
        reals = (each.folders for each in repositories)
        folders += [_hooks_of(real) for real in reals if not within(real.hooks, [real.common])]
        for folder in folders:
            if working in folder.parents and access.shows(folder):
                with suppress(OSError):  # What we can't make, the agent can't either.
                    folder.mkdir(parents=True)

    def _hold(self, paths: list[Path]) -> list[Overlay]:
        access = self._access
        access.trusted += paths
        folders = [path for path in paths if path.is_dir() and not path.is_symlink()]
        folders = [f for f in folders if not within(f.parent, folders) and access.shows(f)]
        if not folders or not self._has_overlays():
            return []
        held = [Overlay(folder, self._folder / f"held-{n}") for n, folder in enumerate(folders)]
        access.overlays += held
        for empty in (each for each in held if not any(each.target.iterdir())):
            # Or `git clean` and `git stash -u` would fail, as they try to remove it.
            (made(empty.changes) / ".gitignore").write_text(IGNORE_ALL)
        return held

    def _has_overlays(self) -> bool:
        return platform.HAS_NAMESPACES and bubblewrap.has_overlays(self._folder.parent.parent)

    def _open_git(self, repositories: list[_Repository]) -> list[GitView]:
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


def _hooks_of(real: GitFolders) -> Path:
    """Husky's hooks are in `.husky/_`, and each runs its namesake in `.husky`."""
    return real.hooks.parent if real.hooks.name == "_" else real.hooks


def _with_submodules(real: GitFolders, settings: GitSettings) -> Iterator[_Repository]:
    """A repository, and then those of its submodules that are checked out, each before its own."""
    places = [real.top / path for path in sorted(index.gitlinks(real, index.of(real)))]
    yield _Repository(real, settings, places)
    for folder in real.modules():
        own = GitSettings.of(folder)
        checkout = dict(own.repositorys).get("core.worktree")
        if checkout and (found := GitFolders.of(folder / checkout)) and found.own == folder:
            yield from _with_submodules(found, own)
    for place in places:  # One that was cloned there, or rebuilt, has its git folder inside.
        found = GitFolders.of(place) if (place / ".git").is_dir() else None
        if found and (found.top, found.common) == (place, place / ".git"):
            yield from _with_submodules(found, GitSettings.of(place))
