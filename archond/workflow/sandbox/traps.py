"""Files that a confined agent could write, and an unconfined program would later run. Blocking.

Git runs the programs that a nested repository's config names, even for `git status` in the outer
one. And whoever writes to a file follows a link that was put in its place.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from archond.model.base import Record, new_id
from archond.system.folders import append
from archond.workflow.language.discovery import SKIPPED_FOLDERS
from archond.workflow.sandbox.access import Access, within

ARCHON = ".archon"
IGNORE_ALL = "*\n"
"""A `.gitignore` that hides its folder from git, itself included."""

_FINE_STEP_NS, _COARSE_STEP_NS = 20 * 10**6, 2 * 10**9
"""How far apart a file's times can be: by the kernel's tick, or by FAT's two seconds."""


class _Listing(NamedTuple):
    """What matters of a folder's entries."""

    changed_at: int
    """Its ctime, which no program can set. 0 if that is too recent to tell a further change."""
    folders: list[str]
    marks: list[str]
    """Its `.git` and its `.archon`."""


class Trap(NamedTuple):
    path: Path
    aside: Path

    @property
    def is_repository(self) -> bool:
        return is_git(self.path.name)


class TrapGuard(Record, frozen=True):
    """What was there before a turn, to make harmless what is new after it."""

    working: Path
    repositories: dict[Path, int]
    """And all else that is trusted, each with its inode."""
    links: dict[Path, Path]
    is_in_place: bool = False
    """No run reads a worktree's `.archon`."""

    @classmethod
    def before(
        cls, working: Path, access: Access, marks: list[Path], *, is_in_place: bool
    ) -> "TrapGuard":
        """`marks` are those that are not an agent's."""
        known = dict(_with_inodes([*access.trusted, *marks]))
        return cls(working, known, dict(_links(access)), is_in_place)

    def new(self, access: Access) -> dict[Path, int]:
        """Each `.git`, or whatever else is trusted, that was not there before, with its inode."""
        marks = marks_in(self.working, access, is_in_place=self.is_in_place)
        found = _with_inodes([*access.trusted, *marks])
        return {path: inode for path, inode in found if self.repositories.get(path) != inode}

    def set_aside_all(self, access: Access, held: list[Path], suspects: list[Path]) -> list[Trap]:
        """`suspects` are those among the `new` ones that the agent could have made.

        What is `held` has been compared with its snapshot, and is left alone.
        """
        new = [path for path in suspects if not within(path, held) or within(path, access.opened)]
        traps = []
        clones = [p.parent for p in new if is_git(p.name) and p.parent != self.working]
        for path in new:
            # An agent that works beside this one may have ended, and got there first.
            with suppress(FileNotFoundError):
                if path in access.trusted or not _is_harmless(path, clones):
                    traps.append(set_aside(path))
        return traps

    def remove_new_links(self, access: Access) -> list[str]:
        """Those that lead out. Say what was done."""
        notes = []
        for link, target in list(_links(access)):
            leads_out = not within(target, access.all_writable()) or within(
                target, access.guarded()
            )
            if leads_out and self.links.get(link) != target:
                unlock(link.parent)
                link.unlink(missing_ok=True)
                notes.append(f"Removed the agent's link {link}, which led out to {target}")
        return notes


def _is_harmless(mark: Path, clones: list[Path]) -> bool:
    """An `.archon` that came with a clone, or an empty one, as a turn beside this one makes."""
    if not is_archon(mark.name):
        return False
    with suppress(OSError):
        return within(mark, clones) or not (mark.is_symlink() or any(mark.iterdir()))
    return False


def set_aside(path: Path, aside: Path | None = None) -> Trap:
    """Out of git's sight, or `git add -A` would commit it with whatever secrets it has."""
    aside = aside or name_aside(path)
    unlock(path.parent)
    try:
        return Trap(path, hide_from_git(path, aside))
    except OSError:
        # As on a full disk. It must not stay where it is obeyed.
        path.rename(name_aside(path).parent)
        raise


def name_aside(path: Path, why: str = "untrusted") -> Path:
    """A place for it in a folder beside it, which has yet to be made."""
    return path.with_name(f"{path.name}.{why}-{new_id()[:8]}") / "files"


