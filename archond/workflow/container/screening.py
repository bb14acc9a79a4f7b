"""What may not come out of a container, because it would act on its own outside."""

import re
from collections.abc import Set
from itertools import dropwhile
from pathlib import Path

from archond.workflow.container.baseline import Stamp

MAX_DEPTH = 100
MAX_PATH_LENGTH = 2000
STAGED = ".archon-write-back"
"""A file's name while it is written back. What a crash leaves, the next try replaces."""
NOT_HISTORY = "of git's folder, only the history is written back"

_GIT_DATA = re.compile(
    r"(objects(?!/info/.*alternates)|refs|logs|reftable)(/.*)?"
    r"|index|packed-refs|shallow|COMMIT_EDITMSG|([A-Z_]+_)?HEAD",
    re.DOTALL,
)
"""History. The rest of git's folder, such as hooks and settings, can make it run a program."""
_OBEYED = {".archon", ".claude", ".codex", ".mcp.json"}


def objection(folder: Path, layer: Path, path: str, new: Stamp, git_folder: str | None) -> str:
    """Why an entry of the layer is left out, or "". `git_folder` is the one that it lies in."""
    if path.count("/") >= MAX_DEPTH or len(path.encode(errors="replace")) > MAX_PATH_LENGTH:
        return "its path is too long"
    if not (new.is_file or new.is_folder or new.is_link):
        return "a device, pipe or socket"
    if git_folder is not None and (new.is_link or not _GIT_DATA.fullmatch(path[len(git_folder) :])):
        return NOT_HISTORY
    if (name := path.rpartition("/")[2]) == STAGED:
        return "its name is reserved"
    if name.lower() == ".git" and not new.is_folder:
        return "it would name another folder as git's"
    if new.is_link and _leads_out(folder, path, target := (layer / path).readlink()):
        return f"a link out of the folder, to {target}"
    return ""


def is_git_folder(prefix: str, names: Set[str]) -> bool:
    """By its name or, as git finds a bare repository, by what is in it."""
    is_bare = "HEAD" in names and not names.isdisjoint(("objects", "commondir"))
    return is_bare or f"/{prefix}".lower().endswith("/.git/")


def is_obeyed(path: str) -> bool:
    """Whether later runs, or their agents, take orders from it. Only a person may change it."""
    return not _OBEYED.isdisjoint(path.lower().split("/"))


def _leads_out(folder: Path, path: str, target: Path) -> bool:
    """`..` counts only at the start. Further on, a link before it would decide where it leads."""
    if target.is_absolute():
        return ".." in target.parts or not target.is_relative_to(folder)
    rest = list(dropwhile("..".__eq__, target.parts))
    return ".." in rest or len(target.parts) - len(rest) > path.count("/")
