"""Carrying over stashes. All checkouts share one list, so it changes entry by entry. Blocking."""

import os
import re
from collections.abc import Callable, Iterator

from archond.text import some
from archond.workflow.sandbox import advice
from archond.workflow.sandbox.git import history, index
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.history import Versions
from archond.workflow.sandbox.git.reading import Files

_ENTRY = re.compile(r"(?m)^\w+ ([0-9a-f]{40,64}) [^\t\n]*\t([^\n\0]*)")


class Stashes:
    def __init__(self, real: GitFolders, before: Files, after: Files) -> None:
        old, new = (
            dict(_ENTRY.findall(os.fsdecode(files.get("logs/refs/stash", b""))))
            for files in (before, after)
        )
        self._real = real
        self._dropped = {commit: message for commit, message in old.items() if commit not in new}
        self.new = {commit: message for commit, message in new.items() if commit not in old}
        """Each commit with its message, from the oldest."""
        self._left_out: dict[str, set[str]] = {}

    @property
    def left_out(self) -> set[str]:
        return set().union(*self._left_out.values())

    def leave_out(self, choose: Callable[[Versions], set[str]]) -> None:
        """The chosen paths, which are still on the disk. Git would apply no stash over those."""
        stashes, self.new = self.new, {}
        for commit, message in stashes.items():
            # Its parents are HEAD, the index and, if they were stashed too, the untracked files.
            parents = self._real.git("rev-parse", f"{commit}^@").split()
            new, paths = self._without(choose, commit, parents[0] if parents else None)
            for untracked in parents[2:3]:
                lesser, more = self._without(choose, untracked, None)
                if more:
                    parents[2], paths = self._commit(untracked, lesser, []), paths | more
            if paths:
                commit = self._commit(commit, new, parents)
                self._left_out[commit] = paths
            self.new[commit] = message

    def carry(self) -> None:
        real = self._real
        for commit in self._dropped:
            # A view that turns share still knows one that was made anew by its first name.
            listed = real.git("stash", "list", "-z", "--format=%H %b").split("\0")
            for number in [n for n, entry in enumerate(listed) if commit in entry][:1]:
                real.git("stash", "drop", f"stash@{{{number}}}")
        for commit, message in self.new.items():
            real.git("stash", "store", f"--message={message}", commit)

    def notes(self) -> Iterator[str]:
        for commit, message in self._dropped.items():
            yield f'The agent took the stash "{message}" off the list {self._way_back(commit)}'
        for commit, message in self.new.items():
            paths = self._left_out.get(commit)
            yield (
                f'The agent left the stash "{message}", which may hold uncommitted work of yours'
                f" {self._way_back(commit)}"
            ) + (f". Your {some(paths)} stayed on the disk, and is not in it" if paths else "")

    def _without(
        self, choose: Callable[[Versions], set[str]], commit: str, base: str | None
    ) -> tuple[str, set[str]]:
        """Its tree, with the versions of `base` at the chosen paths; and those."""
        changes = history.changes(self._real, base, commit)
        wanted = {path: changes[path].before for path in choose(history.versions_after(changes))}
        tree = f"{commit}^{{tree}}"
        return index.edited_tree(self._real, tree, wanted) if wanted else tree, set(wanted)

    def _commit(self, old: str, tree: str, parents: list[str]) -> str:
        """With the same author, time and subject."""
        head, _, message = self._real.git("cat-file", "commit", old).partition("\n\n")
        lines = [f"tree {self._real.git('rev-parse', tree).strip()}"]
        lines += [f"parent {each}" for each in parents]
        lines += [line for line in head.split("\n") if line.startswith(("author ", "committer "))]
        text = "\n".join([*lines, "", message.strip(), "", f"Made from {old}", ""])
        words = ("hash-object", "-w", "-t", "commit", "--stdin")
        return self._real.git(*words, stdin=os.fsencode(text)).strip()

    def _way_back(self, commit: str) -> str:
        """By its commit, since a stash's number changes with the list."""
        apply = advice.git(self._real.top, "stash", "apply", commit[:12])
        return f"({advice.shown(apply)} brings it back)"