def hide_from_git(path: Path, aside: Path) -> Path:
    """Move it to the place that `name_aside` gave, and have git ignore that."""
    unlock(path)
    aside.parent.mkdir(0o700)
    append(aside.with_name(".gitignore"), IGNORE_ALL.encode(), is_new=True)
    return path.rename(aside)


def is_git(name: str) -> bool:
    """In any letter case, as on the file system of macOS."""
    return name[0] == "." and name.lower() == ".git"


def is_archon(name: str) -> bool:
    return name.lower() == ARCHON


def _list_below(top: Path, access: Access, known: dict[str, _Listing]) -> dict[str, _Listing]:
    """Every folder. This is most of what the sandbox costs, so few of them are read.

    A folder whose ctime is still the one in `known` keeps its listing. On the many file systems
    where a folder has two links and one more for each folder in it, one with two is only asked
    whether it has a mark.
    """
    if any(overlay.target == top for overlay in access.overlays):
        return {}  # In a container, whatever is new there is the operator's.
    listings, waiting, hidden = {}, [str(top)], set(map(str, access.hidden))
    now, counts_folders = time.time_ns(), set()
    while waiting:
        if (folder := waiting.pop()) in hidden:
            continue
        try:
            status = os.lstat(folder)
            changed_at = status.st_ctime_ns
            if not (listing := known.get(folder)) or listing.changed_at != changed_at:
                step = _FINE_STEP_NS if changed_at % 10**7 else _COARSE_STEP_NS
                listing = _Listing(changed_at if changed_at < now - step else 0, [], [])
                is_leaf = status.st_nlink == 2 and status.st_dev in counts_folders
                if not (is_leaf and _surely_lacks_marks(folder)):
                    _read_into(listing, folder)
            if listing.folders and status.st_nlink == 2 + len(listing.folders):
                counts_folders.add(status.st_dev)
        except FileNotFoundError:
            continue
        except OSError:
            listing = _Listing(0, [], [""])  # A folder that can't be listed may hide one.
        listings[folder] = listing
        if listing.folders:
            waiting += [f"{folder}/{name}" for name in listing.folders]
    return listings


def _surely_lacks_marks(folder: str) -> bool:
    for name in (".git", ARCHON):
        with suppress(FileNotFoundError):
            os.lstat(f"{folder}/{name}")
            return False
    return True


def _read_into(listing: _Listing, folder: str) -> None:
    for entry in os.scandir(folder):
        name = entry.name
        if name[0] == "." and name.lower() in (".git", ARCHON):
            listing.marks.append(name)
        if entry.is_dir(follow_symlinks=False) and not is_git(name):
            listing.folders.append(name)


@lru_cache(maxsize=4)
def _last_listed(working: Path) -> list[dict[str, _Listing]]:
    """A cell that keeps the listings for the next look at the same folder."""
    return [{}]


def marks_in(working: Path, access: Access, *, is_in_place: bool) -> list[Path]:
    """Each `.git`, each `.archon` that a run might read, and each folder that may hide one."""
    last = _last_listed(working)
    listings = last[0] = _list_below(working, access, last[0])
    found = [Path(folder, name) for folder, each in listings.items() for name in each.marks]
    return [
        path
        for path in found
        if not is_archon(path.name)
        or (is_in_place and set(path.relative_to(working).parts).isdisjoint(SKIPPED_FOLDERS))
    ]


def _with_inodes(paths: list[Path]) -> Iterator[tuple[Path, int]]:
    for path in dict.fromkeys(paths):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = path.lstat()
            # No mount keeps a link's inode from going to the link that replaces it.
            yield path, status.st_ctime_ns if stat.S_ISLNK(status.st_mode) else status.st_ino


def _links(access: Access) -> Iterator[tuple[Path, Path]]:
    """Each link in the shared folders, with where it leads in the end."""
    waiting = list(access.shared)
    while waiting:
        with suppress(FileNotFoundError):
            if not os.access(folder := waiting.pop(), os.R_OK | os.X_OK):
                unlock(folder)
            for entry in list(os.scandir(folder)):
                if entry.is_symlink():
                    yield Path(entry), Path(os.path.realpath(entry))
                elif entry.is_dir() and Path(entry) not in access.readable:
                    waiting.append(Path(entry))


def unlock(path: Path) -> None:
    """Open a folder to its owner. Even moving it to another parent writes in it."""
    if stat.S_ISDIR(mode := path.lstat().st_mode):
        path.chmod(mode | stat.S_IRWXU)
