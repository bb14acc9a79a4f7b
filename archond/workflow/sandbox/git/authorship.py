"""Telling the agent's commits from others', and what it wrote from what it copied. Blocking.

Others' commits are those that the earlier refs, the remotes and the last fetch lead to. The agent
may also copy from those, as a rebase, a cherry-pick or a squash does. So a version counts as copied
if one of them wrote it that is no ancestor. One from an ancestor is a step back, which it chose.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from archond.workflow.sandbox.git import history
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.history import Versions, paths_of
from archond.workflow.sandbox.git.index import Changes, Entries
from archond.workflow.sandbox.git.refs import KEPT, REMOTES, STASH, RefMoves, object_ids

_FETCHED = re.compile(rb"(?m)^([0-9a-f]{40,64})\t(?!.*[\t ]\.$)")
"""In FETCH_HEAD, unless it is from `.`, the repository itself."""


class Authorship:
    def __init__(self, real: GitFolders, refs: RefMoves, fetch_head: bytes) -> None:
        self._real, self._refs = real, refs
        self._fetched = {each.decode() for each in _FETCHED.findall(fetch_head)}

    def refs_with(self, find: Callable[[set[str]], set[str]]) -> Iterator[tuple[str, set[str]]]:
        """Each ref that the agent moved, with the paths that `find` gives for its tip, if any."""
        wanted = object_ids(self._refs.wanted)
        tips = {name: tip for name, tip in wanted.items() if not name.startswith(REMOTES)}
        # One look at all of them is enough for nearly every turn.
        if tips and find(set(tips.values())):
            for name, tip in sorted(tips.items(), reverse=True):
                if paths := find({tip}):
                    yield name, paths

    def put_by(self, tips: set[str], *, only_new_files: bool = False) -> Versions:
        """What the agent's commits wrote, of those that lead to these."""
        if not (own := tips - self._others):
            return set()
        return history.put_by(self._real, own, self._others, only_new_files=only_new_files)

    def not_copied(self, versions: Versions, tips: set[str]) -> Versions:
        if not (versions and self._others):
            return versions
        return versions - history.put_by(self._real, self._others, tips, paths_of(versions))

    def to_unstage(self, versions: Versions, staged: Changes) -> dict[str, Entries]:
        """Each path at which only the index has one of these, and that is the agent's.

        With the entries that it gets back.
        """
        if not versions:
            return {}
        end = self._refs.head_commits[1]
        versions = versions - history.held_by(self._real, end, paths_of(versions))
        committed = self._refs.head_changes()
        return {
            path: committed[path].after if path in committed else staged[path].before
            for path in paths_of(self.not_copied(versions, {end} if end else set()))
        }

    @cached_property
    def _others(self) -> set[str]:
        """The tips of those that are not the agent's. A kept or stashed one may well be."""
        refs = self._refs
        earlier = {n: value for n, value in refs.now.items() if not n.startswith((KEPT, STASH))}
        remote = {name: value for name, value in refs.after.items() if name.startswith(REMOTES)}
        return {*object_ids(earlier).values(), *object_ids(remote).values(), *self._fetched}
