"""Guards the three files of an open SQLite journal against this process, and against a swap.

SQLite locks with `fcntl`, and POSIX drops all of a process's locks on a file as soon as the process
closes any descriptor of it, even one that was only opened to read. The next process to close the
journal then believes that it is the last, and deletes the write-ahead log that we still commit to.

So nothing in a process that has the journal open may open its files, under any name. There are many
ways to try (a checkout that holds the home, an `env_file`, a link among the artifacts, a plugin),
so the rule is kept in one place: an audit hook, which sees each `open` before it happens. For what
C code opens, and for what others do to the files, the daemon also has `sqlite_custody`.
"""

import errno
import os
import sys
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from archond.journal.database import Swapped
from archond.system.locks import is_locked

SUFFIXES = ("", "-wal", "-shm")

_Identity = tuple[int, int]
"""A device and an inode."""

_guarded: dict[object, list[_Identity | None]] = {}


class NeverClosed(str):
    """A path that the hook lets through, since its descriptor lasts as long as the process."""


class OpenFiles:
    """The database, its write-ahead log and its shared memory, as one connection opened them."""

    def __init__(self, journal: Path) -> None:
        self.paths = [f"{journal}{suffix}" for suffix in SUFFIXES]
        self.opened = _identities(journal)
        _install_hook()
        _guarded[key := object()] = self.opened
        self.release = weakref.finalize(self, _guarded.pop, key)

    def swapped(self) -> list[str]:
        """The paths that no longer lead to the files that were opened."""
        files = zip(self.paths, self.opened, strict=True)
        return [path for path, opened in files if _identity(path) != opened]

    def check(self) -> None:
        """Raise unless they are still the files that the next start would read."""
        for path in self.swapped():
            raise was_swapped(path, "put it back, or restart archon to use the present files")


def was_swapped(path: str | Path, hint: str) -> Swapped:
    return Swapped(f"{path} was removed or replaced while the journal was open", hint=hint)


def custody_record(journal: Path) -> Path:
    """Says which files the daemon has open, and is locked while it lives."""
    return journal.parent / "run" / "journal" / f"{journal.name}.open"


def rescued(journal: Path) -> Path:
    return journal.with_name(f"{journal.name}.rescued")


def how_to_settle(journal: Path) -> str:
    return (
        f"all that was acknowledged is saved in {rescued(journal)}. To go on with that, stop the"
        f" daemon, delete {journal.name}-wal and {journal.name}-shm if they exist, and rename it to"
        f" {journal.name}. To use the present files instead, move it away"
    )


def require_settled(journal: Path) -> None:
    """Raise if a new connection could mix the daemon's files with others, or pass over a loss."""
    if rescued(journal).exists():
        raise was_swapped(f"A file of {journal}", how_to_settle(journal))
    record = custody_record(journal)
    with suppress(FileNotFoundError):  # The daemon has just stopped.
        # The record is empty while the daemon is writing it.
        if is_locked(record) and record.read_text("ascii") not in ("", str(_identities(journal))):
            raise was_swapped(f"A file of {journal}", "see `archon status`")


def refuse_if_journal(path: str | bytes | os.PathLike[Any], folder: int | None = None) -> None:
    """The hook is not told an `open`'s `dir_fd`, so whoever passes one must ask here first."""
    found = _identity(path, folder)
    if found and any(found in files for files in list(_guarded.values())):
        raise PermissionError(errno.EACCES, "It is a file of the journal", os.fsdecode(path))


@cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in {"open", "sqlite3.connect"} and not isinstance(arguments[0], int | NeverClosed):
            refuse_if_journal(arguments[0])

    sys.addaudithook(hook)


def _identities(journal: Path) -> list[_Identity | None]:
    return [_identity(f"{journal}{suffix}") for suffix in SUFFIXES]


def _identity(path: str | bytes | os.PathLike[Any], folder: int | None = None) -> _Identity | None:
    try:
        found = os.stat(path, dir_fd=folder)
    except OSError:
        return None
    return found.st_dev, found.st_ino
