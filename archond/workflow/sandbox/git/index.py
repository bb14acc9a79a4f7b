"""What an index holds, as git reads it. It may be the agent's. Blocking."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from archond.errors import Invalid
from archond.model.base import new_id
from archond.workflow.sandbox.git import index_file
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.objects import object_id
from archond.workflow.sandbox.git.reading import Files

SHARED_HALF = re.compile(r"sharedindex\.[0-9a-f]+")
"""The name of the larger half of a split index."""
GITLINK = "160000"
_SIGNS_OF_GITLINKS = [*map(re.compile, (rb"\xe0\0(?<=\0\0..)", rb"sdir\0", rb"link\0"))]
"""That mode as an entry stores it, and the marks of a sparse and of a split index.

Few repositories have any, and looking for these takes a fifth of the time of asking git.
"""
_UNSEEN_BY_MACOS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_LEADS_OUT = re.compile(r"/\.([gG][iI][tT]|\.)?/")


class Version(NamedTuple):
    """Of a file, as an index or a tree has it."""

    mode: str
    object: str


class IndexEntry(NamedTuple):
    version: Version
    stage: int = 0
    is_left_out: bool = False
    """Of a sparse checkout's files."""


Entries = tuple[IndexEntry, ...]
"""Those of one path: none, one, or the stages of a conflict."""


class IndexChange(NamedTuple):
    before: Entries
    after: Entries


Changes = dict[str, IndexChange]


def of(real: GitFolders) -> bytes | None:
    path = real.own / "index"
    return path.read_bytes() if path.exists() else None


def entries(real: GitFolders) -> dict[str, Entries]:
    """Of the repository's own."""
    return _by_path(set(listed(real, of(real), "--stage", "-t").split("\0")))


def version_in(found: Entries) -> Version | None:
    """Of a conflict, the one that came in."""
    return found[-1].version if found else None


def pattern_for(path: str) -> str:
    """As a line of ignore rules."""
    return re.sub(r"[\\*?[\s]", "?", path)


def bring_shared_halves(real: GitFolders, files: Files, own: str) -> None:
    """Only new ones, which mean nothing until an index that names one has been checked."""
    for path, content in files.items():
        if SHARED_HALF.fullmatch(name := path.removeprefix(own)) and not (real.own / name).exists():
            with _as_file(real, content) as copy:
                copy.touch()  # Git deletes the halves that seem old.
                copy.replace(real.own / name)


def changes(real: GitFolders, before: bytes | None, after: bytes | None) -> Changes:
    """By their entries, since merely looking at a checkout rewrites its index."""
    if before == after:
        return {}
    gone, come = map(_by_path, _differing(real, before, after))
    found = {path: IndexChange(gone.get(path, ()), come.get(path, ())) for path in gone | come}
    return {path: change for path, change in found.items() if change.before != change.after}


def without_intents(real: GitFolders, index: bytes, found: Changes) -> Changes:
    """Leave out what `git add -N` announced in `index`. Git lists that as an empty file."""
    empty = {
        path: name
        for path, change in found.items()
        for (_, name), stage, _ in change.after
        if not stage and name == object_id("blob", b"", like=name)
    }
    if not empty:
        return found
    no_files = object_id("tree", b"", like=next(iter(empty.values())))
    words = ("diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", no_files)
    with _as_file(real, index) as copy:
        intents = empty.keys() - real.git(*words, index=copy).split("\0")
    return {path: change for path, change in found.items() if path not in intents}


def require_inside(added: Iterable[str]) -> None:
    """Git checks a path as it is added, and then writes wherever the index says."""
    paths = "/".join(("", *added, ""))
    paths = paths if paths.isascii() else _UNSEEN_BY_MACOS.sub("", paths)
    if "//" in paths or _LEADS_OUT.search(paths):
        raise Invalid("The agent's index has a path that leads out of the checkout's files")


