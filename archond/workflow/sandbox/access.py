"""What a confined program may write, and what it may not even see."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from archond.model.base import Record

_OPAQUE = "user.overlay.opaque"


class Loan(Record, frozen=True):
    """`source` appears at `target`."""

    source: Path
    target: Path
    writable: bool


class Overlay(Record, frozen=True):
    """`target` seems writable, and stays as it is: the changes go to a folder of their own."""

    target: Path
    folder: Path
    """Only one program at a time may use it."""
    is_locked: bool = False
    """Whether the sandbox holds the file `lock`, which must exist, while it has this mounted."""

    @property
    def lock(self) -> Path:
        return self.folder / "lock"

    @property
    def changes(self) -> Path:
        return self.folder / "changes"

    @property
    def work(self) -> Path:
        return self.folder / "work"

    def backing(self, path: Path) -> Path:
        """The file that a program sees at `path`: among the changes, if they say anything of it."""
        if not path.is_relative_to(self.target):
            return path
        name = path.relative_to(self.target)
        above = (self.changes / up for up in name.parents if os.path.lexists(self.changes / up))
        is_covered = any(not each.is_dir() or is_opaque(each) for each in above)
        return self.changes / name if is_covered or os.path.lexists(self.changes / name) else path


def is_opaque(folder: Path) -> bool:
    """Whether this one of an overlay's changes was deleted and made again."""
    return _OPAQUE in os.listxattr(folder) and os.getxattr(folder, _OPAQUE) == b"y"


@dataclass
class Access:
    """All else is read-only. The deepest rule for a path holds, and at one depth the last here."""

    writable: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)
    overlays: list[Overlay] = field(default_factory=list)
    opened: list[Path] = field(default_factory=list)
    """Writable by the operator's word."""
    hidden: list[Path] = field(default_factory=list)
    loans: list[Loan] = field(default_factory=list)
    bare: list[Path] = field(default_factory=list)
    """Hidden folders that get no stand-in: read-only, with nothing but what is shown in them."""
    shared: list[Path] = field(default_factory=list)
    """The writable folders in which we, or git, later write without looking for links."""
    trusted: list[Path] = field(default_factory=list)
    """Like a `.git`, these would be obeyed later, so the agent must not bring them about."""
    has_namespaces: bool = False
    """Whether it may make its own. In those, what our mounts cover can be renamed."""

    def guard(self, folder: Path, paths: Iterable[Path]) -> list[Path]:
        """Make parts of `folder` read-only. A link among them brings nothing else into sight."""
        real = (Path(os.path.realpath(path)) for path in paths)
        hidden = [path for path in self.hidden if path.is_relative_to(folder)]
        parts = [p for p in real if p.is_relative_to(folder) and not within(p, hidden)]
        self.readable += parts
        return parts

    def all_writable(self) -> list[Path]:
        return self.writable + self.opened

    def stand_ins(self) -> list[Loan]:
        """The folders that are in the place of hidden ones, for one turn."""
        return [loan for loan in self.loans if loan.target in self.hidden]

    def guarded(self) -> list[Path]:
        """The read-only exceptions inside what is writable."""
        return [p for p in self.readable if within(p, self.writable) and p not in self.opened]

    def covered(self) -> list[Path]:
        """What has a rule of its own, and so can't be moved, replaced or removed."""
        mounts = [each.target for each in self.overlays] + [each.target for each in self.loans]
        return self.guarded() + self.hidden + mounts

    def pinned(self) -> list[Path]:
        """The folders that could be renamed, and would take a rule for a path in them along."""
        writable = self.all_writable()
        inside = (path for path in self.covered() if within(path, writable) and path.exists())
        return sorted({up for path in inside for up in path.parents if within(up.parent, writable)})

    def needs_guard(self, path: Path, working: Path) -> bool:
        """Whether it is in sight below the run's folder, and the operator has not opened it."""
        return working in path.parents and self.shows(path) and not within(path, self.opened)

    def shows(self, path: Path) -> bool:
        visible = [*self.all_writable(), *self.readable, *(each.target for each in self.overlays)]
        shown = _depth(path, visible)
        is_hidden = _depth(path, self.hidden) >= max(shown, 1)
        return not is_hidden and shown >= _depth(path, emptied())

    def hidden_exactly(self) -> list[Path]:
        """What is hidden, spelled out for a sandbox whose denials can have no exceptions."""
        visible, waiting, found = self.all_writable() + self.readable, list(self.hidden), set()
        while waiting:
            path = waiting.pop()
            if not any(each.is_relative_to(path) for each in visible):
                found.add(path)
            elif path not in visible and path.is_dir():
                waiting += path.iterdir()
        return sorted(found)


@cache
def emptied() -> list[Path]:
    """A read-only socket can still be connected to. These folders hold the ones that run commands
    for whoever asks: the session bus, Docker, tmux, the SSH agent."""
    folders = (Path(name).resolve() for name in ("/tmp", "/var/tmp", "/run"))
    return [*dict.fromkeys(filter(Path.is_dir, folders))]


def made(folder: str | Path) -> Path:
    Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(folder).resolve()


def spelled_out(paths: Iterable[str]) -> list[Path]:
    return [Path(path).expanduser().resolve() for path in paths]


def within(path: Path, folders: Iterable[Path]) -> bool:
    return _depth(path, folders) > 0


def _depth(path: Path, folders: Iterable[Path]) -> int:
    """Of the deepest folder that holds `path`, or 0."""
    parts = path.parts
    return max((len(f.parts) for f in folders if parts[: len(f.parts)] == f.parts), default=0)
