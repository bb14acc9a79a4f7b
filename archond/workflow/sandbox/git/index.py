"""What an index holds, as git reads it. It may be the agent's. Blocking."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archond.errors import Invalid
from archond.model.base import new_id
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.reading import Files

SHARED_HALF = re.compile(r"sharedindex\.[0-9a-f]+")
"""The name of the larger half of a split index."""
_GITLINK = "160000"
_SIGNS_OF_GITLINKS = [*map(re.compile, (rb"\xe0\0(?<=\0\0..)", rb"sdir\0", rb"link\0"))]
"""That mode as an entry stores it, and the marks of a sparse and of a split index.

Few repositories have any, and looking for these takes a fifth of the time of asking git.
"""
_UNSEEN_BY_MACOS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_LEADS_OUT = re.compile(r"/\.([gG][iI][tT]|\.)?/")


def of(real: GitFolders) -> bytes | None:
    path = real.own / "index"
    return path.read_bytes() if path.exists() else None


def bring_shared_halves(real: GitFolders, files: Files, own: str) -> None:
    """Only new ones, which mean nothing until an index that names one has been checked."""
    for path, content in files.items():
        if SHARED_HALF.fullmatch(name := path.removeprefix(own)) and not (real.own / name).exists():
            with _as_file(real, content) as copy:
                copy.replace(real.own / name)


def are_alike(real: GitFolders, one: bytes | None, other: bytes | None) -> bool:
    """By their entries, since merely looking at a checkout rewrites its index."""
    return one == other or _listed(real, one, "--stage") == _listed(real, other, "--stage")


def require_inside(real: GitFolders, index: bytes | None) -> None:
    """Git checks a path as it is added, and then writes wherever the index says."""
    paths = "/" + _listed(real, index, "--cached").replace("\0", "/")
    paths = paths if paths.isascii() else _UNSEEN_BY_MACOS.sub("", paths)
    if "//" in paths or _LEADS_OUT.search(paths):
        raise Invalid("The agent's index has a path that leads out of the checkout's files")


def gitlinks(real: GitFolders, index: bytes | None) -> set[str]:
    """The paths at which it has a commit of another repository, as for a submodule."""
    if index is None or not any(sign.search(index) for sign in _SIGNS_OF_GITLINKS):
        return set()
    entries = _listed(real, index, "--stage").split("\0")
    return {entry.partition("\t")[2] for entry in entries if entry.startswith(_GITLINK)}


def places(real: GitFolders) -> list[Path]:
    """The folders at which the repository's own index has a gitlink."""
    return [real.top / path for path in sorted(gitlinks(real, of(real)))]


def new_gitlinks(real: GitFolders, index: bytes | None) -> set[str]:
    """Those that the repository's own index lacks."""
    found = gitlinks(real, index)
    return found and found - gitlinks(real, of(real))


def without(real: GitFolders, index: bytes, paths: set[str]) -> bytes:
    with _as_file(real, index) as copy:
        listed = os.fsencode("".join(f"{path}\0" for path in paths))
        real.git("update-index", "--force-remove", "-z", "--stdin", stdin=listed, index=copy)
        return copy.read_bytes()


def _listed(real: GitFolders, index: bytes | None, detail: str) -> str:
    if index is None:
        return ""
    with _as_file(real, index) as copy:
        return real.git("ls-files", detail, "-z", index=copy)


@contextmanager
def _as_file(real: GitFolders, index: bytes) -> Iterator[Path]:
    """Beside the real one, where git looks for the other half of a split index."""
    copy = real.own / f"index-{new_id()[:8]}"
    try:
        copy.write_bytes(index)
        yield copy
    finally:
        copy.unlink(missing_ok=True)
