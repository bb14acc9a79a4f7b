"""Telling a disk that is away from files that are gone.

To a listing, an unmounted disk and an emptied folder look the same. So a watch remembers the mount
that holds its path and those below it, and a disk is away while its mount is missing from the
system's table. Mounts are known by their place, as a device's name and number change between boots.
"""

import os
from contextlib import suppress
from pathlib import Path

from archond.triggers.watch.memory import KnownMounts
from archond.triggers.watch.tree import Tree, TreeAway, printable

_SHARED_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afpfs", "webdav", "9p", "ceph", "fuse.", "virtiofs")
_IF_FOR_GOOD = "mount it, or if it is gone for good, disable and enable the trigger"

_Table = dict[str, list[str]]
"""For each mount point, `TYPE DEVICE` of all that is mounted there, the visible one last."""


class Mounts:
    """Mount points end with a slash. Everything here blocks."""

    def __init__(self, path: str, known: KnownMounts) -> None:
        """Raises TreeAway, as does `update`, while the disk that holds `path` is away."""
        self.known = known
        self.away: dict[str, str] = {}
        """For each folder of the tree whose disk is away, what to tell the operator."""
        self._path = _as_folder(os.path.realpath(Path(path).expanduser()))
        self._table = self._read()

    def update(self, tree: Tree) -> bool:
        """Call it after a listing. True if a mount has changed, so that the listing is in doubt."""
        before, self._table = self._table, self._read()
        holder = self._holder(self._path)
        known, self.away = {}, {}
        for point, stack in self._table.items():
            if point != "/" and (point == holder or tree.has_folder(self._folder(point))):
                known[point] = sorted(set(stack) - {stack[-1]})
        for point in self._missing(self._table):
            if tree.still_wants(folder := self._folder(point)):
                known[point], self.away[folder] = self.known[point], str(_away(point))
        self.known = known
        return self._table != before

    def shared_type(self, path: str | None = None) -> str | None:
        """The type of a file's mount, or of any of the tree's, if other machines can change it."""
        points = (
            [self._holder(self._path + path)] if path else [self._holder(self._path), *self.known]
        )
        types = (self._table[point][-1].split()[0] for point in points if point in self._table)
        return next((each for each in types if each.startswith(_SHARED_FILE_SYSTEMS)), None)

    def _read(self) -> _Table:
        table = self._related_mounts()
        if missing := self._missing(table):
            for point in missing:
                with suppress(OSError):
                    os.scandir(point).close()  # An automounter brings an idle disk back for this.
            table = self._related_mounts()
        for point in self._missing(table):
            if self._path.startswith(point):
                raise _away(point)
        return table

    def _related_mounts(self) -> _Table:
        import psutil

        table: _Table = {}
        for mount in psutil.disk_partitions(all=True):
            if self._is_related(point := _as_folder(mount.mountpoint)):
                table.setdefault(point, []).append(f"{mount.fstype} {printable(mount.device)}")
        return table

    def _missing(self, table: _Table) -> list[str]:
        """The known mounts of which at most what lay beneath them is left."""
        return [
            point
            for point, beneath in self.known.items()
            if self._is_related(point) and set(table.get(point, ())) <= set(beneath)
        ]

    def _is_related(self, point: str) -> bool:
        return self._path.startswith(point) or point.startswith(self._path)

    def _holder(self, path: str) -> str:
        return max((each for each in self._table if path.startswith(each)), key=len, default="/")

    def _folder(self, point: str) -> str:
        """As the tree names it. One above the path stays absolute, which no folder there is."""
        return point.removeprefix(self._path)


def _as_folder(path: str) -> str:
    return f"{path.rstrip('/')}/"


def _away(point: str) -> TreeAway:
    return TreeAway(f"The disk at {printable(point[:-1])} is not mounted", hint=_IF_FOR_GOOD)
