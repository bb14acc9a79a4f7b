"""Writing in the real git folder while somebody else may run git there. Blocking."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LOCK_SECONDS = 5


def write(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(exist_ok=True)
    with lock_file(path) as lock:
        lock.write_bytes(content)
        lock.replace(path)


@contextmanager
def lock_file(path: Path) -> Iterator[Path]:
    """Git's own way: whoever makes `NAME.lock` may write it, and rename it to `NAME`.

    Raises FileExistsError if somebody else keeps it.
    """
    lock = once_free(path)
    lock.touch(exist_ok=False)
    inode = lock.stat().st_ino
    try:
        yield lock
    finally:
        with suppress(FileNotFoundError):
            if lock.stat().st_ino == inode:
                lock.unlink()


def once_free(path: Path) -> Path:
    """Give the lock of `path`, after waiting a while for it to go. Git would fail at once."""
    lock, until = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_SECONDS
    while lock.exists() and time.monotonic() < until:
        time.sleep(0.01)
    return lock
