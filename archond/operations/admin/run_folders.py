"""The part of `workspaces/` that a backup holds, since runs would go wrong without it. Blocking.

That is each project's `$STATE_DIR`, and the files of the runs that have failed or not ended. Steps
and confined agents write there, so a link is kept as a link, and is never followed.
"""

import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from archond.config.home import Home

_BY_RUN = ("artifacts/runs", "logs", "agents")
_FIRST_ZIP_TIME, _LAST_ZIP_TIME = (1980, 1, 1, 0, 0, 0), (2107, 1, 1, 0, 0, 0)
_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def needed(home: Home, run_ids: list[str]) -> list[str]:
    """As paths from the home."""
    wanted, paths = set(run_ids), []
    for root in home.workspaces.glob("*/*"):
        paths.append(root / "state")
        for folder in (root / each for each in _BY_RUN):
            with suppress(FileNotFoundError, NotADirectoryError):
                names = os.listdir(folder)  # noqa: PTH208 (a `Path` for each of a million runs)
                paths += (folder / n for n in names if n.removesuffix(".jsonl") in wanted)
    return sorted(str(path.relative_to(home.path)) for path in paths if os.path.lexists(path))


def pack(archive: ZipFile, home: Home, name: str) -> Iterator[str]:
    """Gives what could not be read, such as a file that a step made under `sudo`."""
    for inside, path, folder in _walk(home, name):
        try:
            _pack_entry(archive, inside, path, folder)
        except FileNotFoundError:
            pass  # A running step has just deleted it.
        except PermissionError:
            yield inside


def _walk(home: Home, name: str) -> Iterator[tuple[str, str, int | None]]:
    """Each entry's path from the home, and its path from a folder's descriptor."""
    yield name, str(home.path / name), None
    with suppress(FileNotFoundError, PermissionError):
        for folder, folders, files, descriptor in os.fwalk(home.path / name):
            for each in (*folders, *files):
                yield os.path.relpath(Path(folder, each), home.path), each, descriptor


def _pack_entry(archive: ZipFile, name: str, path: str, folder: int | None) -> None:
    status = os.lstat(path, dir_fd=folder)
    changed = min(max(_FIRST_ZIP_TIME, time.localtime(status.st_mtime)[:6]), _LAST_ZIP_TIME)
    entry = ZipInfo(_spelled(name) + "/" * stat.S_ISDIR(status.st_mode), changed)
    entry.external_attr, entry.compress_type = status.st_mode << 16, ZIP_DEFLATED
    if stat.S_ISLNK(status.st_mode):
        archive.writestr(entry, os.fsencode(os.readlink(path, dir_fd=folder)))
    elif stat.S_ISDIR(status.st_mode):
        os.close(os.open(path, _READING, dir_fd=folder))  # The walk passes over one that is closed.
        archive.writestr(entry, b"")
    elif stat.S_ISREG(status.st_mode):
        with (
            os.fdopen(os.open(path, _READING, dir_fd=folder), "rb") as file,
            archive.open(entry, "w", force_zip64=True) as to,
        ):
            shutil.copyfileobj(file, to)


def unpack(archive: ZipFile, entries: Iterable[ZipInfo], home: Home) -> None:
    """Links are made last, so that nothing is written through one."""
    for entry in sorted(entries, key=lambda each: stat.S_ISLNK(each.external_attr >> 16)):
        path, mode = home.path / _unspelled(entry.filename), entry.external_attr >> 16
        if not path.resolve().is_relative_to(home.real_workspaces):
            raise BadZipFile(f"{entry.filename!r} leads out of its folder")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(archive.read(entry)))
        elif stat.S_ISDIR(mode):
            path.mkdir(mode=0o700, exist_ok=True)
        else:
            with archive.open(entry) as file, path.open("wb") as to:
                shutil.copyfileobj(file, to)
            path.chmod(stat.S_IMODE(mode))
            changed = time.mktime((*entry.date_time, 0, 0, -1))
            os.utime(path, (changed, changed))


def _spelled(name: str) -> str:
    """A name in a zip file must be UTF-8, and a step's file need not be."""
    return quote_from_bytes(os.fsencode(name))


def _unspelled(name: str) -> str:
    return os.fsdecode(unquote_to_bytes(name))
