"""How the daemon keeps its SQLite journal through whatever else happens to the files.

| What happens | The answer |
|---|---|
| C code in this process closes one | Locks of our own, which a close does not drop |
| The log or its index is deleted | It is put back from a spare hard link, and nothing is lost |
| One is replaced, or the database is deleted | Nothing more is committed, and a copy is saved |
| The database or the log is written over | Nothing more is committed |

The offsets are those of https://sqlite.org/walformat.html and https://sqlite.org/fileformat.html.
"""

import fcntl
import os
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

from archond.config.files import sync
from archond.errors import Unavailable
from archond.journal.database import Swapped
from archond.journal.sqlite import SQLite
from archond.journal.sqlite_files import (
    NeverClosed,
    custody_record,
    how_to_settle,
    rescued,
    was_swapped,
)

_LEAST_FREE_BYTES = 2**20
_BETWEEN_RESCUES_SECONDS = 30
_F_OFD_SETLK = 37  # Linux's, which a Python that was built for old kernels doesn't name.
_IN_USE = {"database": (2**30 + 2, 510), "index": (128, 1)}
"""The start and length of the bytes that each user of the journal keeps a shared lock on."""
_INDEX = struct.Struct("=14xHI12x8s56xI28xI")
"""Page size, frames in the log, salt, frames that a checkpoint has copied, and has set out to."""


class Custody:
    """It lasts as long as the process, since closing its descriptors would drop SQLite's locks."""

    def __init__(self, database: SQLite) -> None:
        self._database = database
        self._journal = database.path
        self._files = database.files
        self._record = custody_record(self._journal)
        self._spares = {
            path: self._record.with_name(Path(path).name) for path in self._files.paths[1:]
        }
        self._main, self._log, self._index = (
            os.open(NeverClosed(path), os.O_RDONLY) for path in self._files.paths
        )
        self._seen: tuple[object, object] = None, None
        self._overwritten: str | None = None
        self._is_rescued = False
        self._why_not_rescued = "it is being saved"
        self._next_rescue = 0.0
        self.owes_sync = False
        """A file was put back, and a power cut could undo that until `sync_names` is called."""

        self._lock()
        # A full disk, or a file system without hard links, leaves the other defences standing.
        with suppress(OSError):
            self._announce()
            for path, spare in self._spares.items():
                spare.hardlink_to(path)
        with suppress(Unavailable):  # A rebuilt index reads as if one were under way.
            database.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._overwritten = self._find_overwritten()

    def check(self) -> None:
        """Mend what can be, and raise unless the next start would find what is committed now."""
        if swapped := self._files.swapped():
            self._put_back(swapped)
        if self._is_rescued:  # The files are back, and the copy is about to be out of date.
            rescued(self._journal).unlink(missing_ok=True)
            self._is_rescued, self._next_rescue = False, 0.0
        self._overwritten = self._overwritten or self._find_overwritten()
        if self._overwritten:
            raise Swapped(
                f"{self._overwritten} was overwritten while the journal was open",
                hint="stop the daemon, and bring back a backup with `archon restore --replace`",
            )

    def sync_names(self) -> None:
        """Waits for the disk, which `check` never does."""
        self.owes_sync = False  # First, since another file may be put back meanwhile.
        with suppress(OSError):
            sync(self._journal.parent)

    def require_room(self) -> None:
        """The log may have space left for a small commit, and none for a delivery."""
        disk = os.fstatvfs(self._main)
        free = disk.f_bavail if os.geteuid() else disk.f_bfree
        if disk.f_blocks and free * disk.f_frsize < _LEAST_FREE_BYTES:
            raise Unavailable(f"The disk of the journal {self._journal} is full", hint="free some")

    def wants_rescue(self) -> bool:
        is_due = time.monotonic() >= self._next_rescue
        return is_due and not (self._is_rescued or self._overwritten)

    def rescue(self) -> None:
        """Save what the open files hold, since it goes with the last descriptor. Takes a while."""
        target = rescued(self._journal)
        staged = target.with_name(f"{target.name}.part")
        self._next_rescue = time.monotonic() + _BETWEEN_RESCUES_SECONDS
        try:
            staged.unlink(missing_ok=True)
            staged.touch(mode=0o600)
            self._database.copy_to(staged)
            sync(staged)
            sync(staged.replace(target).parent)
            self._is_rescued = True
            self._withdraw_log()
        except (OSError, Unavailable) as error:
            self._why_not_rescued = f"what it held could not be saved: {error}"
            with suppress(OSError):
                staged.unlink()

    def release(self) -> None:
        """Take a last look, as the process is about to end."""
        try:
            self.check()
        except Swapped:
            if not (self._is_rescued or self._overwritten):
                self.rescue()
            return
        if self.owes_sync:
            self.sync_names()
        with suppress(OSError):
            for path in (*self._spares.values(), self._record):
                path.unlink(missing_ok=True)

    def _lock(self) -> None:
        """These belong to a descriptor, and not to the process as SQLite's do."""
        if sys.platform == "linux":
            for descriptor, name in ((self._main, "database"), (self._index, "index")):
                lock = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, *_IN_USE[name], 0)
                with suppress(OSError):  # Not every file system has them.
                    fcntl.fcntl(descriptor, _F_OFD_SETLK, lock)

    def _announce(self) -> None:
        self._record.parent.mkdir(mode=0o700, exist_ok=True)
        for stale in self._record.parent.iterdir():
            stale.unlink()
        record = os.open(self._record, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(record, fcntl.LOCK_EX)
        os.write(record, str(self._files.opened).encode())

    def _put_back(self, swapped: list[str]) -> None:
        """Only beside our own database, and never over a file that someone put there."""
        if all(path in self._spares and not os.path.lexists(path) for path in swapped):
            with suppress(OSError):
                for path in swapped:
                    os.link(self._spares[path], path)
                    self.owes_sync = True
        for path in self._files.swapped():
            if self._is_rescued:
                raise was_swapped(path, f"put it back. Or: {how_to_settle(self._journal)}")
            raise was_swapped(path, f"put it back; {self._why_not_rescued}")

    def _withdraw_log(self) -> None:
        """SQLite would apply our log to whichever database it finds beside it."""
        swapped = self._files.swapped()
        for path, spare in self._spares.items():
            if str(self._journal) in swapped and path not in swapped and spare.exists():
                Path(path).unlink()

    def _find_overwritten(self) -> str | None:
        """`cp` and `>` keep a file's identity, so compare both files with the log's index.

        The log must have the index's salt, and all of its frames. The database is written only by
        a checkpoint, and each one changes the index first. So while the index shows the same
        finished checkpoint, the database's size and header must stay the same too.
        """
        index = os.pread(self._index, _INDEX.size, 0)
        log_size, log_salt = os.fstat(self._log).st_size, os.pread(self._log, 8, 16)
        content = os.fstat(self._main).st_size, os.pread(self._main, 100, 0)
        if len(index) < _INDEX.size or index != os.pread(self._index, _INDEX.size, 0):
            return None
        if index[:48] != index[48:96]:  # Another process is between its two copies of the header.
            return None
        page_size, frames, salt, copied, begun = _INDEX.unpack(index)
        if frames > copied and (log_salt != salt or log_size < 32 + frames * (24 + page_size)):
            return self._files.paths[1]
        checkpoint = (salt, copied) if copied == begun else None
        (last_checkpoint, last_content), self._seen = self._seen, (checkpoint, content)
        if checkpoint and checkpoint == last_checkpoint and content != last_content:
            return self._files.paths[0]
        return None
