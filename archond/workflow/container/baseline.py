"""How each file of a folder was when a run began, to tell later whether it has changed."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from archond.config.files import write_atomically
from archond.errors import Invalid

MAX_FILES = 1_000_000


class Stamp(NamedTuple):
    """Any write changes it, since no program can set a ctime. A folder's has only its mode."""

    mode: int
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0
    """0 for a file with several names, since it moves when any of them comes or goes."""

    @classmethod
    def of(cls, found: os.stat_result) -> "Stamp":
        if stat.S_ISDIR(found.st_mode):
            return cls(found.st_mode)
        changed_ns = found.st_ctime_ns if found.st_nlink == 1 else 0
        return cls(found.st_mode, found.st_size, found.st_mtime_ns, changed_ns)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def permissions(self) -> int:
        """Without the setuid, setgid and sticky bits."""
        return self.mode & 0o777


Stamps = dict[str, Stamp]
"""By path within the folder."""


def has_changed(then: Stamp | None, now: Stamp | None) -> bool:
    if then and now and not (then.changed_ns and now.changed_ns):
        return then._replace(changed_ns=0) != now._replace(changed_ns=0)
    return then != now


def take(folder: Path) -> Stamps:
    stamps: Stamps = {}
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        for name, stamp in listing(folder / prefix).items():
            stamps[prefix + name] = stamp
            if stamp.is_folder:
                waiting.append(f"{prefix}{name}/")
        if len(stamps) > MAX_FILES:
            problem = f"{folder} has over {MAX_FILES:,} files, which is too many for a container"
            raise Invalid(problem, hint="run it in a folder further down")
    return stamps


def listing(folder: Path) -> Stamps:
    """By name. A folder that has just gone, or that is another user's, has nothing."""
    found = {}
    with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                found[entry.name] = Stamp.of(entry.stat(follow_symlinks=False))
    return found


def save(file: Path, stamps: Stamps) -> None:
    write_atomically(file, json.dumps(stamps))  # Unlike msgspec, it takes names that are no UTF-8.


def load(file: Path) -> Stamps:
    return {path: Stamp(*stamp) for path, stamp in json.loads(file.read_bytes()).items()}
