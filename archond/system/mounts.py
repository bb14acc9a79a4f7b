"""The system's table of mounts. A mount point ends with a slash. Everything here blocks.

A mount is known by its place, as a device's name and number change between boots.
"""

import os
from collections.abc import Mapping
from contextlib import suppress

from archond.model.binding import KnownMounts
from archond.model.retry import DISK_AWAY

MountTable = dict[str, list[str]]
"""For each mount point, `TYPE DEVICE` of all that is mounted there, the visible one last."""


def as_folder(path: str) -> str:
    return f"{path.rstrip('/')}/"


def beneath(stack: list[str]) -> list[str]:
    """What stays at a mount point when its disk goes. A disk that is mounted twice is one."""
    return sorted(set(stack) - {stack[-1]})


def read_mounts(known: KnownMounts) -> tuple[MountTable, list[str]]:
    """The table, and those of the known mount points whose disks are away."""
    if missing := _missing(table := _table(), known):
        for point in missing:
            with suppress(OSError):
                os.scandir(point).close()  # An automounter brings an idle disk back for this.
        table = _table()
    return table, _missing(table, known)


def disk_away(known: KnownMounts) -> str | None:
    """Names the first of these disks that is not mounted."""
    return next(map(not_mounted, read_mounts(known)[1]), None)


def not_mounted(point: str) -> str:
    return f"{DISK_AWAY}{point[:-1]} is not mounted"


def _missing(table: MountTable, known: Mapping[str, list[str]]) -> list[str]:
    return [point for point in known if set(table.get(point, ())) <= set(known[point])]


def _table() -> MountTable:
    import psutil

    table: MountTable = {}
    for mount in psutil.disk_partitions(all=True):
        device = mount.device.encode(errors="replace").decode()
        table.setdefault(as_folder(mount.mountpoint), []).append(f"{mount.fstype} {device}")
    return table
