"""Carrying over stashes. All checkouts share one list, so it changes entry by entry. Blocking."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.reading import Files

_ENTRY = re.compile(r"(?m)^\w+ ([0-9a-f]{40,64}) [^\t\n]*\t([^\n\0]*)")


class Stashes(NamedTuple):
    """Each commit with its message, from the oldest."""

    dropped: dict[str, str]
    new: dict[str, str]

    @classmethod
    def between(cls, before: Files, after: Files) -> "Stashes":
        old, new = (
            dict(_ENTRY.findall(os.fsdecode(files.get("logs/refs/stash", b""))))
            for files in (before, after)
        )
        return cls(
            {commit: message for commit, message in old.items() if commit not in new},
            {commit: message for commit, message in new.items() if commit not in old},
        )

    def carry(self, real: GitFolders) -> None:
        for commit in self.dropped:
            if commit in (listed := real.git("stash", "list", "--format=%H").split()):
                real.git("stash", "drop", f"stash@{{{listed.index(commit)}}}")
        for commit, message in self.new.items():
            real.git("stash", "store", f"--message={message}", commit)

    def notes(self) -> Iterator[str]:
        """By its commit, since a stash's number changes with the list."""
        for commit, message in self.dropped.items():
            yield f'The agent took the stash "{message}" off the list {_way_back(commit)}'
        for commit, message in self.new.items():
            yield (
                f'The agent left the stash "{message}", which may hold uncommitted work of yours'
                f" {_way_back(commit)}"
            )


def _way_back(commit: str) -> str:
    return f"(`git stash apply {commit[:12]}` brings it back)"
