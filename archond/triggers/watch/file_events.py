"""Hearing from the system which folders of a tree to list again."""

import errno
import os
import socket
import sys
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from archond.triggers.watch.tree import Listener, Tree

_SHARED_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afpfs", "webdav", "9p", "ceph", "fuse.", "virtiofs")
_LIMITS = {
    errno.ENOSPC: "fs.inotify.max_user_watches",
    errno.EMFILE: "fs.inotify.max_user_instances",
}


class NoEvents(Exception):
    """The system can't report this tree's changes. The message says why."""


class FileEvents(Listener, Protocol):
    def fileno(self) -> int:
        """Readable when `take` has something to give."""

    def take(self) -> set[str]:
        """The folders in which something may have changed since the last call."""

    def close(self) -> None: ...


def open_events(tree: Tree) -> FileEvents:
    """Raises NoEvents, as does `watch` when it meets the system's limit."""
    if (kind := _file_system(tree.root)).startswith(_SHARED_FILE_SYSTEMS):
        raise NoEvents(f"a {kind} mount does not report what other machines change")
    return Inotify(tree) if sys.platform == "linux" else Watchfiles(tree)


class Inotify:
    """Needs no thread, and spends no watch on an ignored folder, unlike a recursive watcher."""

    def __init__(self, tree: Tree) -> None:
        from inotify_simple import INotify, flags

        try:
            self._inotify = INotify(nonblocking=True)
        except OSError as error:
            raise _no_events(error) from error
        self._tree = tree
        self._is_folder = int(flags.ISDIR)
        self._mask = flags.ONLYDIR | flags.EXCL_UNLINK | flags.DELETE_SELF | flags.MOVE_SELF
        self._mask |= flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        self._mask |= flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
        self._folders: dict[int, str] = {}
        self._watches: dict[str, int] = {}

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def watch(self, folder: str) -> None:
        try:
            watch = self._inotify.add_watch(self._tree.root / folder, self._mask)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return
        except OSError as error:
            raise _no_events(error) from error
        if self._watches.get(folder) != watch:
            self.unwatch(folder)
        self._folders[watch], self._watches[folder] = folder, watch

    def unwatch(self, folder: str) -> None:
        watch = self._watches.pop(folder, -1)
        # A folder that was renamed keeps its watch, which may already be under the new name.
        if self._folders.get(watch) == folder:
            del self._folders[watch]
            with suppress(OSError):
                self._inotify.rm_watch(watch)

    def take(self) -> set[str]:
        touched: set[str] = set()
        for watch, mask, _, name in self._inotify.read(timeout=0):
            if watch == -1:  # The kernel's queue overflowed.
                return set(self._tree.folders())
            folder = self._folders.get(watch)
            if folder is None or folder in touched:
                continue
            if not name or mask & self._is_folder or self._tree.cares_for(folder + name):
                touched.add(folder)
        return touched

    def close(self) -> None:
        self._inotify.close()


class Watchfiles:
    """For macOS, where one watch covers a whole tree."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._paths: deque[str | None] = deque()
        self._stop = threading.Event()
        self._failure: Exception | None = None
        self._readable, self._writable = socket.socketpair()
        self._readable.setblocking(False)
        threading.Thread(target=self._listen, name="watchfiles", daemon=True).start()

    def fileno(self) -> int:
        return self._readable.fileno()

    def watch(self, folder: str) -> None:
        pass

    def unwatch(self, folder: str) -> None:
        pass

    def take(self) -> set[str]:
        with suppress(BlockingIOError):
            self._readable.recv(65_536)
        if self._failure:
            raise NoEvents(str(self._failure))
        paths = [self._paths.popleft() for _ in range(len(self._paths))]
        if None in paths:
            return set(self._tree.folders())
        return {folder for path in paths if path for folder in (f"{path}/", _parent(path))}

    def close(self) -> None:
        self._stop.set()
        self._readable.close()

    def _listen(self) -> None:
        from watchfiles import watch

        root = self._tree.root.resolve()
        batches = watch(
            root,
            watch_filter=None,
            debounce=100,
            stop_event=self._stop,
            rust_timeout=500,
            yield_on_timeout=True,
            recursive=self._tree.recursive,
        )
        with self._writable:
            try:
                for number, batch in enumerate(batches):
                    # Only the first batch shows that the watch stands, so all is listed then.
                    if number == 0:
                        self._paths.append(None)
                    self._paths.extend(os.path.relpath(path, root) for _, path in batch)
                    if self._paths:
                        self._writable.send(b".")
            except Exception as error:
                self._failure = error


def _parent(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _no_events(error: OSError) -> NoEvents:
    limit = _LIMITS.get(error.errno or 0)
    return NoEvents(f"the limit {limit} is reached; raise it with sysctl" if limit else str(error))


def _file_system(path: Path) -> str:
    import psutil

    path = path.resolve()
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((mounts[each] for each in (path, *path.parents) if each in mounts), "")
