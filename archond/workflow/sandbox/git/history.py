"""Which versions of files the real repository's commits have. Blocking."""

import re
from collections.abc import Iterable, Iterator

from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.index import Changes, Entries, IndexChange, IndexEntry, Version
from archond.workflow.sandbox.git.objects import object_id

Versions = set[tuple[str, Version | None]]
"""Paths, each with a version, or with None where it is deleted."""

_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
_RAW_LINE = re.compile(r":+([^\0]+) \w+\0([^\0]+)\0")
"""The modes and then the objects, of each parent and of the result; a status; and the path."""


def changes(real: GitFolders, old: str | None, new: str | None) -> Changes:
    """Between two commits. None is a branch that has none yet."""
    if old == new:
        return {}
    no_files = object_id("tree", b"", like=old or new or "")
    listed = real.git("diff-tree", "-r", *_RAW, old or no_files, new or no_files, "--")
    return {
        path: IndexChange(_entries(first), _entries(last)) for path, first, last in _raw(listed)
    }


def put_by(
    real: GitFolders,
    tips: Iterable[str],
    but_not: Iterable[str],
    paths: Iterable[str] = (),
    *,
    only_new_files: bool = False,
) -> Versions:
    """What the commits between these wrote. A merge writes what none of its parents had."""
    wanted = "".join(f"{each}\n" for each in (*tips, *(f"^{each}" for each in but_not)))
    whatever_the_settings = ("--format=", "--root", "--no-follow", "--no-show-signature")
    walk = ("--ignore-missing", "--stdin", "--full-history", "-c", *whatever_the_settings)
    listed = real.git("log", *walk, *_RAW, "--", *_literally(paths), stdin=wanted.encode())
    return {(path, last) for path, first, last in _raw(listed) if not (only_new_files and first)}


def held_by(real: GitFolders, commit: str | None, paths: set[str]) -> Versions:
    """What one commit has at these paths."""
    found: dict[str, Version | None] = dict.fromkeys(paths)
    if commit and paths:
        for line in real.git("ls-tree", "-rz", commit, "--", *_literally(paths)).split("\0")[:-1]:
            facts, _, path = line.partition("\t")
            found[path] = Version(*facts.split(" ")[::2])
    return set(found.items())


def versions_after(found: Changes) -> Versions:
    """Without the common ancestor of a conflict, which nothing checks out."""
    gone: Versions = {(path, None) for path, change in found.items() if not change.after}
    return gone | {
        (p, e.version) for p, change in found.items() for e in change.after if e.stage != 1
    }


def paths_of(versions: Versions) -> set[str]:
    return {path for path, _ in versions}


def _raw(listed: str) -> Iterator[tuple[str, Version | None, Version | None]]:
    """Each path, with the first parent's version and the result."""
    for facts, path in _RAW_LINE.findall(listed):
        words = facts.split(" ")
        sides = map(Version, words[: len(words) // 2], words[len(words) // 2 :])
        first, *_, last = (side if int(side.mode) else None for side in sides)
        yield path, first, last


def _entries(version: Version | None) -> Entries:
    return (IndexEntry(version),) if version else ()


def _literally(paths: Iterable[str]) -> list[str]:
    return [f":(literal){path}" for path in paths]
