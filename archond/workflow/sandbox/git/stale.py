"""Held files of which git has got a version that the disk has not. Blocking.

A pull in the sandbox moves HEAD and the index, and leaves a held file as it was. The next
`git add -A` would take that for an edit, and commit a revert. We can't write the new version, since
an agent can pass off its own commits as fetched.

In place, no turn begins until a person has chosen. In a run's worktree git is told to skip the
file. Git refuses to update or to stage such a file, so later turns get it unskipped in their views,
and see git's version in their overlays.

The record is in the checkout's own git folder, where every run finds it and no agent can write.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from archond.system.folders import append
from archond.text import some
from archond.workflow.sandbox import advice, saving
from archond.workflow.sandbox.access import Overlay, within
from archond.workflow.sandbox.git import history, index, on_disk
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.index import Changes, Entries, Version

OBEYED = "which is obeyed outside the sandbox"
_RECORD = "archon-stale.json"
_IGNORING = b"# Hooks that git no longer has, and that archond leaves in place.\n/.gitignore\n"


class StaleFile(NamedTuple):
    version: Version | None
    """Git's."""
    since: str
    """The commit that the checkout was at before."""
    is_edited: bool
    """Whether the disk's version is not that commit's either."""
    on_disk: str
    is_skipped: bool = False


