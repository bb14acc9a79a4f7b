"""Noticing that a change from outside has left a running turn's guards behind. Blocking.

Its mounts were made as it began. Linux drops one whose file is replaced, and none can be added for
a submodule that is staged later. So the turn has to stop, and a new one gets new mounts.
"""

from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from archond.config.files import version_of
from archond.errors import Invalid
from archond.model.base import Record
from archond.workflow.sandbox.access import Access, within
from archond.workflow.sandbox.git import index
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.submodules import Repository
from archond.workflow.sandbox.traps import is_git


class Premises(Record, frozen=True):
    """What the guards were made for."""

    inodes: dict[Path, int | None] = {}
    """Of what is held back, read-only or hidden."""
    repositories: list[GitFolders] = []
    safe: list[Path] = []
    """The folders whose `.git` the agent can neither make nor change."""

    @classmethod
    def of(cls, guarded: list[Path], repositories: list[Repository], access: Access) -> "Premises":
        secret = (p for p in access.hidden if access.shows(p.parent) and p.is_file())
        inodes = {p: _inode(p) for p in (*guarded, *secret) if not within(p, access.opened)}
        safe = [place for each in repositories for place in each.gitlinks]
        safe += [path.parent for path in guarded if is_git(path.name)]
        return cls(inodes, [each.folders for each in repositories], safe)


class Lookout:
    def __init__(self, premises: Premises, working: Path, access: Access) -> None:
        self._premises, self._working, self._access = premises, working, access
        self._seen: dict[Path, Hashable] = {}

    def lapse(self) -> str | None:
        """Why the turn must stop, if it must."""
        for path, inode in self._premises.inodes.items():
            if _inode(path) not in (inode, None):
                return f"{path} was replaced during the turn, and so was no longer guarded"
        for real in self._premises.repositories:
            with suppress(Invalid, OSError):  # The next look tries again.
                if (version := version_of(real.own / "index")) != self._seen.get(real.own):
                    for place in filter(self._is_exposed, index.places(real)):
                        return (
                            f"A submodule was staged at {place} during the turn, and git would"
                            " have obeyed what the agent wrote there"
                        )
                    self._seen[real.own] = version
        return None

    def _is_exposed(self, place: Path) -> bool:
        return place not in self._premises.safe and self._access.needs_guard(place, self._working)


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.lstat().st_ino
    return None
