"""Which parts of a run's folder are obeyed outside the sandbox. Blocking.

Those are each `.archon`, with the variables and workflows of later runs, and git's hooks and
settings. Any of them may be a link, or have links in it, and so lie elsewhere in the folder.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from archond.workflow.language.discovery import SKIPPED_FOLDERS
from archond.workflow.sandbox.git.submodules import Repository
from archond.workflow.sandbox.traps import ARCHON

_READ_BY_RUNS = (".env", "config.yaml", "workflows", "commands", "scripts")
_MOST_LINKS = 40
"""In one path, as for Linux."""


class Obeyed(NamedTuple):
    name: Path
    """As its reader spells it."""
    path: Path
    """Where that leads."""
    links: list[Path]
    """Those on the way."""

    @classmethod
    def at(cls, name: Path) -> "Obeyed":
        path, waiting = Path("/"), list(reversed(name.parts))
        links: list[Path] = []
        while waiting:
            path = Path(os.path.normpath(path / waiting.pop()))
            if len(links) < _MOST_LINKS and os.path.islink(path):  # noqa: PTH114 (it never raises)
                links.append(path)
                waiting += reversed(path.readlink().parts)
                path = path.parent
        return cls(name, path, links)


def archons_above(folders: Iterable[Path], working: Path) -> list[Path]:
    """Each place within `working` where a run that starts in one of these looks for `.archon`."""
    above = {each for folder in folders for each in (folder, *folder.parents)}
    return sorted(each / ARCHON for each in above if each.is_relative_to(working))


def links_in(archon: Path) -> Iterator[Path]:
    """Those that a run would follow."""
    waiting, seen = [archon / name for name in _READ_BY_RUNS], set()
    while waiting:
        if os.path.islink(path := waiting.pop()):  # noqa: PTH114
            yield path
        if os.access(f"{path}/.", os.R_OK) and (real := path.resolve()) not in seen:
            seen.add(real)
            waiting += [each for each in path.iterdir() if each.name not in SKIPPED_FOLDERS]


def hook_folders(repository: Repository) -> list[Path]:
    """Husky's hooks are in `.husky/_`, and each runs its namesake in `.husky`."""
    real, settings = repository.folders, repository.settings
    written = dict(settings.operators + settings.repositorys).get("core.hookspath")
    hooks = real.top / os.path.expanduser(written) if written else real.hooks  # noqa: PTH111
    return [hooks.parent, hooks] if hooks.name == "_" else [hooks]


def by_git(repository: Repository) -> list[Path]:
    """Where its hooks and its included settings are."""
    names = (*hook_folders(repository), *repository.settings.files)
    return [Obeyed.at(name).path for name in names]


def linked_hooks(repository: Repository) -> list[Path]:
    hooks = (hook for folder in hook_folders(repository) for hook in folder.glob("*"))
    return [hook for hook in hooks if hook.is_symlink()]
