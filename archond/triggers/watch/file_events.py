"""Hearing from the system which folders of a tree to list again."""

import errno
import os
import select
import socket
import sys
import threading
from collections import deque
from collections.abc import Container
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, Protocol

from archond.triggers.watch.tree import FolderObserver, Tree, folder_of

Heard = Literal["created", "written", "closed"]

_LIMITS = {
    errno.ENOSPC: "fs.inotify.max_user_watches",
    errno.EMFILE: "fs.inotify.max_user_instances",
}


class NoEvents(Exception):
    """The system can't report this tree's changes. The message says why."""


class FileEvents(FolderObserver, Protocol):
    def fileno(self) -> int:
        """Readable when `take` has something to give."""

    def take(self) -> set[str]:
        """The folders in which something may have changed since the last call."""

    def last_heard(self, path: str) -> Heard | None:
        """What a file's writer did last, as far as `take` has learnt."""

    def forget_all_but(self, paths: Container[str]) -> None: ...

    def close(self) -> None: ...


def open_events(tree: Tree) -> FileEvents:
    """Raises NoEvents, as does `watch` when it meets the system's limit."""
    return Inotify(tree) if sys.platform == "linux" else Watchfiles(tree)


class Inotify:
    """Needs no thread, and spends no watch on an ignored folder, unlike a recursive watcher."""

    def __init__(self, tree: Tree) -> None:
        from inotify_simple import INotify, flags

        try:
            with ExitStack() as opened:
                self._inotify = opened.enter_context(INotify(nonblocking=True))
                # inotify is silent about a new mount, and about a lazy unmount. The table is not.
                table = opened.enter_context(Path("/proc/self/mountinfo").open("rb", buffering=0))
                self._both = opened.enter_context(select.epoll())
                self._both.register(self._inotify, select.EPOLLIN)
                self._both.register(table, select.EPOLLIN | select.EPOLLET)
                self._opened = opened.pop_all()
        except OSError as error:
            raise _no_events(error) from error
        self._tree = tree
        self._heard: dict[str, Heard] = {}
        self._moving: tuple[int, Heard | None] = 0, None
        self._flags = flags
        self._is_folder = int(flags.ISDIR)
        self._meanings: dict[int, Heard] = {
            flags.CREATE: "created",
            flags.MODIFY: "written",
            flags.CLOSE_WRITE: "closed",
        }
        self._mask = flags.ONLYDIR | flags.EXCL_UNLINK | flags.DELETE_SELF | flags.MOVE_SELF
        self._mask |= flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        self._mask |= flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
        self._folders: dict[int, str] = {}
        self._watches: dict[str, int] = {}

    def fileno(self) -> int:
        return self._both.fileno()

    def watch(self, folder: str) -> None:
        try:
            watch = self._inotify.add_watch(self._tree.root / folder, self._mask)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                raise _no_events(error) from error
            return  # Listing the folder will fail too, and say why.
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
        # A disk that went and came back during a listing leaves changes that are not real.
        has_mounted = any(ready != self._inotify.fileno() for ready, _ in self._both.poll(0))
        touched = set(self._tree.folders() if has_mounted and self._tree.changes else ())
        for watch, mask, cookie, name in self._inotify.read(timeout=0):
            if watch == -1:  # The kernel's queue overflowed.
                self._heard.clear()
                touched.update(self._tree.folders())
            elif (folder := self._folders.get(watch)) is None:
                continue
            elif not name or mask & self._is_folder:
                touched.add(folder)
            elif (path := folder + name) in self._heard or self._tree.cares_for(path):
                touched.add(folder)
                self._hear(path, mask, cookie)
        return touched

    def last_heard(self, path: str) -> Heard | None:
        return self._heard.get(path)

    def forget_all_but(self, paths: Container[str]) -> None:
        self._heard = {path: heard for path, heard in self._heard.items() if path in paths}

    def close(self) -> None:
        self._opened.close()

    def _hear(self, path: str, mask: int, cookie: int) -> None:
        if heard := self._meanings.get(mask):
            self._heard[path] = heard
        elif mask == self._flags.MOVED_FROM:
            self._moving = cookie, self._heard.pop(path, None)
        elif mask == self._flags.MOVED_TO:
            # To move a file in from elsewhere is the usual way to say that it is finished.
            self._heard[path] = (cookie == self._moving[0] and self._moving[1]) or "closed"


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
        return {folder for path in paths if path for folder in (f"{path}/", folder_of(path))}

    def last_heard(self, path: str) -> Heard | None:
        return None

    def forget_all_but(self, paths: Container[str]) -> None:
        pass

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


def _no_events(error: OSError) -> NoEvents:
    limit = _LIMITS.get(error.errno or 0)
    return NoEvents(f"the limit {limit} is reached; raise it with sysctl" if limit else str(error))
