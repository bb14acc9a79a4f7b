"""Keeping what is held back from the checkout's files out of git as well. Blocking.

The agent sees its own change to a hook or to `.archon`, and so can stage and commit it. From there
it would be pushed, and a stash, a reset or a checkout would write it to the real file.

Whose a version is decides what becomes of it. It is not the agent's if the operator had it
already: in the real file, now or as the turn began, in the index or in HEAD. Nor is it if it came
with others' commits.

In place, the agent's own versions are kept from the branches and the index. Any other that HEAD or
the index gets leaves the real file stale.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from archond.text import some
from archond.workflow.sandbox import advice
from archond.workflow.sandbox.git import history, index
from archond.workflow.sandbox.git.authorship import Authorship
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.history import Versions, paths_of, versions_after
from archond.workflow.sandbox.git.index import GITLINK, Changes, Entries, Version
from archond.workflow.sandbox.git.on_disk import is_on_disk, was_on_disk
from archond.workflow.sandbox.git.refs import RefMoves
from archond.workflow.sandbox.git.stale import OBEYED
from archond.workflow.sandbox.snapshot import TurnSnapshot
from archond.workflow.sandbox.traps import ARCHON, is_git


class HeldPaths(NamedTuple):
    """What a turn's agent could not change on the disk."""

    paths: list[Path]
    opened: list[Path]
    """The exceptions, by the operator's word."""
    is_in_place: bool
    """Then so is each `.archon`, and the branches are the operator's own."""
    start: TurnSnapshot


