"""Keeping what the operator's git ignores out of commits, if the agent saw other rules. Blocking.

A view has copies of `info/exclude` and of the settings, and a mount or an overlay goes on showing
a file that was replaced. So a rule that is added during a turn may never reach the agent, and its
`git add -A` takes the secret that the rule was for.

Under unchanged rules it takes `git add -f` to add such a file, which is the agent's to choose.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from archond.config.files import version_of
from archond.model.base import Record
from archond.text import some
from archond.workflow.language.discovery import SKIPPED_FOLDERS
from archond.workflow.sandbox.git import history, index
from archond.workflow.sandbox.git.authorship import Authorship
from archond.workflow.sandbox.git.folders import GitFolders, GitSettings
from archond.workflow.sandbox.git.history import Versions, paths_of
from archond.workflow.sandbox.git.index import Changes, Entries, IndexEntry
from archond.workflow.sandbox.git.refs import RefMoves

EXCLUDES = "core.excludesfile"
OWN_EXCLUDES = "info/exclude"
IGNORED = "which your git ignores by rules that the agent may not have seen"


class IgnoreRules(Record, frozen=True):
    """Those that can change without the agent seeing it, as they were when its view was made."""

    excludes: Path | None
    """None if it is hidden from the agent."""
    held: list[Path]
    versions: dict[Path, str]
    """Of that file, and of each `.gitignore` in what is held."""
    setting: str
    setting_files: dict[Path, str]

    @classmethod
    def of(
        cls, real: GitFolders, settings: GitSettings, excludes: Path | None, held: list[Path]
    ) -> "IgnoreRules":
        files = _versions(
            [*settings.sources(), real.common / "config", real.own / "config.worktree"]
        )
        return cls(excludes, held, _of_lists(excludes, held), settings.value(EXCLUDES), files)

    def may_differ(self, real: GitFolders, own_excludes: bytes) -> bool:
        """`own_excludes` is the view's copy. Git is asked only if a file of settings changed."""
        return (
            self.excludes is None
            or own_excludes != own_excludes_of(real)
            or self.versions != _of_lists(self.excludes, self.held)
            or (
                self.setting_files != _versions(self.setting_files)
                and self.setting != GitSettings.of(real.top).value(EXCLUDES)
            )
        )


class IgnoredFiles:
    """Those that the agent adds. One that the operator's index has already is meant to be there."""

    def __init__(self, real: GitFolders, refs: RefMoves, authorship: Authorship) -> None:
        self._real, self._refs, self._authorship = real, refs, authorship

    def check_commits(self) -> None:
        for name, paths in self._authorship.refs_with(self._committed):
            self._refs.refuse(name, f"The agent committed {some(paths)}, {IGNORED}", then=None)

    def to_unstage(self, staged: Changes) -> dict[str, Entries]:
        added = history.versions_after({p: each for p, each in staged.items() if not each.before})
        return self._authorship.to_unstage(self._ignored(added), staged)

    def _committed(self, tips: set[str]) -> set[str]:
        added = self._authorship.put_by(tips, only_new_files=True)
        return paths_of(self._authorship.not_copied(self._ignored(added), tips))

    def _ignored(self, added: Versions) -> Versions:
        """`check-ignore` would fail for a path that is now behind a link, and for no match."""
        if not (entries := {path: (IndexEntry(version),) for path, version in added if version}):
            return set()
        real, question = self._real, ("--cached", "--ignored", "--exclude-standard")
        ignored = set(index.listed(real, index.edited(real, b"", entries), *question).split("\0"))
        if ignored := ignored & entries.keys():
            ignored -= index.entries(real).keys()
        return {(path, version) for path, version in added if path in ignored}


def own_excludes_of(real: GitFolders) -> bytes:
    with suppress(OSError):
        return (real.common / OWN_EXCLUDES).read_bytes()
    return b""


def with_operators_rules(real: GitFolders, before: bytes, after: bytes | None) -> bytes | None:
    """What to write for the agent's change to `info/exclude`. If both changed it, it only adds."""
    if (now := own_excludes_of(real)) == before:
        return after
    lines, known = now.splitlines(), {*now.splitlines(), *before.splitlines()}
    lines += [line for line in (after or b"").splitlines() if line not in known]
    return b"".join(line + b"\n" for line in lines)


def _of_lists(excludes: Path | None, held: list[Path]) -> dict[Path, str]:
    found = [excludes] if excludes else []
    for top in held:
        for parent, folders, names in os.walk(top):
            folders[:] = [name for name in folders if name not in SKIPPED_FOLDERS]
            found += [Path(parent, name) for name in names if name == ".gitignore"]
    return _versions(found)


def _versions(files: Iterable[Path]) -> dict[Path, str]:
    return {file: str(version_of(file)) for file in files}
