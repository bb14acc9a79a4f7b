"""A repository with its submodules. Blocking."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from archond.workflow.sandbox.git import index
from archond.workflow.sandbox.git.folders import GitFolders, GitSettings


class Repository(NamedTuple):
    folders: GitFolders
    settings: GitSettings
    gitlinks: list[Path]
    """Where its index has a submodule, whether or not that is checked out."""

    def not_checked_out(self) -> list[Path]:
        return [place for place in self.gitlinks if not (place / ".git").exists()]


def with_submodules(real: GitFolders, settings: GitSettings) -> Iterator[Repository]:
    """A repository, and then those of its submodules that are checked out, each before its own."""
    places = index.places(real)
    yield Repository(real, settings, places)
    for folder in real.modules():
        own = GitSettings.of(folder)
        checkout = dict(own.repositorys).get("core.worktree")
        if checkout and (found := GitFolders.of(folder / checkout)) and found.own == folder:
            yield from with_submodules(found, own)
    for place in places:  # One that was cloned there, or rebuilt, has its git folder inside.
        found = GitFolders.of(place) if (place / ".git").is_dir() else None
        if found and (found.top, found.common) == (place, place / ".git"):
            yield from with_submodules(found, GitSettings.of(place))
