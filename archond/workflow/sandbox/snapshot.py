"""What some files and folders held at one time, to compare with and to write back. Blocking."""

import os
import stat
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from archond.system.folders import opened
from archond.workflow.language.discovery import SKIPPED_FOLDERS

_LARGEST_FILE = 2**20
_MOST_BYTES = 8 * 2**20
"""For each path that is asked for. What lies deepest in it is left out first."""
_LEAST_BYTES = 4096
"""What any entry counts as, so that their number is bounded too."""


class CopiedFile(NamedTuple):
    mode: int
    content: bytes | None
    """A file's bytes, a link's target, or no bytes for a folder. None if it was not read."""

    @classmethod
    def at(cls, path: Path, most_bytes: int = _LARGEST_FILE) -> "CopiedFile | None":
        try:
            mode = path.lstat().st_mode
        except OSError:
            return None
        with suppress(OSError):
            if stat.S_ISLNK(mode):
                return cls(mode, os.readlink(bytes(path)))  # noqa: PTH115 (as it is spelled)
            if stat.S_ISREG(mode):
                return cls(mode, _read(path, most_bytes))
            if stat.S_ISDIR(mode):
                return cls(mode, b"")
        return cls(mode, None)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def has_content_of(self, other: "CopiedFile | None") -> bool:
        """What was not read is like nothing else."""
        if other is None or self.content is None:
            return False
        return stat.S_IFMT(self.mode) == stat.S_IFMT(other.mode) and self.content == other.content

    def is_like(self, other: "CopiedFile") -> bool:
        return self.has_content_of(other) and not (self.mode ^ other.mode) & stat.S_IXUSR


class TurnSnapshot:
    def __init__(self, entries: dict[Path, CopiedFile]) -> None:
        self.entries = entries

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "TurnSnapshot":
        return cls({path: entry for top in paths for path, entry in _entries(top).items()})

    @classmethod
    def load(cls, file: Path) -> "TurnSnapshot":
        """An empty one if it is missing, or if a loss of power has cut it short."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            saved = msgspec.msgpack.decode(file.read_bytes(), type=dict[bytes, CopiedFile])
            return cls({Path(os.fsdecode(path)): entry for path, entry in saved.items()})
        return cls({})

    def save(self, file: Path) -> None:
        file.touch(0o600)  # It has the project's secrets.
        file.write_bytes(msgspec.msgpack.encode({bytes(p): e for p, e in self.entries.items()}))

    def below(self, top: Path) -> dict[Path, CopiedFile]:
        """With `top` itself."""
        return {path: entry for path, entry in self.entries.items() if path.is_relative_to(top)}

    def take_from(self, other: "TurnSnapshot", top: Path) -> None:
        for path in self.below(top):
            del self.entries[path]
        self.entries |= other.below(top)

    def matches(self, top: Path) -> bool:
        """Whether that is now, for certain, as it was."""
        then, now = self.below(top), _entries(top)
        return then.keys() == now.keys() and all(then[path].is_like(now[path]) for path in then)

    def knows(self, path: Path) -> bool:
        """Whether it was read, or is known to have been missing."""
        nearest = next(filter(None, map(self.entries.get, (path, *path.parents))), None)
        return nearest is not None and nearest.content is not None

    def has_changed(self, file: Path) -> bool:
        """For certain."""
        then, now = self.entries.get(file), CopiedFile.at(file)
        return self.knows(file) and not (then.is_like(now) if then and now else then is now)

    def left_out(self, top: Path) -> list[Path]:
        return [path for path, entry in self.below(top).items() if entry.content is None]

    def write_back(self, top: Path) -> None:
        """Where nothing is. By descriptors, or another turn's agent could lead it elsewhere."""
        for path, (mode, content) in sorted(self.below(top).items()):
            if content is None:
                continue
            with opened(Path("/"), str(path.parent)) as parent:
                if stat.S_ISDIR(mode):
                    os.mkdir(path.name, stat.S_IMODE(mode) | stat.S_IRWXU, dir_fd=parent)
                elif stat.S_ISLNK(mode):
                    os.symlink(content, path.name, dir_fd=parent)
                else:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    with os.fdopen(os.open(path.name, flags, 0o600, dir_fd=parent), "wb") as file:
                        file.write(content)
                        os.fchmod(file.fileno(), mode & 0o777)


def _entries(top: Path) -> dict[Path, CopiedFile]:
    """A folder whose entries are not all there counts as not read."""
    found: dict[Path, CopiedFile] = {}
    waiting, room = deque([top]), _MOST_BYTES
    while waiting:
        path = waiting.popleft()
        if room < 0:
            found[path] = CopiedFile(0, None)
        elif entry := CopiedFile.at(path):
            found[path] = entry
            room -= len(entry.content or b"")
            if entry.is_folder:
                names = None if path != top and path.name in SKIPPED_FOLDERS else _names_in(path)
                if names is None or (cost := len(names) * _LEAST_BYTES) > room:
                    found[path] = CopiedFile(entry.mode, None)
                else:
                    room -= cost
                    waiting += names
    return found


def _names_in(folder: Path) -> list[Path] | None:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return None


def _read(path: Path, most_bytes: int) -> bytes | None:
    """It may have become a link or a pipe since it was looked at."""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as file:
        status = os.fstat(file.fileno())
        is_small = stat.S_ISREG(status.st_mode) and status.st_size <= most_bytes
        return file.read() if is_small else None
