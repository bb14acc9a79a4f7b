"""Reading a view, which is the agent's to shape, and may be changing under us. Blocking."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from archond.errors import Invalid
from archond.workflow.sandbox.git.folders import SYMBOLIC

Files = dict[str, bytes]
"""A view's files apart from its objects, by their paths in it."""

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MOST_BYTES = 2**29
_REF_NAME = re.compile(r"(?!.*(\.\.|/\.|//|@\{|\.lock(/|$)|[/.]$))refs/[^\x00-\x20\x7f~^:?*[\\]+")


def files_in(top: Path, enters: Callable[[str], bool]) -> Iterator[tuple[str, IO[bytes]]]:
    """Each plain file, open for as long as it is the last one given. No link is followed."""
    for parent, folders, names, descriptor in os.fwalk(top, onerror=_unless_gone):
        prefix = f"{parent}/"[len(str(top)) + 1 :]
        folders[:] = [name for name in folders if enters(prefix + name)]
        for name in names:
            try:
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                if not stat.S_ISREG(os.lstat(name, dir_fd=descriptor).st_mode):
                    continue
                opened = os.open(name, flags, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            with os.fdopen(opened, "rb") as file:
                if stat.S_ISREG(os.fstat(opened).st_mode):
                    yield prefix + name, file


def read_files(view: Path, own: str) -> tuple[Files, int]:
    """With the time at which the index was written, which git compares with those of files."""

    def enters(folder: str) -> bool:
        if folder.startswith("worktrees/") and not f"{folder}/".startswith(own or "/"):
            return False
        return folder.removeprefix(own) not in ("objects", "lfs", "modules", "rr-cache")

    files, room, index_time = {}, _MOST_BYTES, 0
    for path, file in files_in(view, enters):
        status = os.fstat(file.fileno())
        if (room := room - status.st_size) < 0:
            raise Invalid(f"git's folder holds over {_MOST_BYTES >> 20} MiB beside its objects")
        files[path] = file.read(status.st_size)
        if path == f"{own}index":
            index_time = status.st_mtime_ns
    return files, index_time


def refs_in(files: Files, own: str) -> dict[str, str]:
    """As `GitFolders.refs` gives them, without those that git would call broken."""
    rows = (line.split(" ") for line in os.fsdecode(files.get("packed-refs", b"")).split("\n"))
    refs = {row[1]: row[0] for row in rows if len(row) == 2}
    for path, content in files.items():
        if (name := path.removeprefix(own)).startswith("refs/") or path == f"{own}HEAD":
            refs[name] = os.fsdecode(content).strip()
    return {
        name: value
        for name, value in refs.items()
        if (name == "HEAD" or _REF_NAME.fullmatch(name))
        and (_REF_NAME if value.startswith(SYMBOLIC) else OBJECT_ID).fullmatch(
            value.removeprefix(SYMBOLIC)
        )
    }


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
