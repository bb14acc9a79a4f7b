"""Making a container's changes in the folder. No file is ever seen half written."""

import errno
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from archond.errors import Invalid
from archond.system.folders import opened
from archond.workflow.container.baseline import has_changed
from archond.workflow.container.changes import Change
from archond.workflow.container.folder import open_file, stamp_in
from archond.workflow.container.screening import STAGED

_GO_ON = "mend that, and resume the run to write the rest"
_MOVED_MEANWHILE = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENOTEMPTY, errno.EEXIST}


class ChangedMeanwhile(Invalid):
    """The folder is no longer as it was compared. What was written so far stays."""

    def __init__(self, path: str) -> None:
        super().__init__(f"Can't write back {path!r}: it is not as it was", hint=_GO_ON)


def write_back(folder: Path, layer: Path, changes: Sequence[Change]) -> None:
    """Make the chosen changes, and return once they are all durable."""
    written: set[str] = set()
    emptied: set[str] = set()
    for change in changes:
        parent, _, name = change.path.rpartition("/")
        try:
            if change.new is None:
                _sync(folder, written)  # Or a power cut could leave a moved file in neither place.
            with opened(folder, parent) as descriptor:
                _make(change, layer, descriptor, name)
        except OSError as error:
            if error.errno in _MOVED_MEANWHILE:
                raise ChangedMeanwhile(change.path) from error
            problem = f"Can't write back {change.path!r}: {error.strerror}"
            raise Invalid(problem, hint=_GO_ON) from error
        (written if change.new else emptied).add(parent)
    for change in sorted(changes, key=lambda each: each.path, reverse=True):
        if change.new and change.new.is_folder:  # Last, since it may be read-only.
            with opened(folder, change.path) as descriptor:
                special = os.fstat(descriptor).st_mode & 0o7000
                os.fchmod(descriptor, change.new.permissions | special)
    _sync(folder, written | (emptied - {each.path for each in changes if not each.new}))


def _sync(folder: Path, paths: set[str]) -> None:
    """It empties `paths`."""
    while paths:
        with opened(folder, paths.pop()) as descriptor:
            os.fsync(descriptor)


def _make(change: Change, layer: Path, parent: int, name: str) -> None:
    old, new = change.old, change.new
    try:
        if new and not new.is_folder:
            _stage(change, layer, parent, name)
        # After the copying, which may take long, so that the moment until the rename is short.
        if has_changed(old, stamp_in(parent, name)):
            raise ChangedMeanwhile(change.path)
        if new is None:
            (os.rmdir if change.is_folder else os.unlink)(name, dir_fd=parent)
        elif not new.is_folder:
            os.rename(STAGED, name, src_dir_fd=parent, dst_dir_fd=parent)
        elif old is None:
            os.mkdir(name, new.permissions | 0o700, dir_fd=parent)
    except BaseException:
        with suppress(OSError):
            os.unlink(STAGED, dir_fd=parent)
        raise


def _stage(change: Change, layer: Path, parent: int, name: str) -> None:
    """Only its content, permissions and time come from the layer."""
    assert change.new is not None
    with suppress(FileNotFoundError):
        os.unlink(STAGED, dir_fd=parent)
    if change.new.is_link:
        os.symlink((layer / change.path).readlink(), STAGED, dir_fd=parent)
        return
    created = os.open(STAGED, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
    with os.fdopen(created, "wb") as staged, open_file(layer, change.path) as source:
        shutil.copyfileobj(source, staged)
        staged.flush()
        if change.old:
            _take_over(created, f"/proc/self/fd/{parent}/{name}")
        os.fchmod(created, change.new.permissions)
        os.utime(created, ns=(change.new.modified_ns,) * 2)
        os.fsync(created)


def _take_over(staged: int, replaced: str) -> None:
    """The owner and attributes of a file. Without its access list, its group could gain access."""
    owner = os.lstat(replaced)
    with suppress(PermissionError):
        os.fchown(staged, owner.st_uid, owner.st_gid)
    try:
        for name in os.listxattr(replaced, follow_symlinks=False):
            if name.startswith(("user.", "system.")):  # The others grant privileges.
                os.setxattr(staged, name, os.getxattr(replaced, name, follow_symlinks=False))
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
