"""The snapshots that runs have used lately. A digest names its content, so none goes stale."""

import threading

from archond.journal import requests
from archond.journal.transaction import Transaction
from archond.model.plan import Snapshot

MAX_KEPT_BYTES = 4 * 2**20


class Snapshots:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[Snapshot, int]] = {}
        """Each with its size, and the one used longest ago first."""
        self._bytes = 0
        self._lock = threading.Lock()  # PostgreSQL is read in several threads.

    def kept(self, digest: str) -> Snapshot | None:
        with self._lock:
            if entry := self._kept.pop(digest, None):
                self._kept[digest] = entry
        return entry[0] if entry else None

    def get(self, tx: Transaction, digest: str) -> Snapshot:
        if snapshot := self.kept(digest):
            return snapshot
        snapshot = requests.snapshot(tx, digest)
        size = sum(map(len, snapshot.files.values()))
        with self._lock:
            if size <= MAX_KEPT_BYTES and digest not in self._kept:
                self._kept[digest] = snapshot, size
                self._bytes += size
            while self._bytes > MAX_KEPT_BYTES:
                self._bytes -= self._kept.pop(next(iter(self._kept)))[1]
        return snapshot
