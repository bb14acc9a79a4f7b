"""What writing a container's layer back would do to the folder as it is now.

The layer is the upper folder of Linux's overlayfs (its `overlayfs.rst` has the format). It holds
each file that was written, whole. A deleted name is a *whiteout*, a character device numbered 0/0.
A folder that was deleted and made again is *opaque*: nothing shows through from below.
"""

import stat
from collections.abc import Iterator
from pathlib import Path

from archond.model.base import Record
from archond.model.container import ChangeKind
from archond.workflow.container import screening
from archond.workflow.container.baseline import Stamp, Stamps, has_changed, listing
from archond.workflow.container.folder import fingerprint
from archond.workflow.sandbox import access


class Change(Record, frozen=True):
    path: str
    old: Stamp | None
    """What the folder has there."""
    new: Stamp | None
    """What the layer has."""
    conflict: bool = False
    left_out: str = ""
    """Why it is never written back."""
    source: str | None = None
    """The path whose content this is, if that is deleted or replaced."""

    @property
    def kind(self) -> ChangeKind:
        return "deleted" if self.new is None else "added" if self.old is None else "changed"

    @property
    def is_folder(self) -> bool:
        return any(stamp and stamp.is_folder for stamp in (self.old, self.new))


def compare(folder: Path, layer: Path, baseline: Stamps) -> list[Change]:
    """In an order in which they can be made. A file that became a folder is two of them."""
    comparison = _Comparison(folder, layer, baseline)
    return list(comparison.within("", exists=True, is_opaque=False, git_folder=None))


class _Comparison:
    def __init__(self, folder: Path, layer: Path, baseline: Stamps) -> None:
        self._folder, self._layer, self._baseline = folder, layer, baseline

    def within(
        self, prefix: str, *, exists: bool, is_opaque: bool, git_folder: str | None
    ) -> Iterator[Change]:
        """`exists` says whether the folder has this one too. `git_folder` is the one it lies in."""
        ours = listing(self._layer / prefix)
        theirs = listing(self._folder / prefix) if exists else {}
        theirs.pop(screening.STAGED, None)
        if git_folder is None and screening.is_git_folder(prefix, ours.keys() | theirs.keys()):
            git_folder = prefix
        for name in sorted(ours.keys() | theirs.keys() if is_opaque else ours):
            path, old, new = prefix + name, theirs.get(name), ours.get(name)
            if new and self._is_whiteout(path, new):
                new = None
            if new and (
                why := screening.objection(self._folder, self._layer, path, new, git_folder)
            ):
                if not self._is_same(path, old, new):
                    yield Change(path, old, new, left_out=why)
                if new.is_folder and why == screening.NOT_HISTORY:  # Its files may be moved ones.
                    self._made_readable(path, new)
                    is_there = bool(old and old.is_folder)
                    yield from self.within(
                        f"{path}/", exists=is_there, is_opaque=False, git_folder=git_folder
                    )
                continue
            if old and (new is None or new.is_folder != old.is_folder):
                yield from self._deleted(path, old)
                old = None
            if new is None:
                continue
            new = self._made_readable(path, new)
            yield from self._written(path, old, new)
            if new.is_folder:
                hides = is_opaque or access.is_opaque(self._layer / path)
                yield from self.within(
                    f"{path}/", exists=old is not None, is_opaque=hides, git_folder=git_folder
                )

    def _written(self, path: str, old: Stamp | None, new: Stamp) -> Iterator[Change]:
        was = self._baseline.get(path)
        if was and was.is_folder != new.is_folder:
            was = None  # Its deletion is a change of its own, and may have been made already.
        if old and new.is_folder and was in (None, new):
            return  # A folder is in the layer for the sake of what is in it.
        if not self._is_same(path, old, new):
            yield Change(path, old, new, conflict=has_changed(was, old))

    def _deleted(self, path: str, old: Stamp) -> Iterator[Change]:
        if old.is_folder:
            for name, inner in sorted(listing(self._folder / path).items()):
                yield from self._deleted(f"{path}/{name}", inner)
        yield Change(path, old, None, conflict=has_changed(self._baseline.get(path), old))

    def _is_same(self, path: str, old: Stamp | None, new: Stamp) -> bool:
        if old is None or stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
            return False
        if (old.permissions, old.size) != (new.permissions, new.size):
            return False
        if not (new.is_file or new.is_link):
            return True
        ours = fingerprint(self._layer, path, new)
        return ours is not None and ours == fingerprint(self._folder, path, old)

    def _is_whiteout(self, path: str, new: Stamp) -> bool:
        return stat.S_ISCHR(new.mode) and (self._layer / path).lstat().st_rdev == 0

    def _made_readable(self, path: str, new: Stamp) -> Stamp:
        """A step can shut its owner out of a file, which must not hide it from the review."""
        needed = 0o500 if new.is_folder else 0o400
        if new.is_link or new.mode & needed == needed:
            return new
        (self._layer / path).chmod(new.permissions | needed)
        return Stamp.of((self._layer / path).lstat())
