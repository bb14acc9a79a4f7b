"""Telling a disk that is away from files that are gone.

To a listing, an unmounted disk and an emptied folder look the same. So a watch remembers the mount
that holds its path and those below it, and a disk is away while its mount is missing from the
system's table.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from archond.model.binding import KnownMounts
from archond.system.mounts import MountTable, as_folder, beneath, not_mounted, read_mounts
from archond.triggers.watch.tree import Tree, TreeAway, as_shown

_SHARED_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afpfs", "webdav", "9p", "ceph", "fuse.", "virtiofs")
_IF_FOR_GOOD = "mount it, or if it is gone for good, disable and enable the trigger"


class Mounts:
    """Mount points end with a slash. Everything here blocks."""

    def __init__(self, path: str, known: KnownMounts) -> None:
        """Raises TreeAway, as does `update`, while the disk that holds `path` is away."""
        self.known = known
        self.away: dict[str, str] = {}
        """For each folder of the tree whose disk is away, what to tell the operator."""
        self._path = as_folder(os.path.realpath(Path(path).expanduser()))
        self._table, _ = self._read()

    def update(self, tree: Tree) -> bool:
        """Call it after a listing. True if a mount has changed, so that the listing is in doubt."""
        before, (self._table, missing) = self._table, self._read()
        holder = self._holder(self._path)
        known, self.away = {}, {}
        for point, stack in self._table.items():
            if point != "/" and (point == holder or tree.has_folder(self._folder(point))):
                known[point] = beneath(stack)
        for point in missing:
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

    def holding(self, paths: Iterable[str]) -> KnownMounts:
        """The mounts that these files are on, of those whose names can be stored."""
        points = {self._holder(self._path + path) for path in paths} & self.known.keys()
        return {point: self.known[point] for point in sorted(points) if point == as_shown(point)}

    def _read(self) -> tuple[MountTable, list[str]]:
        known = {point: each for point, each in self.known.items() if self._is_related(point)}
        table, missing = read_mounts(known)
        for point in missing:
            if self._path.startswith(point):
                raise _away(point)
        return {point: stack for point, stack in table.items() if self._is_related(point)}, missing

    def _is_related(self, point: str) -> bool:
        return self._path.startswith(point) or point.startswith(self._path)

    def _holder(self, path: str) -> str:
        return max((each for each in self._table if path.startswith(each)), key=len, default="/")

    def _folder(self, point: str) -> str:
        """As the tree names it. One above the path stays absolute, which no folder there is."""
        return point.removeprefix(self._path)


def _away(point: str) -> TreeAway:
    return TreeAway(not_mounted(as_shown(point)), hint=_IF_FOR_GOOD)
