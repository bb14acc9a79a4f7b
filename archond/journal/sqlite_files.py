"""Guards the three files of an open SQLite journal against this process, and against a swap.

SQLite locks with `fcntl`, and POSIX drops all of a process's locks on a file as soon as the process
closes any descriptor of it, even one that was only opened to read. The next process to close the
journal then believes that it is the last, and deletes the write-ahead log that we still commit to.

So nothing in a process that has the journal open may open its files, under any name. There are many
ways to try (a checkout that holds the home, an `env_file`, a link among the artifacts, a plugin),
so the rule is kept in one place: an audit hook, which sees each `open` before it happens.
"""

import errno
import os
import sys
import weakref
from functools import cache
from pathlib import Path
from typing import Any

from archond.errors import Unavailable

_Identity = tuple[int, int]
"""A device and an inode."""

_guarded: dict[object, list[_Identity | None]] = {}


class OpenFiles:
    """The database, its write-ahead log and its shared memory, as one connection opened them."""

    def __init__(self, journal: Path) -> None:
        self._paths = [f"{journal}{suffix}" for suffix in ("", "-wal", "-shm")]
        self._opened = [_identity(path) for path in self._paths]
        _install_hook()
        _guarded[key := object()] = self._opened
        self.release = weakref.finalize(self, _guarded.pop, key)

    def check(self) -> None:
        """Raise unless they are still the files that the next start would read."""
        for path, opened in zip(self._paths, self._opened, strict=True):
            if _identity(path) != opened:
                raise Unavailable(
                    f"{path} was removed or replaced while the journal was open",
                    hint="put it back, or restart archon to use the files that are there now",
                )


def refuse_if_journal(path: str | bytes | os.PathLike[Any], folder: int | None = None) -> None:
    """The hook is not told an `open`'s `dir_fd`, so whoever passes one must ask here first."""
    found = _identity(path, folder)
    if found and any(found in files for files in list(_guarded.values())):
        raise PermissionError(errno.EACCES, "It is a file of the journal", os.fsdecode(path))


@cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _guarded and not isinstance(arguments[0], int):
            refuse_if_journal(arguments[0])

    sys.addaudithook(hook)


def _identity(path: str | bytes | os.PathLike[Any], folder: int | None = None) -> _Identity | None:
    try:
        found = os.stat(path, dir_fd=folder)
    except OSError:
        return None
    return found.st_dev, found.st_ino
