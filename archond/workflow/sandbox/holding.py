"""Holding back an agent's changes to what is obeyed outside the sandbox. Blocking.

That takes a mount, and a mount takes a file or folder that exists. So what is missing is made, and
stays, since another run may come to rely on it. No mount can hold a link.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from archond.errors import Invalid
from archond.system import platform
from archond.system.folders import append
from archond.workflow.sandbox import bubblewrap, obeyed
from archond.workflow.sandbox.access import Access, Overlay, made, within
from archond.workflow.sandbox.git import index
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.submodules import Repository
from archond.workflow.sandbox.obeyed import Obeyed
from archond.workflow.sandbox.traps import IGNORE_ALL


class Holding:
    def __init__(self, working: Path, repositories: list[Repository], access: Access) -> None:
        self._working, self._repositories, self._access = working, repositories, access
        self._gits = [each.folders.common for each in repositories]
        self._found: list[Obeyed] = []

    def add_archons(self, archons: list[Path]) -> list[Path]:
        """Give where they, and the links in them, lead within the agent's reach."""
        unused = {place for each in self._repositories for place in each.not_checked_out()}
        found = self._add(archons)
        for each in found:
            if each.path.parent.is_dir() and not within(each.path, unused):
                _make_folder(each)
        found += self._add(link for archon in archons for link in obeyed.links_in(archon))
        return [each.path for each in found]

    def add_gits_own(self) -> None:
        for repository in self._repositories:
            for each in self._add(obeyed.hook_folders(repository)):
                _make_folder(each)
            self._add(obeyed.linked_hooks(repository))
            self._add(filter(Path.is_symlink, [repository.folders.top / ".git"]))
            for each in self._add(repository.settings.files):
                _make_file(each, repository.folders)

    def hold(self, folder: Path) -> tuple[list[Path], list[Overlay]]:
        """Make them trusted in `access`. Give them, and the overlays in the turn's `folder`."""
        access = self._access
        paths = sorted({each.path for each in self._found if self._is_in_reach(each.path)})
        paths = [path for path in paths if not within(path.parent, paths)]
        for each in self._found:
            self._require_steady(each, paths)
        access.trusted += paths
        folders = [path for path in paths if path.is_dir()]
        if not (folders and platform.HAS_NAMESPACES and bubblewrap.has_overlays(folder.parents[1])):
            return paths, []
        held = [Overlay(each, folder / f"held-{number}") for number, each in enumerate(folders)]
        access.overlays += held
        for empty in (each for each in held if not any(each.target.iterdir())):
            # Or `git clean` and `git stash -u` would fail, as they try to remove it.
            (made(empty.changes) / ".gitignore").write_text(IGNORE_ALL)
        return paths, held

    def _add(self, names: Iterable[Path]) -> list[Obeyed]:
        """Give those that lead to where the agent could write."""
        opened = self._access.opened
        found = [each for each in map(Obeyed.at, names) if not within(each.path, opened)]
        self._found += found
        return [each for each in found if self._is_in_reach(each.path)]

    def _is_in_reach(self, path: Path) -> bool:
        return not within(path, self._gits) and self._access.needs_guard(path, self._working)

    def _require_steady(self, each: Obeyed, held: list[Path]) -> None:
        """Its name must lead to the same thing for the whole turn."""
        for link in each.links:
            if self._is_in_reach(link) and not within(link.parent, held):
                raise Invalid(
                    f"An agent could replace the link {link}, which leads to what is obeyed"
                    " outside the sandbox",
                    hint="put a real folder or file there; a folder may have links in it",
                )
        if each.links and each.path in held and not each.path.exists():
            raise Invalid(
                f"{each.name} is obeyed outside the sandbox, and leads to {each.path}, which an"
                " agent could make",
                hint="make that, or remove the link",
            )


def _make_folder(folder: Obeyed) -> None:
    if platform.HAS_NAMESPACES and not folder.links:
        with suppress(OSError):  # What we can't make, the agent can't either.
            folder.path.mkdir(parents=True)


def _make_file(file: Obeyed, real: GitFolders) -> None:
    """Git is told to ignore it, so it is neither committed nor in the way of a checkout."""
    if not platform.HAS_NAMESPACES or file.links or os.path.lexists(file.path):
        return
    with suppress(OSError):
        file.path.parent.mkdir(parents=True, exist_ok=True)
        append(file.path, b"", is_new=True)
        if file.path.is_relative_to(real.top):
            pattern = index.pattern_for(str(file.path.relative_to(real.top)))
            lines = f"\n# Git's config includes this, so archond made it, empty.\n/{pattern}\n"
            (real.common / "info").mkdir(exist_ok=True)
            append(real.common / "info/exclude", os.fsencode(lines))
