"""Bringing a view's new objects into the repository. Blocking.

Git trusts the name of an object that it has stored. One with a false name could stand in for a
script that the operator checks out later, so every name is computed again.
"""

import hashlib
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from archond.errors import Invalid
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.reading import files_in

_LOOSE = re.compile(r"objects/[0-9a-f]{2}/([0-9a-f]{38}|[0-9a-f]{62})")
_PACK = re.compile(r"objects/pack/pack-[0-9a-f]+\.pack")
_LARGE_FILE = re.compile(r"lfs/objects/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{64}")
_PIECE_BYTES = 2**20


def bring_objects(view: Path, real: GitFolders) -> None:
    for path, file in files_in(view, lambda folder: folder.startswith(("objects", "lfs"))):
        target = real.common / path
        if _LOOSE.fullmatch(path) and not target.exists():
            _store(file, target, target.parent.name + target.name, _inflated())
        elif _LARGE_FILE.fullmatch(path) and not target.exists():
            _store(file, target, target.name, lambda piece: iter([piece]))
        elif _PACK.fullmatch(path) and not target.exists():
            # In a partial clone, this says that the remote has whatever the pack refers to.
            promised = os.path.lexists((view / path).with_suffix(".promisor"))
            real.git("index-pack", "--stdin", *(["--promisor"] if promised else []), stdin=file)


def require_whole(real: GitFolders, tips: set[str], known: set[str]) -> None:
    """As for a push: a ref to a history with holes would break the whole repository.

    Packing what is new finds any hole, and reads only the folders that changed, where `rev-list`
    would read all of them.
    """
    if new := tips - known:
        wanted = "".join(f"{each}\n" for each in (*new, "--not", *known)).encode()
        walk = ("--revs", "--sparse", "--no-use-bitmap-index", "--missing=allow-promisor")
        cheaply = ("--stdout", "--quiet", "--window=0", "--compression=0")
        real.git("pack-objects", *walk, *cheaply, stdin=wanted, wants_output=False)


def object_id(kind: str, content: bytes, like: str) -> str:
    """The name that git would give it, in a repository that has the name `like`."""
    digest = _digest_for(like)
    digest.update(f"{kind} {len(content)}\0".encode() + content)
    return digest.hexdigest()


def _digest_for(name: str) -> "hashlib._Hash":
    return hashlib.sha1() if len(name) == 40 else hashlib.sha256()


def _store(
    file: IO[bytes], target: Path, name: str, content_of: Callable[[bytes], Iterator[bytes]]
) -> None:
    digest = _digest_for(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Git's own clean-up knows this prefix.
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix="tmp_obj_", delete=False) as copy:
        try:
            for piece in iter(partial(file.read, _PIECE_BYTES), b""):
                copy.write(piece)
                for content in content_of(piece):
                    digest.update(content)
            if digest.hexdigest() != name:
                raise Invalid(f"the object {name} is not what its name says")
            copy.flush()
            os.fchmod(copy.fileno(), 0o444)
            Path(copy.name).replace(target)
        finally:
            Path(copy.name).unlink(missing_ok=True)


def _inflated() -> Callable[[bytes], Iterator[bytes]]:
    stream = zlib.decompressobj()

    def inflate(piece: bytes) -> Iterator[bytes]:
        try:
            while content := stream.decompress(piece, _PIECE_BYTES):
                yield content
                piece = stream.unconsumed_tail
        except zlib.error as error:
            raise Invalid(f"an object is damaged: {error}") from error
        if stream.unused_data:
            raise Invalid("an object is damaged: it goes on after its end")

    return inflate
