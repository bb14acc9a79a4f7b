"""Keeping what is held back from the checkout's files out of git as well. Blocking.

The agent sees its own change to a hook or to `.archon`, and so can stage and commit it. From there
it would be pushed, and a stash, a reset or a checkout would write it to the real file.

Whose a version is decides what becomes of it. It is not the agent's if the operator had it
already: in the real file, in the index or in HEAD. Nor is it if it came with others' commits, which
are those that the earlier refs, the remotes and the last fetch lead to. The agent may also copy
from those, as a rebase, a cherry-pick or a squash does. So a version counts as copied if one of
them wrote it that is no ancestor. One from an ancestor is a step back, which the agent chose.

In place, the agent's own versions are kept from the branches and the index. Any other gets a note.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from archond.text import some
from archond.workflow.sandbox.git import history, index
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.history import Versions
from archond.workflow.sandbox.git.index import GITLINK, Changes, Entries, Version
from archond.workflow.sandbox.git.on_disk import is_on_disk
from archond.workflow.sandbox.git.refs import KEPT, REMOTES, STASH, RefMoves, object_ids
from archond.workflow.sandbox.traps import ARCHON, is_git

_FETCHED = re.compile(rb"(?m)^([0-9a-f]{40,64})\t(?!.*[\t ]\.$)")
"""In FETCH_HEAD, unless it is from `.`, the repository itself."""
_OBEYED = "which is obeyed outside the sandbox"


class Held(NamedTuple):
    """What a turn's agent could not change on the disk."""

    paths: list[Path]
    opened: list[Path]
    """The exceptions, by the operator's word."""
    is_in_place: bool
    """Then so is each `.archon`, and the branches are the operator's own."""


class HeldChanges:
    def __init__(self, real: GitFolders, held: Held, refs: RefMoves, fetch_head: bytes) -> None:
        self._real, self._refs, self._is_in_place = real, refs, held.is_in_place
        self._fetched = {each.decode() for each in _FETCHED.findall(fetch_head)}
        files = (p for p in held.paths if not (is_git(p.name) or p.is_relative_to(real.common)))
        self._held, self._opened = self._prefixes(files), self._prefixes(held.opened)
        self._is_any_held = bool(self._held) or held.is_in_place
        self._let_through: dict[str, set[str]] = {}

    def check_commits(self) -> None:
        """In place, refuse each ref whose new commits have a version of the agent's."""
        tips = {
            n: tip for n, tip in object_ids(self._refs.moves).items() if not n.startswith(REMOTES)
        }
        # One look at all of them is enough for nearly every turn.
        if not self._committed(set(tips.values())):
            return
        for name, tip in sorted(tips.items(), reverse=True):
            if paths := self._committed({tip}):
                if self._is_in_place:
                    self._refs.refuse(
                        name, f"The agent committed a change to {some(paths)}, {_OBEYED}"
                    )
                else:
                    self._let_through[name] = paths

    def to_unstage(self, staged: Changes) -> dict[str, Entries]:
        """In place, each path at which only the index has a version of the agent's.

        With the entries that it gets back.
        """
        if not self._is_in_place or not (new := self._staged(staged)):
            return {}
        end = self._refs.head_commits[1]
        new -= history.held_by(self._real, end, _paths(new))
        committed = self._refs.head_changes()
        return {
            path: committed[path].after if path in committed else staged[path].before
            for path in _paths(self._not_copied(new, {end} if end else set()))
        }

    def notes(self, staged: Changes, stashes: Iterable[str]) -> Iterator[str]:
        """Of each other version that git has got, and the checkout's files have not."""
        if not self._is_any_held:
            return
        in_head = _paths(self._unlike_files(_after(self._refs.head_changes())))
        if in_head:
            yield (
                f"HEAD now has another version of {some(in_head)}, {_OBEYED}. The checkout's own is"
                " as it was, until a `git stash`, `reset --hard` or checkout applies that one"
                " (`git diff -R HEAD` shows it)"
            )
        if in_index := _paths(self._staged(staged)) - in_head:
            yield (
                f"Another version of {some(in_index)}, {_OBEYED}, is staged. A commit would take it"
                " along, and a checkout would apply it (`git diff --cached` shows it)"
            )
        for name, paths in self._let_through.items():
            if elsewhere := paths - in_head:
                yield (
                    f"The agent's commits on {name} change {some(elsewhere)}, {_OBEYED}. A checkout"
                    " of them would apply that"
                )
        for commit in stashes:
            if paths := self._committed({commit}):
                yield f"Applying the stash {commit[:12]} would change {some(paths)}, {_OBEYED}"

    @cached_property
    def _others_commits(self) -> set[str]:
        """The tips of those that are not the agent's. A kept or stashed one may well be."""
        refs = self._refs
        earlier = {n: value for n, value in refs.now.items() if not n.startswith((KEPT, STASH))}
        remote = {name: value for name, value in refs.after.items() if name.startswith(REMOTES)}
        return {*object_ids(earlier).values(), *object_ids(remote).values(), *self._fetched}

    def _committed(self, tips: set[str]) -> set[str]:
        """The paths at which the commits that lead to these have a version of the agent's."""
        if not (self._is_any_held and tips and (tips := tips - self._others_commits)):
            return set()
        new = self._new(history.put_by(self._real, tips, self._others_commits))
        if new:
            new -= _after(index.changes(self._real, None, index.of(self._real)))
        return _paths(self._not_copied(new, tips))

    def _staged(self, staged: Changes) -> Versions:
        return self._new(_after(staged)) if self._is_any_held else set()

    def _new(self, versions: Versions) -> Versions:
        """Those at held paths that neither the real files nor the old HEAD have."""
        found = self._unlike_files(versions)
        if not found:
            return found
        return found - history.held_by(self._real, self._refs.head_commits[0], _paths(found))

    def _not_copied(self, versions: Versions, tips: set[str]) -> Versions:
        if not (versions and self._others_commits):
            return versions
        return versions - history.put_by(self._real, self._others_commits, tips, _paths(versions))

    def _unlike_files(self, versions: Versions) -> Versions:
        """Those at held paths that are not what is on the disk."""
        return {
            (path, version)
            for path, version in versions
            if self._is_held(path, version) and not is_on_disk(self._real, path, version)
        }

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


def _after(changes: Changes) -> Versions:
    """Without the common ancestor of a conflict, which nothing checks out."""
    found: Versions = {(path, None) for path, change in changes.items() if not change.after}
    return found | {
        (p, e.version) for p, change in changes.items() for e in change.after if e.stage != 1
    }


def _paths(versions: Versions) -> set[str]:
    return {path for path, _ in versions}