class StaleFiles:
    def __init__(self, real: GitFolders) -> None:
        self._real, self._record = real, real.own / _RECORD
        self.files = saving.load(dict[str, StaleFile], self._record) or {}
        self._in_head: set[str] = set()
        self._entries: dict[str, Entries] = {}

    def add(self, versions: Mapping[str, Version | None], since: str) -> None:
        """Before git gets them, so that no crash comes between."""
        old = dict(history.held_by(self._real, since, set(versions)))
        for path, version in versions.items():
            is_edited = not on_disk.is_on_disk(self._real, path, old[path])
            new = StaleFile(version, since, is_edited, self._digest(path))
            self.files[path] = self.files.get(path, new)._replace(version=version)
        self._save()

    def settle(self) -> None:
        """Forget each that has changed on the disk, or whose version git no longer has."""
        if not self.files:
            return
        real, paths = self._real, set(self.files)
        in_head = dict(history.held_by(real, real.head_commit(), paths))
        entries = index.entries(real)
        self._entries = {path: entries.get(path, ()) for path in paths}
        for path in filter(self._is_skipped, paths):  # The agent's index may have been refused.
            self.files[path] = self.files[path]._replace(version=entries[path][0].version)
        self._in_head = {path for path in paths if in_head[path] == self.files[path].version}
        self.files = {
            path: file
            for path, file in self.files.items()
            if file.on_disk == self._digest(path)
            and (path in self._in_head or self._is_staged(path))
        }
        self._save()

    def objection(self, *, is_in_place: bool) -> str | None:
        """Once they are settled: why no work may go on here, if git could commit a revert."""
        if not (paths := {path for path in self.files if not self._is_left_out(path)}):
            return None
        origin = "It came with others' commits. " if is_in_place else ""
        return (
            f"Git has a new version of {some(paths)}, {OBEYED}. {origin}The disk still has the old"
            " one, and the next commit could undo the change, so no turn begins in this checkout"
            f" until you choose ({self._ways(paths)}; to keep the old one, commit it)"
        )

    def notes(self, brought: Iterable[str]) -> Iterator[str]:
        """Once they are settled, of those among these that git skips."""
        if paths := {path for path in brought if path in self.files and self._is_skipped(path)}:
            yield (
                f"Git has a new version of {some(paths)}, {OBEYED}. The disk keeps the old one,"
                f" marked skip-worktree so that no commit undoes the change ({self._ways(paths)})"
            )

    def skip(self, staged: Changes) -> dict[str, Entries]:
        """In a worktree, the entries that the agent's index needs for that."""
        wanted: dict[str, Entries] = {}
        for path in self.files.keys() & staged.keys():
            entries = staged[path].after
            version = index.version_in(entries)
            is_edited = self.files[path].on_disk != self._digest(path)
            if is_edited or on_disk.is_on_disk(self._real, path, version):
                continue
            self.files[path] = self.files[path]._replace(version=version, is_skipped=True)
            if len(entries) == 1 and not entries[0].stage:
                wanted[path] = (entries[0]._replace(is_left_out=True),)
        self._save()
        return wanted

    def ignore_deleted(self, held: list[Path]) -> Iterator[str]:
        """In a worktree, once they are settled. The index can't skip what it does not have."""
        ignored = set()
        for path, file in list(self.files.items()):
            rules = (self._real.top / path).with_name(".gitignore")
            if file.version or self._entries[path] or not within(rules, held):
                continue
            with suppress(OSError):
                if not os.path.lexists(rules):
                    append(rules, _IGNORING, is_new=True)
                if rules.read_bytes().startswith(_IGNORING):
                    append(rules, os.fsencode(f"/{index.pattern_for(Path(path).name)}\n"))
                    ignored.add(path)
                    del self.files[path]
        if ignored:
            self._save()
            removing = advice.removing(self._real.top / path for path in ignored)
            yield (
                f"Git no longer has {some(ignored)}, {OBEYED}. The disk keeps it, ignored so that"
                f" no commit brings it back ({advice.shown(*removing)} accepts it)"
            )

    def show_in(self, overlays: list[Overlay]) -> list[str]:
        """Settle them, as a turn begins. Give the paths that its view must not skip."""
        skipped = [path for path, file in self.files.items() if file.is_skipped]
        self.settle()
        shown = [path for path in skipped if path not in self.files]
        for path, file in self.files.items():
            place = self._real.top / path
            for overlay in (each for each in overlays if each.target in place.parents):
                copy = overlay.changes / place.relative_to(overlay.target)
                if file.version and on_disk.write(self._real, file.version, copy):
                    shown.append(path)
        return shown

    def _ways(self, paths: set[str]) -> str:
        top, files = self._real.top, {path: self.files[path] for path in sorted(paths)}
        since = next(iter(files.values())).since[:12]
        in_head = paths & self._in_head
        look = advice.git_on(top, "diff", since, "HEAD", paths=in_head)
        look += advice.git_on(top, "diff", "--cached", since, paths=paths - in_head)

        edited = {path for path, file in files.items() if file.is_edited}
        edited = {path for path in edited if os.path.lexists(top / path)}
        merged = {path for path in edited & in_head if self._can_merge(path)}
        staged = {path for path in paths - merged if files[path].version and self._is_staged(path)}
        skipped = filter(self._is_left_out, paths)
        steps = advice.git_on(top, "update-index", "--no-skip-worktree", paths=skipped, is_raw=True)
        steps += advice.from_head(top, {p: files[p].version for p in paths - merged - staged})
        is_unmerged = any(entry.stage for path in staged for entry in self._entries[path])
        steps += advice.git_on(top, "checkout", *["--merge"] * is_unmerged, paths=staged)
        steps += advice.git_on(top, "add", paths=merged)
        for patch in advice.git_on(top, "diff-tree", "-p", "--binary", since, "HEAD", paths=merged):
            steps.append(f"{patch} | {advice.git(top, 'apply', '--3way')}")
        cost = f" and merges it with your uncommitted {some(merged)}" if merged else ""
        cost += f" and discards your uncommitted {some(edited - merged)}" if edited - merged else ""
        return f"{advice.shown(*look)} shows it; {advice.shown(*steps)} accepts it{cost}"

    def _can_merge(self, path: str) -> bool:
        file = self.files[path]
        ((_, old),) = history.held_by(self._real, file.since, {path})
        return bool(old and file.version) and not any(each.stage for each in self._entries[path])

    def _is_staged(self, path: str) -> bool:
        return index.version_in(self._entries[path]) == self.files[path].version

    def _is_skipped(self, path: str) -> bool:
        return self.files[path].is_skipped and self._is_left_out(path)

    def _is_left_out(self, path: str) -> bool:
        """By us, or by a sparse checkout."""
        return any(entry.is_left_out for entry in self._entries[path])

    def _digest(self, path: str) -> str:
        return hashlib.sha256(repr(on_disk.read(self._real.top / path)).encode()).hexdigest()

    def _save(self) -> None:
        if self.files:
            saving.save(self.files, self._record)
        else:
            self._record.unlink(missing_ok=True)
