"""Whether some process still has a file open for writing. The first witness that knows decides.

1. A read lease, which Linux refuses while a file has any writer. We can ask for one only on a local
   file, and only on our own unless we are root.
2. The kernel's events, which tell of a writer of any account once we have heard it write.
3. The open files of the processes that we may look into. They can show only that there is one.
"""

import fcntl
import os
import signal
import stat
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from archond.triggers.watch.file_events import FileEvents
from archond.triggers.watch.mounts import Mounts
from archond.triggers.watch.tree import Tree

Writer = Literal["none", "open", "unknown"]


class Writers:
    """For one look, as it lists the processes' files at most once. Everything here blocks."""

    def __init__(self, tree: Tree, mounts: Mounts, events: FileEvents | None) -> None:
        self._tree = tree
        self._mounts = mounts
        self._events = events

    def of(self, path: str) -> Writer | None:
        """None if the file is no longer as it was listed."""
        if (found := self._tree.stat_if_unchanged(path)) is None:
            return None
        if not stat.S_ISREG(found.st_mode):
            return "none"
        whole_path = self._tree.whole_path(path)
        writer: Writer = "unknown" if self._mounts.shared_type(path) else _by_lease(whole_path)
        if writer == "unknown":
            writer = self._by_events(path, found)
        if writer == "unknown" and (found.st_dev, found.st_ino) in self._written_by_processes:
            return "open"
        # A writer may have added its last bytes, and gone, since the first check.
        return writer if self._tree.stat_if_unchanged(path) else None

    def _by_events(self, path: str, found: os.stat_result) -> Writer:
        heard = self._events and self._events.last_heard(path)
        if heard == "closed":
            return "none"
        # Making a hard link is heard as a creation, and setting the time as a write. No close
        # follows either. But only a real write gives the file's two times one value.
        is_writing = heard == "written" or (heard == "created" and not found.st_size)
        return "open" if is_writing and found.st_mtime_ns == found.st_ctime_ns else "unknown"

    @cached_property
    def _written_by_processes(self) -> set[tuple[int, int]]:
        import psutil

        written = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                for file in process.open_files():
                    # macOS does not give the mode, so there a reader counts too.
                    if getattr(file, "mode", None) != "r":
                        with suppress(OSError):
                            found = Path(file.path).stat()
                            written.add((found.st_dev, found.st_ino))
        return written


def _by_lease(path: str) -> Writer:
    if sys.platform != "linux":
        return "unknown"
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return "unknown"
    try:
        # If a writer comes during the lease we get a signal, and the usual SIGIO would end us.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return "open"
    except OSError:
        return "unknown"
    finally:
        os.close(descriptor)
    return "none"
