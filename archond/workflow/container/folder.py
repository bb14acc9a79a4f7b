"""Reaching a path within a folder without following a link, even one that appears meanwhile."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from archond.system.folders import opened
from archond.workflow.container.baseline import Stamp


def stamp_in(parent: int, name: str) -> Stamp | None:
    try:
        return Stamp.of(os.stat(name, dir_fd=parent, follow_symlinks=False))
    except FileNotFoundError:
        return None


def open_file(root: Path, path: str) -> BufferedReader:
    parent, _, name = path.rpartition("/")
    with opened(root, parent) as folder:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # A pipe would wait for its writer.
        return os.fdopen(os.open(name, flags, dir_fd=folder), "rb")


def fingerprint(root: Path, path: str, stamp: Stamp) -> bytes | Path | None:
    """A file's digest, or a link's target. None for all else, and for what can't be read."""
    with suppress(OSError):
        if stamp.is_link:
            return (root / path).readlink()
        if stamp.is_file:
            with open_file(root, path) as file:
                return hashlib.file_digest(file, "sha256").digest()
    return None


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