def gitlinks(real: GitFolders, index: bytes | None) -> set[str]:
    """The paths at which it has a commit of another repository, as for a submodule."""
    if index is None or not any(sign.search(index) for sign in _SIGNS_OF_GITLINKS):
        return set()
    lines = listed(real, index, "--stage").split("\0")
    return {entry.partition("\t")[2] for entry in lines if entry.startswith(GITLINK)}


def places(real: GitFolders) -> list[Path]:
    """The folders at which the repository's own index has a gitlink."""
    return [real.top / path for path in sorted(gitlinks(real, of(real)))]


def new_gitlinks(real: GitFolders, index: bytes | None) -> set[str]:
    """Those that the repository's own index lacks."""
    found = gitlinks(real, index)
    return found and found - gitlinks(real, of(real))


def edited(real: GitFolders, index: bytes, wanted: Mapping[str, Entries]) -> bytes:
    """With these entries for these paths. Whoever installs it must give it the time of `index`."""
    pairs = [(path, entry) for path, each in wanted.items() for entry in each]
    steps = {
        ("--force-remove", "--stdin"): list(wanted),
        ("--add", "--index-info"): [f"{' '.join(e.version)} {e.stage}\t{p}" for p, e in pairs],
        ("--skip-worktree", "--stdin"): [path for path, entry in pairs if entry.is_left_out],
    }
    for words, lines in steps.items():
        if lines:
            with _as_file(real, index) as copy:
                given = os.fsencode("".join(f"{line}\0" for line in lines))
                real.git("update-index", "-z", *words, stdin=given, index=copy)
                index = copy.read_bytes() if copy.exists() else b""
    return index


def edited_tree(real: GitFolders, tree: str, wanted: Mapping[str, Entries]) -> str:
    with _as_file(real, b"") as copy:
        real.git("read-tree", tree, index=copy)
        whole = copy.read_bytes()
    with _as_file(real, edited(real, whole, wanted)) as copy:
        return real.git("write-tree", index=copy).strip()


def unskipped(real: GitFolders, index: bytes, paths: Iterable[str]) -> bytes:
    """As for `edited`."""
    had = entries(real)
    wanted = {p: tuple(e._replace(is_left_out=False) for e in had[p]) for p in paths if p in had}
    return edited(real, index, wanted)


def _differing(
    real: GitFolders, before: bytes | None, after: bytes | None
) -> tuple[set[str], set[str]]:
    with suppress(index_file.UnusualIndex):
        return index_file.differing(before or b"", after or b"")
    old, new = (set(listed(real, each, "--stage", "-t").split("\0")) for each in (before, after))
    # A conflict may have changed in only some of its stages.
    unmerged = {line for line in old & new if line.startswith("M")}
    return (old - new) | unmerged, (new - old) | unmerged


def _by_path(lines: set[str]) -> dict[str, Entries]:
    found: dict[str, Entries] = {}
    for line in sorted(filter(None, lines), key=lambda line: line.partition("\t")[0][-1]):
        facts, _, path = line.partition("\t")
        tag, mode, name, stage = facts.split(" ")
        found[path] = (
            *found.get(path, ()),
            IndexEntry(Version(mode, name), int(stage), tag == "S"),
        )
    return found


def listed(real: GitFolders, index: bytes | None, *details: str) -> str:
    if index is None:
        return ""
    with _as_file(real, index) as copy:
        return real.git("ls-files", *details, "-z", index=copy)


@contextmanager
def _as_file(real: GitFolders, index: bytes) -> Iterator[Path]:
    """Beside the real one, where git looks for the other half of a split index.

    It has no time. Else git, on writing it, would read the files that are as recent as it is,
    through whichever filters the agent's `.gitattributes` name.
    """
    copy = real.own / f"index-{new_id()[:8]}"
    try:
        if index:  # Git takes a missing file for an empty index.
            copy.write_bytes(index)
            os.utime(copy, (0, 0))
        yield copy
    finally:
        copy.unlink(missing_ok=True)
