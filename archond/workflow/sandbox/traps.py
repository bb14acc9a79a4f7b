"""Files that a confined agent could write, and an unconfined program would later run. Blocking.

Git runs the programs that a nested repository's config names, even for `git status` in the outer
one. And whoever writes to a file follows a link that was put in its place.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from archond.model.base import Record, new_id
from archond.workflow.sandbox.access import Access, within

_CLOCK_STEP_NS = 2 * 10**9
"""The coarsest time that a file system keeps."""


class Listing(NamedTuple):
    """What matters of a folder's entries."""

    changed_at: int
    """Its ctime, which no program can set. 0 if that is too recent to tell a further change."""
    folders: list[str]
    repositories: list[str]


class Trap(NamedTuple):
    path: Path
    aside: Path


class TrapGuard(Record, frozen=True):
    """What was there before a turn, to make harmless what is new after it."""

    working: Path
    listings: dict[str, Listing]
    repositories: dict[Path, int]
    """And all else that is trusted, each with its inode."""
    links: dict[Path, Path]

    @classmethod
    def before(cls, working: Path, access: Access) -> "TrapGuard":
        listings = _list_below(working, access, {})
        return cls(working, listings, dict(_trusted(listings, access)), dict(_links(access)))

    def set_aside_new(self, access: Access) -> list[Trap]:
        """Rename each `.git`, or whatever else is trusted, that was not there before."""
        traps = []
        for path, inode in _trusted(_list_below(self.working, access, self.listings), access):
            if self.repositories.get(path) != inode:
                aside = path.with_name(f"{path.name}.untrusted-{new_id()[:8]}")
                # An agent that works beside this one may have ended, and got there first.
                with suppress(FileNotFoundError):
                    _unlock(path.parent)
                    traps.append(Trap(path, path.rename(aside)))
        return traps

    def remove_new_links(self, access: Access) -> list[str]:
        """Those that lead out. Say what was done."""
        notes = []
        for link, target in list(_links(access)):
            leads_out = not within(target, access.all_writable()) or within(
                target, access.guarded()
            )
            if leads_out and self.links.get(link) != target:
                _unlock(link.parent)
                link.unlink(missing_ok=True)
                notes.append(f"Removed the agent's link {link}, which led out to {target}")
        return notes


def _list_below(top: Path, access: Access, known: dict[str, Listing]) -> dict[str, Listing]:
    """Every folder. One that is as `known` has it is not read again."""
    listings, waiting, hidden = {}, [str(top)], set(map(str, access.hidden))
    settled = time.time_ns() - _CLOCK_STEP_NS
    while waiting:
        if (folder := waiting.pop()) in hidden:
            continue
        try:
            changed_at = os.lstat(folder).st_ctime_ns
            if not (listing := known.get(folder)) or listing.changed_at != changed_at:
                listing = Listing(changed_at if changed_at < settled else 0, [], [])
                for entry in os.scandir(folder):
                    # In any letter case, as on the file system of macOS.
                    if entry.name[0] == "." and entry.name.lower() == ".git":
                        listing.repositories.append(entry.name)
                    elif entry.is_dir(follow_symlinks=False):
                        listing.folders.append(entry.name)
        except FileNotFoundError:
            continue
        except OSError:
            listing = Listing(0, [], [""])  # A folder that can't be listed may hide one.
        listings[folder] = listing
        waiting += [f"{folder}/{name}" for name in listing.folders]
    return listings


def _trusted(listings: dict[str, Listing], access: Access) -> Iterator[tuple[Path, int]]:
    found = [Path(folder, name) for folder, each in listings.items() for name in each.repositories]
    for path in dict.fromkeys((*access.trusted, *found)):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            yield path, path.lstat().st_ino


def _links(access: Access) -> Iterator[tuple[Path, Path]]:
    """Each link in the shared folders, with where it leads in the end."""
    waiting = list(access.shared)
    while waiting:
        with suppress(FileNotFoundError):
            if not os.access(folder := waiting.pop(), os.R_OK | os.X_OK):
                _unlock(folder)
            for entry in list(os.scandir(folder)):
                if entry.is_symlink():
                    yield Path(entry), Path(os.path.realpath(entry))
                elif entry.is_dir() and Path(entry) not in access.readable:
                    waiting.append(Path(entry))


def _unlock(folder: Path) -> None:
    folder.chmod(folder.stat().st_mode | 0o700)
