"""The files under a watch trigger's path, and how they differ from what was last reported.

Kernel events only say which folders to list again. Comparing listings is what makes an editor's
temporary files vanish, and lets one rule serve events, polling and the time spent down.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from pathspec import GitIgnoreSpec

from archond.errors import ConfigError
from archond.model.base import Record
from archond.triggers.watch.settings import WatchSettings

DEFAULT_IGNORE = (
    ".git",
    *("*.sw[a-p]", "*.swx", "*~", ".#*", "\\#*#", "*___jb_*___", ".goutputstream-*"),
    *("*.tmp", "*.part", "*.crdownload", ".DS_Store"),
)

Version = str
"""Tells one content of a file from another: its size and its time of modification."""


class FileChange(Record, frozen=True, gc=False):
    before: Version | None
    after: Version | None


class Listener(Protocol):
    """Told of each folder before it is listed, and when it is gone. Folders end with a slash."""

    def watch(self, folder: str) -> None: ...
    def unwatch(self, folder: str) -> None: ...


class _Listing(Record, frozen=True):
    files: dict[str, Version] = {}
    folders: dict[str, int] = {}
    """Their inodes, which show that one was swapped for another of the same name."""


class Tree:
    """Paths are relative to `root`. Everything here blocks."""

    def __init__(self, trigger: WatchSettings, home: Path) -> None:
        path = Path(trigger.path).expanduser()
        if not path.exists():
            raise ConfigError(f"{path} does not exist", hint="create it, or correct `path`")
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
        self._ignore = _patterns("ignore", [*DEFAULT_IGNORE, *trigger.ignore])
        self._include = _patterns("include", trigger.include) if trigger.include else None
        # The journal changes with every run, so watching it would never end.
        self._home = os.path.relpath(home.resolve(), self.root.resolve()) + "/"
        self._listings = {"": _Listing()}

    def folders(self) -> list[str]:
        return list(self._listings)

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

    def refresh(self, folders: Iterable[str], listener: Listener | None) -> bool:
        """List these folders again, and any new ones in them. True if a file has changed."""
        changed = False
        waiting = sorted(folders, reverse=True)
        while waiting:
            folder = waiting.pop()
            if (old := self._listings.get(folder)) is None:
                continue
            new = self._listings[folder] = self._list(folder, old, listener)
            for name, _ in old.folders.items() - new.folders.items():
                changed |= self._drop(folder + name, listener)
            for name, _ in new.folders.items() - old.folders.items():
                self._listings[folder + name] = _Listing()
                waiting.append(folder + name)
            changed |= self._compare(folder, old.files, new.files)
        return changed

    def take_changes(self) -> dict[str, FileChange]:
        taken, self.changes = self.changes, {}
        return taken

    def describe(self, changes: dict[str, FileChange]) -> dict[str, str | list[str]]:
        """The event that a watch trigger's `inputs` point into."""
        kinds: dict[str, list[str]] = {"paths": [], "added": [], "modified": [], "removed": []}
        for path, change in sorted(changes.items()):
            kind = "added" if not change.before else "modified" if change.after else "removed"
            shown = printable(f"{self._prefix}{path}")
            kinds["paths"].append(shown)
            kinds[kind].append(shown)
        return {"root": printable(str(self.root)), **kinds}

    @property
    def _prefix(self) -> str:
        return f"{self.root}/".replace("//", "/")

    def _list(self, folder: str, old: _Listing, listener: Listener | None) -> _Listing:
        if listener:
            listener.watch(folder)
        listing = _Listing()
        try:
            with os.scandir(self._prefix + folder) as entries:
                for entry in entries:
                    self._enter(entry, folder, old, listing)
        except OSError as error:
            is_gone = isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError)
            if not (folder and is_gone):
                raise ConfigError(f"Can't list {error.filename}: {error.strerror}") from error
        return listing

    def _enter(self, entry: os.DirEntry[str], folder: str, old: _Listing, new: _Listing) -> None:
        name = entry.name
        try:
            if entry.is_dir(follow_symlinks=False):
                if f"{name}/" in old.folders or self.cares_for(f"{folder}{name}/"):
                    new.folders[f"{name}/"] = entry.inode()
            elif name in old.files or self.cares_for(folder + name):
                stat = entry.stat(follow_symlinks=False)
                new.files[name] = f"{stat.st_size}:{stat.st_mtime_ns}"
        except FileNotFoundError:
            return

    def _drop(self, folder: str, listener: Listener | None) -> bool:
        changed = False
        waiting = [folder]
        while waiting:
            folder = waiting.pop()
            listing = self._listings.pop(folder)
            if listener:
                listener.unwatch(folder)
            waiting += [folder + name for name in listing.folders]
            changed |= self._compare(folder, listing.files, {})
        return changed

    def _compare(self, folder: str, old: dict[str, Version], new: dict[str, Version]) -> bool:
        if old == new:
            return False
        for name in old.keys() | new.keys():
            if (after := new.get(name)) == old.get(name):
                continue
            earlier = self.changes.pop(folder + name, None)
            before = earlier.before if earlier else old.get(name)
            if before != after:
                self.changes[folder + name] = FileChange(before, after)
        return True


def printable(path: str) -> str:
    """A name that is not UTF-8 can't go into JSON, so its odd bytes are written as `\\xff`."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _patterns(key: str, lines: list[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise ConfigError(f"{key}: {error}", hint="write patterns as in .gitignore") from error
