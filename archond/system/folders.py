"""Opening, locking, adding to and removing folders, without following a link in them. Blocking."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FOLDER = os.O_RDONLY | os.O_DIRECTORY


@contextmanager
def opened(root: Path | int, path: str = "") -> Iterator[int]:
    """A descriptor of the folder at `path` below `root`, which may be a descriptor itself."""
    descriptor = os.dup(root) if isinstance(root, int) else os.open(root, _FOLDER)
    try:
        for name in filter(None, path.split("/")):
            inner = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for whoever else has it so."""
    with opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def append(path: Path, content: bytes, *, is_new: bool = False) -> None:
    """To a file, which is made if it is missing. With `is_new` it must be."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    with opened(Path("/"), str(path.parent)) as parent:
        descriptor = os.open(path.name, flags | (os.O_EXCL if is_new else 0), 0o666, dir_fd=parent)
    with os.fdopen(descriptor, "ab") as file:
        file.write(content)


def walk(top: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """A folder is given before it is opened."""
    waiting = [top]
    while waiting:
        with suppress(OSError):
            status = (path := waiting.pop()).lstat()
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                waiting += path.iterdir()


def remove_tree(path: Path) -> int:
    """Remove a folder or a file, if it is there, and give the size of what went."""
    import shutil  # `archon status` only walks.

    size, is_folder = 0, False
    for entry, status in walk(path):
        size += status.st_size
        if stat.S_ISDIR(status.st_mode):
            is_folder = True
            if ~status.st_mode & stat.S_IRWXU:  # As overlays and some caches leave theirs.
                entry.chmod(stat.S_IRWXU)
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if is_folder else path.unlink()
    return size


def discard(path: Path) -> None:
    """As `remove_tree`, for what may as well stay until its run is pruned."""
    with suppress(OSError, RecursionError):
        remove_tree(path)
