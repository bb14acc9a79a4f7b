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
from archond.workflow.sandbox import saving
from archond.workflow.sandbox.access import Access, within
from archond.workflow.sandbox.git import index
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.submodules import Repository
from archond.workflow.sandbox.traps import is_git

_SAVED, _LAPSE = "premises.json", "lapse.json"


class Premises(Record, frozen=True):
    """What the guards were made for."""

    working: Path
    access: Access
    inodes: dict[Path, int | None]
    """Of what is held back, read-only or hidden."""
    held: list[Path]
    """Those among them that are obeyed outside the sandbox, and exist."""
    repositories: list[GitFolders]
    safe: list[Path]
    """The folders whose `.git` the agent can neither make nor change."""

    @classmethod
    def of(
        cls,
        working: Path,
        access: Access,
        repositories: list[Repository],
        *,
        held: list[Path],
        fixed: list[Path],
    ) -> "Premises":
        """`fixed` is what else has a mount of its own."""
        guarded = [*held, *fixed]
        secret = (p for p in access.hidden if access.shows(p.parent) and p.is_file())
        inodes = {p: _inode(p) for p in (*guarded, *secret) if not within(p, access.opened)}
        safe = [place for each in repositories for place in each.gitlinks]
        safe += [path.parent for path in guarded if is_git(path.name)]
        existing = [path for path in held if inodes.get(path) is not None]
        return cls(working, access, inodes, existing, [each.folders for each in repositories], safe)

    def save(self, folder: Path) -> None:
        """In the turn's own folder, unless nothing could lapse."""
        if self.inodes or self.repositories:
            saving.save(self, folder / _SAVED)

    @classmethod
    def load(cls, folder: Path) -> "Premises | None":
        return saving.load(cls, folder / _SAVED)

    def was_replaced(self, path: Path) -> bool:
        return _inode(path) not in (self.inodes[path], None)

    def unguarded(self) -> list[Path]:
        """What was held, and has been replaced or removed."""
        return [path for path in self.held if _inode(path) != self.inodes[path]]


def needs_lookout(folder: Path) -> bool:
    return (folder / _SAVED).exists()


class Lookout:
    def __init__(self, folder: Path) -> None:
        """For the turn that has this folder."""
        if not (premises := Premises.load(folder)):
            raise Invalid(f"{folder / _SAVED} is missing")
        self._premises = premises
        self._seen: dict[Path, Hashable] = {}

    def lapse(self) -> str | None:
        """Why the turn must stop, if it must."""
        for path in filter(self._premises.was_replaced, self._premises.inodes):
            return replaced(path)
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
        premises = self._premises
        return place not in premises.safe and premises.access.needs_guard(place, premises.working)


def replaced(path: Path) -> str:
    return f"{path} was replaced during the turn, and so was no longer guarded"


def record_stop(folder: Path, lapse: str) -> None:
    record(folder, f"The agent was stopped: {lapse}")


def record(folder: Path, lapse: str) -> None:
    """For whichever daemon sees the turn end. The first stands."""
    if not recorded(folder):
        saving.save([lapse], folder / _LAPSE)


def recorded(folder: Path) -> list[str]:
    return saving.load(list[str], folder / _LAPSE) or []


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.lstat().st_ino
    return None
