"""What the keeper has done for an execution, in a file where the next daemon will find it.

A record has one line for each entry: a checksum, and JSON. Its keeper holds a lock on it.
"""

import os
from binascii import crc32
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from archond.clock import Timestamp
from archond.keeper.protocol import VERSION, Exit, Message
from archond.system.locks import is_locked, try_lock
from archond.system.platform import boot_id


class Header(Message, frozen=True):
    version: int
    boot: str


class Spawned(Message, frozen=True):
    id: str
    spool: bytes | None = None


class Logged(Message, frozen=True):
    key: str


Entry = Spawned | Exit | Logged

_ENTRIES: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class Unusable(Exception):
    """The record proves nothing, for the reason given."""


class History:
    """What a record says. A keeper also keeps it in memory."""

    def __init__(self, entries: Iterable[Entry] | None = None) -> None:
        self.was_read = entries is not None
        """Whether it comes from a record that was there before."""
        self.started: dict[str, Spawned] = {}
        self.exits: dict[str, Exit] = {}
        self.logged: set[str] = set()
        for entry in entries or ():
            self.add(entry)

    def add(self, entry: Entry) -> None:
        match entry:
            case Spawned():
                self.started[entry.id] = entry
            case Exit():
                self.exits[entry.id] = entry
            case Logged():
                self.logged.add(entry.key)


class RecordFile:
    """A record that this keeper has locked, and adds to."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self.problem: str | None = None
        self.misleads = False
        """Whether it lacks an entry, and could not be emptied either."""
        self._descriptor = descriptor

    @classmethod
    def take(cls, path: Path) -> "RecordFile | None":
        """None if another keeper has it."""
        descriptor = try_lock(path, os.O_APPEND)
        return None if descriptor is None else cls(path, descriptor)

    def load(self, adopted: Collection[str]) -> History:
        """Raises Unusable if that leaves the fate of an adopted attempt open."""
        if size := os.fstat(self._descriptor).st_size:
            try:
                return read(self.path)
            except Unusable:
                if adopted:
                    raise
                os.ftruncate(self._descriptor, 0)
        if adopted and not size:
            raise Unusable(_missing(self.path))
        self.add(Header(VERSION, boot_id()))
        return History()

    def add(self, entry: Header | Entry) -> None:
        """If that fails the record is emptied: with an entry missing, it would be false proof."""
        if self.problem:
            return
        body = msgspec.json.encode(entry)
        line = b"%08x %b\n" % (crc32(body), body)
        try:
            while line:
                line = line[os.write(self._descriptor, line) :]
        except OSError as error:
            self.problem = f"Can't write the keeper's record {self.path}: {error.strerror}"
            try:
                os.ftruncate(self._descriptor, 0)
            except OSError:
                self.misleads = True

    def close(self, *, remove: bool) -> None:
        if remove:
            with suppress(OSError):
                self.path.unlink()
        os.close(self._descriptor)

    def empty_into(self, path: Path) -> None:
        """Give it another name, and take all out of it."""
        self.path = self.path.rename(path)
        os.ftruncate(self._descriptor, 0)


class Spares:
    """Released records, emptied and still locked, which later executions take over.

    Making a file and deleting it costs more than all else that a record does. ext4 without a
    journal even searches past each recently deleted file whenever it makes one.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: list[RecordFile] = []

    def take(self, path: Path) -> RecordFile | None:
        """As `RecordFile.take`."""
        if not self._kept:
            return RecordFile.take(path)
        spare = self._kept.pop()
        try:
            os.link(spare.path, path)  # Unlike a rename, it never replaces a record that is there.
        except OSError:
            spare.close(remove=True)
            return RecordFile.take(path)
        with suppress(OSError):
            spare.path.unlink()
        spare.path = path
        return spare

    def release(self, record: RecordFile) -> None:
        if len(self._kept) < self._most and not record.problem:
            with suppress(OSError):
                record.empty_into(record.path.with_name(f"spare-{os.urandom(8).hex()}"))
                self._kept.append(record)
                return
        record.close(remove=True)

    def close(self) -> None:
        while self._kept:
            self._kept.pop().close(remove=True)


def read(path: Path) -> History:
    """The history in a record that no keeper is writing. Raises Unusable."""
    try:
        lines = path.read_bytes().splitlines(keepends=True)
    except FileNotFoundError:
        lines = []
    except OSError as error:
        raise Unusable(f"the keeper's record {path} can't be read: {error.strerror}") from error
    if not lines:
        raise Unusable(_missing(path))
    damaged = Unusable(f"the keeper's record {path} is damaged")
    if any(line != b"%08x %b\n" % (crc32(line[9:-1]), line[9:-1]) for line in lines):
        raise damaged
    try:
        header = msgspec.json.decode(lines[0][9:], type=Header)
        if header.version != VERSION:
            raise Unusable(f"its keeper had version {header.version}, and this one has {VERSION}")
        history = History(_ENTRIES.decode(line[9:]) for line in lines[1:])
    except msgspec.DecodeError:
        raise damaged from None
    if header.boot != boot_id():
        raise Unusable("the machine has restarted")
    if history.started.keys() - history.exits.keys():
        raise Unusable("the keeper died while a step ran")
    return history


def why_lost(path: Path) -> str | None:
    """Why an execution can't be taken over, if it can't."""
    if not is_locked(path):
        try:
            read(path)
        except Unusable as reason:
            return str(reason)
    return None


def idle_since(paths: Collection[Path]) -> Timestamp | None:
    """When the last step of these executions ended, or "" if none began. None while one runs."""
    if any(map(is_locked, paths)):
        return None
    ends = [""]
    for path in paths:
        with suppress(Unusable):
            ends += [exit.ended_at or "" for exit in read(path).exits.values()]
    return max(ends)


def remove_unless_held(path: Path) -> None:
    """For a record that was never released, as when a daemon died just after its last commit."""
    with suppress(OSError):
        if record := RecordFile.take(path):
            record.close(remove=True)


def _missing(path: Path) -> str:
    return f"the keeper's record {path} is missing or empty"
