"""Which changes in a held folder's overlay are only what git wrote there. Blocking.

A pull, a checkout, a reset and a stash all write files. What they wrote is no work of the agent's
to hold back: git has it, or it is a version that the checkout had before.
"""

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from archond.errors import Invalid
from archond.workflow.sandbox.git import history, index, on_disk
from archond.workflow.sandbox.git.authorship import Authorship
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.history import Versions
from archond.workflow.sandbox.git.refs import RefMoves
from archond.workflow.sandbox.git.stale import StaleFiles
from archond.workflow.sandbox.snapshot import CopiedFile


class Traces:
    def __init__(
        self,
        real: GitFolders,
        refs: RefMoves,
        authorship: Authorship,
        stale: StaleFiles,
        removed: set[str],
    ) -> None:
        """`removed` are the paths whose removal a stash or a note accounts for."""
        self._real, self._refs, self._authorship = real, refs, authorship
        self._stale, self._removed = stale.files, removed

    def among(self, written: Mapping[Path, Path | None]) -> set[Path]:
        """Of real files, each with the one that the agent had in its place, or with None."""
        top = self._real.top
        files = {str(p.relative_to(top)): each for p, each in written.items() if top in p.parents}
        found = set()
        with suppress(Invalid, OSError):  # Then the rest counts as the agent's.
            for path, version in self._known(set(files)) if files else ():
                if path in files and self._is_from(path, files[path], version):
                    found.add(top / path)
        return found

    def _known(self, paths: set[str]) -> Versions:
        real, refs = self._real, self._refs
        began, ended = refs.head_commits[0], refs.agents_commit
        staged = index.entries(real)
        had = history.held_by(real, began, paths)
        had |= {(path, index.version_in(staged.get(path, ()))) for path in paths}
        known: Versions = {(path, version) for path, version in had if version}
        known |= {(path, None) for path in self._removed}
        known |= {(path, file.version) for path, file in self._stale.items()}
        if ended and refs.obstacle:  # What it pulled is not in the checkout's HEAD.
            pulled = history.versions_after(history.changes(real, began, ended))
            known |= pulled - self._authorship.put_by({ended})
        return known

    def _is_from(self, path: str, written: Path | None, version: index.Version | None) -> bool:
        file = on_disk.read(written) if written else None
        if written and not file:
            return False
        if on_disk.is_version(self._real, file, version):
            return True
        stale = self._stale.get(path)
        is_edited = stale and stale.is_edited and stale.version == version
        return bool(is_edited and file) and self._is_merged(path, file)

    def _is_merged(self, path: str, file: CopiedFile | None) -> bool:
        """The operator's uncommitted edit with git's version, as a stash around a pull gives."""
        real, stale = self._real, self._stale[path]
        ((_, old),) = history.held_by(real, stale.since, {path})
        with tempfile.TemporaryDirectory() as folder, suppress(Invalid):  # They conflict.
            sides = {Path(folder, "old"): old, Path(folder, "new"): stale.version}
            if all(each and on_disk.write(real, each, side) for side, each in sides.items()):
                merged = real.git("merge-file", "-p", *map(str, (real.top / path, *sides)))
                return file is not None and file.content == os.fsencode(merged)
        return False
