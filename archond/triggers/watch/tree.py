"""The files under a watch trigger's path, and how they differ from what was last reported.

Kernel events only say which folders to list again. Comparing listings is what makes an editor's
temporary files vanish, and lets one rule serve events, polling and the time spent down.
"""

import os
import stat
from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from archond.errors import ConfigError
from archond.model.base import Record
from archond.triggers.watch.patterns import compile_patterns
from archond.triggers.watch.settings import WatchSettings

DEFAULT_IGNORE = (
    *(".git", "lost+found/"),
    *("*.sw[a-p]", "*.swx", "*~", ".#*", "\\#*#", "*___jb_*___", ".goutputstream-*"),
    *("*.tmp", "*.part", "*.crdownload", ".DS_Store"),
)

Version = str
"""Tells one content of a file from another: its size and its time of modification."""


class TreeAway(ConfigError):
    """The watched path can't be listed for now, which says nothing about its files."""


class FileChange(Record, frozen=True, gc=False):
    before: Version | None
    after: Version | None


class FolderObserver(Protocol):
    """Told of each folder before it is listed, and when it is gone. Folders end with a slash."""

    def watch(self, folder: str) -> None: ...
    def unwatch(self, folder: str) -> None: ...


class _Listing(Record, frozen=True):
    files: dict[str, Version] = {}
    folders: dict[str, int] = {}
    """Their inodes, which show that one was swapped for another of the same name."""
    troubles: dict[str, str] = {}
    """Why an entry could not be read. The name "" stands for the folder itself."""