class HeldChanges:
    def __init__(
        self,
        real: GitFolders,
        held: HeldPaths,
        refs: RefMoves,
        authorship: Authorship,
        stale: Collection[str],
    ) -> None:
        """`stale` are the paths that were so already."""
        self._real, self._refs, self._authorship, self._stale = real, refs, authorship, set(stale)
        self._is_in_place, self._start = held.is_in_place, held.start
        files = (p for p in held.paths if not (is_git(p.name) or p.is_relative_to(real.common)))
        self._held, self._opened = self._prefixes(files), self._prefixes(held.opened)
        self.is_any_held = bool(self._held) or held.is_in_place
        self._let_through: dict[str, set[str]] = {}

    def check_commits(self) -> None:
        """In place, refuse each ref whose new commits have a version of the agent's."""
        for name, paths in self._authorship.refs_with(self._committed):
            if self._is_in_place:
                self._refuse(name, paths)
            else:
                self._let_through[name] = paths

    def to_unstage(self, staged: Changes) -> dict[str, Entries]:
        new = self._new(versions_after(staged)) if self._is_in_place else set()
        return self._authorship.to_unstage(new, staged)

    def brought(self, staged: Changes) -> dict[str, Version | None]:
        """The versions that HEAD or the index gets, and that are not the operator's."""
        if not self.is_any_held:
            return {}
        found: dict[str, Version | None] = {}
        for changes in (self._refs.head_changes(), staged):
            versions = {(path, index.version_in(each.after)) for path, each in changes.items()}
            found |= self._not_staged(self._new(versions))
        # Git itself leaves a submodule as it was.
        return {path: each for path, each in found.items() if not (each and each.mode == GITLINK)}

    def operators(self, versions: Versions) -> set[str]:
        """The held paths among these whose real file has, or had, that version."""
        return {
            path for path, each in versions if self._is_held(path, each) and self._had(path, each)
        }

    def notes(self, staged: Changes, stashes: Iterable[str], told: set[str]) -> Iterator[str]:
        """Of each other version that git has got, and the checkout's files have not."""
        if not self.is_any_held:
            return
        top = self._real.top
        in_head = paths_of(self._unlike_files(versions_after(self._refs.head_changes()))) - told
        for look in advice.git_on(top, "diff", "-R", "HEAD", paths=in_head):
            yield (
                f"HEAD now has another version of {some(in_head)}, {OBEYED}. The checkout's own is"
                f" as it was ({advice.shown(look)} shows it)"
            )
        told = told | in_head
        in_index = paths_of(self._new(versions_after(staged))) - told
        for look in advice.git_on(top, "diff", "--cached", paths=in_index):
            yield (
                f"Another version of {some(in_index)}, {OBEYED}, is staged. A commit would take it"
                f" along, and a checkout would apply it ({advice.shown(look)} shows it)"
            )
        for name, paths in self._let_through.items():
            if elsewhere := paths - told:
                yield (
                    f"The agent's commits on {name} change {some(elsewhere)}, {OBEYED}. A checkout"
                    " of them would apply that"
                )
        for commit in stashes:
            if paths := self._committed({commit}):
                yield f"Applying the stash {commit[:12]} would change {some(paths)}, {OBEYED}"

    def _refuse(self, name: str, paths: set[str]) -> None:
        real, refs, start = self._real, self._refs, self._start
        why = f"The agent committed a change to {some(paths)}, {OBEYED}"
        if edited := {path for path in paths if start.has_changed(real.top / path)}:
            why = (
                f"The turn's commits have a version of {some(paths)}, {OBEYED}. It may be yours or"
                f" the agent's, as {some(edited)} was edited meanwhile"
            )
        # Whoever takes the commit needs its files too, but not over an edit of their own.
        old = history.held_by(real, refs.head_commits[0], paths)
        unedited = {path for path, version in old if is_on_disk(real, path, version)}
        new = dict(history.held_by(real, refs.wanted[name], unedited))
        refs.refuse(name, why, then=advice.from_head(real.top, new))

    def _committed(self, tips: set[str]) -> set[str]:
        """The paths at which the commits that lead to these have a version of the agent's."""
        if not self.is_any_held:
            return set()
        put = {each for each in self._authorship.put_by(tips) if self._is_held(*each)}
        own = self._not_staged(self._new(put)) | self._reverts(put)
        return paths_of(self._authorship.not_copied(own, tips))

    def _reverts(self, put: Versions) -> Versions:
        """Stale files that were committed over what a pull brought, as by a turn beside that."""
        counts = Counter(path for path, _ in put)
        found = {(p, each) for p, each in put if counts[p] == 1 and is_on_disk(self._real, p, each)}
        return {each for each in found if each[0] in self._stale} | (
            found & self._in_old_head(found)
        )

    def _new(self, versions: Versions) -> Versions:
        """Those at held paths that neither the real files nor the old HEAD have."""
        found = self._unlike_files(versions)
        return found - self._in_old_head(found)

    def _in_old_head(self, versions: Versions) -> Versions:
        if not versions:
            return versions
        return history.held_by(self._real, self._refs.head_commits[0], paths_of(versions))

    def _not_staged(self, versions: Versions) -> Versions:
        """By the operator."""
        if not versions:
            return versions
        staged = index.entries(self._real)
        had = {(p, e.version) for p in paths_of(versions) for e in staged.get(p, ())}
        return {(p, each) for p, each in versions - had if each or p in staged}

    def _unlike_files(self, versions: Versions) -> Versions:
        return {each for each in versions if self._is_held(*each) and not self._had(*each)}

    def _had(self, path: str, version: Version | None) -> bool:
        real = self._real
        return is_on_disk(real, path, version) or was_on_disk(real, path, version, self._start)

    def _is_held(self, path: str, version: Version | None) -> bool:
        below = f"{path}/"
        if below.startswith(self._opened):
            return False
        if below.startswith(self._held) or (
            self._is_in_place and f"/{ARCHON}/" in f"/{below}".lower()
        ):
            return True
        # A file or a link in the place of a folder takes the place of all that is in it.
        is_file = version is not None and version.mode != GITLINK
        return is_file and any(each.startswith(below) for each in self._held)

    def _prefixes(self, paths: Iterable[Path]) -> tuple[str, ...]:
        top = self._real.top
        return tuple(f"{path.relative_to(top)}/" for path in paths if top in path.parents)
