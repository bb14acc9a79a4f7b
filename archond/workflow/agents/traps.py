"""What a confined agent could leave behind for an unconfined program to spring.

Git runs the programs that a nested repository's config names, even for `git status` in the outer
one. And whoever writes to a file follows a link that was put in its place.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from archond.model.base import new_id
from archond.workflow.agents.access import Access

Repositories = dict[Path, int]
"""Each `.git` with its inode. A folder that can't be listed counts too, since it may hide one."""


def repositories_in(folder: Path, *, skip: Path) -> Repositories:
    found: list[Path] = []
    failures: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=failures.append):
        # In any letter case, as on the file system of macOS.
        found += [Path(parent, name) for name in (*folders, *files) if name.lower() == ".git"]
        folders[:] = [
            name for name in folders if name.lower() != ".git" and f"{parent}/{name}" != str(skip)
        ]
    found += [Path(failure.filename) for failure in failures]
    return {path: path.lstat().st_ino for path in found if os.path.lexists(path)}


def disarm(before: Repositories, after: Repositories, access: Access) -> Iterator[str]:
    """Make harmless what is new, and say what was done. Nothing but links is deleted."""
    for path, _ in after.items() - before.items():
        aside = path.with_name(f"{path.name}.untrusted-{new_id()[:8]}")
        _unlock(path.parent)
        path.rename(aside)
        yield f"The agent made {path}, which git would trust. It is now {aside.name}"
    for link in _links(access.shared, skip=access.readable):
        target = Path(os.path.realpath(link))
        if not any(target.is_relative_to(folder) for folder in access.writable) or any(
            target.is_relative_to(path) for path in access.guarded()
        ):
            _unlock(link.parent)
            link.unlink(missing_ok=True)
            yield f"Removed the link {link}, which led to {target}, outside the agent's folders"


def _links(folders: list[Path], *, skip: list[Path]) -> Iterator[Path]:
    for folder in folders:
        if not os.access(folder, os.R_OK | os.X_OK):
            _unlock(folder)
        with os.scandir(folder) as listing:
            entries = list(listing)
        yield from (Path(entry) for entry in entries if entry.is_symlink())
        below = (Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False))
        yield from _links([each for each in below if each not in skip], skip=skip)


def _unlock(folder: Path) -> None:
    folder.chmod(folder.stat().st_mode | 0o700)
