"""Files that a confined agent could write, and an unconfined program would later run.

Git runs the programs that a nested repository's config names, even for `git status` in the outer
one. And whoever writes to a file follows a link that was put in its place.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from archond.model.base import new_id
from archond.workflow.sandbox.access import Access, within

_Noted = tuple[list[tuple[bytes, int]], list[tuple[bytes, bytes]]]
"""Repositories with their inodes, and links with their targets."""


class TrapGuard:
    """Notes what is there before a turn, to make harmless what is new after it. Blocking."""

    def __init__(self, working: Path, access: Access, noted_in: Path) -> None:
        """If the turn is under way, `noted_in` has what was there. The agent can't write it."""
        self._working = working
        self._access = access
        if noted_in.exists():
            repositories, links = msgspec.msgpack.decode(noted_in.read_bytes(), type=_Noted)
        else:
            repositories = [(bytes(path), inode) for path, inode in self._find_repositories()]
            links = [(bytes(link), bytes(to)) for link, to in self._find_links(access.shared)]
            noted_in.write_bytes(msgspec.msgpack.encode((repositories, links)))
        self._repositories = {(_path(path), inode) for path, inode in repositories}
        self._links = {(_path(link), _path(target)) for link, target in links}
        access.guard(working, [path for path, _ in self._repositories])

    def disarm(self) -> list[str]:
        """Say what was done. Nothing but links is deleted."""
        notes, access = [], self._access
        for path, _ in set(self._find_repositories()) - self._repositories:
            aside = f"{path.name}.untrusted-{new_id()[:8]}"
            # An agent that works beside this one may have ended, and got there first.
            with suppress(FileNotFoundError):
                _unlock(path.parent)
                path.rename(path.with_name(aside))
                notes.append(f"The agent made {path}, which would be trusted. It is now {aside}")
        for link, target in set(self._find_links(access.shared)) - self._links:
            if not within(target, access.all_writable()) or within(target, access.guarded()):
                _unlock(link.parent)
                link.unlink(missing_ok=True)
                notes.append(f"Removed the agent's link {link}, which led out to {target}")
        return notes

    def _find_repositories(self) -> Iterator[tuple[Path, int]]:
        """Each `.git` with its inode. A folder that can't be listed counts, as it may hide one."""
        found = list(self._access.trusted)
        failures: list[OSError] = []
        hidden = set(map(str, self._access.hidden))
        for parent, folders, files in os.walk(self._working, onerror=failures.append):
            # In any letter case, as on the file system of macOS.
            names = [name for name in (*folders, *files) if name.lower() == ".git"]
            found += [Path(parent, name) for name in names]
            folders[:] = [f for f in folders if f not in names and f"{parent}/{f}" not in hidden]
        for path in (*found, *(Path(failure.filename) for failure in failures)):
            with suppress(FileNotFoundError, PermissionError):
                yield path, path.lstat().st_ino

    def _find_links(self, folders: list[Path]) -> Iterator[tuple[Path, Path]]:
        """Each link, with where it leads in the end."""
        waiting = list(folders)
        while waiting:
            with suppress(FileNotFoundError):
                if not os.access(folder := waiting.pop(), os.R_OK | os.X_OK):
                    _unlock(folder)
                for entry in list(os.scandir(folder)):
                    if entry.is_symlink():
                        yield Path(entry), Path(os.path.realpath(entry))
                    elif entry.is_dir() and Path(entry) not in self._access.readable:
                        waiting.append(Path(entry))


def _unlock(folder: Path) -> None:
    folder.chmod(folder.stat().st_mode | 0o700)


def _path(name: bytes) -> Path:
    return Path(os.fsdecode(name))