class Tree:
    """Paths are relative to `root`. Everything here blocks."""

    def __init__(self, trigger: WatchSettings, home: Path) -> None:
        path = Path(trigger.path).expanduser()
        try:
            if stat.S_ISDIR(path.stat().st_mode):
                os.scandir(path).close()
        except OSError as error:
            raise _away(path, error) from error
        if path.resolve() == home.resolve():
            raise ConfigError(
                f"{path} is ARCHON_HOME, which each run changes, so the trigger would never rest",
                hint="watch one file or folder in it",
            )
        # Editors replace a file rather than write to it, so it is its folder that is watched.
        self._only = None if path.is_dir() else path.resolve().name
        self.root = path.resolve().parent if self._only else path
        self.recursive = trigger.recursive and not self._only
        self.changes: dict[str, FileChange] = {}
        self._ignore = compile_patterns("ignore", [*DEFAULT_IGNORE, *trigger.ignore])
        self._include = compile_patterns("include", trigger.include) if trigger.include else None
        # The journal changes with every run, so watching it would never end.
        self._home = os.path.relpath(home.resolve(), self.root.resolve()) + "/"
        self._listings = {"": _Listing()}
        self._troubled: set[str] = set()
        self._outdated: set[str] = set()

    def folders(self) -> list[str]:
        return list(self._listings)

    def has_folder(self, folder: str) -> bool:
        return folder in self._listings

    def still_wants(self, folder: str) -> bool:
        """Whether a folder is watched, and is either there or had files when last reported."""
        had_files = (path.startswith(folder) for path, each in self.changes.items() if each.before)
        return self.cares_for(folder) and (self.has_folder(folder) or any(had_files))

    def whole_path(self, path: str) -> str:
        return f"{self.root}/".replace("//", "/") + path

    def cares_for(self, path: str) -> bool:
        """Whether a file, or a folder with its final slash, is watched."""
        if self._only:
            return path == self._only
        if path.endswith("/"):
            return self.recursive and path != self._home and not self._ignore.match_file(path)
        is_included = self._include is None or self._include.match_file(path)
        return is_included and not self._ignore.match_file(path)

    def remember(self, files: dict[str, Version]) -> None:
        """Start from the files as they were last reported."""
        self.changes |= {path: FileChange(version, None) for path, version in files.items()}

    def refresh(self, folders: Iterable[str], listener: FolderObserver | None) -> None:
        """List these folders again, any new ones in them, and those whose listing is in doubt."""
        waiting = sorted({*folders, *self._troubled, *self._outdated}, reverse=True)
        self._troubled, self._outdated = set(), set()
        while waiting:
            folder = waiting.pop()
            if (old := self._listings.get(folder)) is None:
                continue
            new = self._listings[folder] = self._list(folder, old, listener)
            if new.troubles:
                self._troubled.add(folder)
            for name, _ in old.folders.items() - new.folders.items():
                self._drop(folder + name, listener)
            for name, _ in new.folders.items() - old.folders.items():
                self._listings[folder + name] = _Listing()
                waiting.append(folder + name)
            self._compare(folder, old.files, new.files)

    def troubles(self) -> dict[str, str]:
        """Each file and folder that can't be read, and why."""
        return {
            folder + name: reason
            for folder in self._troubled
            for name, reason in self._listings[folder].troubles.items()
        }

    def changes_outside(self, places: Set[str]) -> dict[str, FileChange]:
        """Without those of these files, and of all that is in these folders."""
        if not places:
            return self.changes
        folders = tuple(place for place in places if place.endswith("/"))
        changes = self.changes.items()
        return {
            path: each for path, each in changes if not (path in places or path.startswith(folders))
        }

    def stat_if_unchanged(self, path: str) -> os.stat_result | None:
        """None if a changed file has changed again since it was listed."""
        with suppress(OSError):
            if _version(found := os.lstat(self.whole_path(path))) == self.changes[path].after:
                return found
        self._outdated.add(folder_of(path))
        return None

    def forget(self, reported: Iterable[str]) -> None:
        for path in reported:
            del self.changes[path]

    def take_changes(self) -> dict[str, FileChange]:
        taken, self.changes = self.changes, {}
        return taken

    def describe(self, changes: dict[str, FileChange]) -> dict[str, str | list[str]]:
        """The event that a watch trigger's `inputs` point into."""
        kinds: dict[str, list[str]] = {"paths": [], "added": [], "modified": [], "removed": []}
        for path, change in sorted(changes.items()):
            kind = "added" if not change.before else "modified" if change.after else "removed"
            shown = as_shown(self.whole_path(path))
            kinds["paths"].append(shown)
            kinds[kind].append(shown)
        return {"root": as_shown(str(self.root)), **kinds}

    def describe_one(self, path: str) -> dict[str, str]:
        """The event of a watch with `each`."""
        return {"root": as_shown(str(self.root)), "path": as_shown(self.whole_path(path))}

    def _list(self, folder: str, old: _Listing, listener: FolderObserver | None) -> _Listing:
        if listener:
            listener.watch(folder)
        listing = _Listing()
        try:
            with os.scandir(self.whole_path(folder)) as entries:
                for entry in entries:
                    self._enter(entry, folder, old, listing)
        except OSError as error:
            if not folder:
                raise _away(self.root, error) from error
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                return _Listing(troubles={"": str(error.strerror)})
        return listing

    def _enter(self, entry: os.DirEntry[str], folder: str, old: _Listing, new: _Listing) -> None:
        name = entry.name
        try:
            if entry.is_dir(follow_symlinks=False):
                if f"{name}/" in old.folders or self.cares_for(f"{folder}{name}/"):
                    new.folders[f"{name}/"] = entry.inode()
            elif name in old.files or self.cares_for(folder + name):
                new.files[name] = _version(entry.stat(follow_symlinks=False))
        except FileNotFoundError:
            return
        except OSError as error:
            new.troubles[name] = str(error.strerror)

    def _drop(self, folder: str, listener: FolderObserver | None) -> None:
        waiting = [folder]
        while waiting:
            folder = waiting.pop()
            listing = self._listings.pop(folder)
            self._troubled.discard(folder)
            if listener:
                listener.unwatch(folder)
            waiting += [folder + name for name in listing.folders]
            self._compare(folder, listing.files, {})

    def _compare(self, folder: str, old: dict[str, Version], new: dict[str, Version]) -> None:
        if old == new:
            return
        for name in old.keys() | new.keys():
            if (after := new.get(name)) == old.get(name):
                continue
            earlier = self.changes.pop(folder + name, None)
            before = earlier.before if earlier else old.get(name)
            if before != after:
                self.changes[folder + name] = FileChange(before, after)


def folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def as_shown(path: str) -> str:
    """A name that is not UTF-8 can't go into JSON, so its odd bytes are written as `\\xff`."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _away(path: Path, error: OSError) -> TreeAway:
    if isinstance(error, FileNotFoundError):
        return TreeAway(f"{path} does not exist", hint="create it, or correct `path`")
    return TreeAway(f"Can't list {path}: {error.strerror}")


def _version(found: os.stat_result) -> Version:
    return f"{found.st_size}:{found.st_mtime_ns}"
