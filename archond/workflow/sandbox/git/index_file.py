"""Comparing two indexes by their bytes, in a fraction of the time of having git list both.

This knows the usual form of gitformat-index(5): version 2, SHA-1, in one piece. The later index may
be forged, so whatever git might read in another way is left to git.

The earlier one is taken in runs of entries. Nearly every run comes next in the later one too, byte
for byte, and is passed over. Any other is taken apart, and so are the later one's entries up to the
same path, which brings the two into step again.
"""

import hashlib
import os
import re
import struct

_HEADER = struct.Struct(">8sI")
_EXTENSION = struct.Struct(">4sI")
_VERSION_2 = b"DIRC\0\0\0\2"
_CHECKSUM_BYTES = 20
_ENTRY = re.compile(rb".{24}(.{4}).{12}(.{20})(..)(?P<path>.(?:[^\0].{7})*\0)", re.DOTALL)
"""Times and inode, the mode, owner and size, the object, the flags, and the path.

The path begins at byte 62, and is padded with zeros to the end of a block of eight bytes. So an
entry ends with the first block from its eighth on whose last byte is zero.
"""
_LONGEST_PATH = 0xFFF
_RUN = 100
_ADD_NO_ENTRIES = (b"TREE", b"REUC", b"UNTR", b"FSMN")


class UnusualIndex(Exception):
    """Git has to be asked."""


def differing(before: bytes, after: bytes) -> tuple[set[str], set[str]]:
    """The entries that only the one has, and only the other, as `ls-files --stage -t` has them."""
    count, left = _count(before), _count(after)
    if hashlib.sha1(before[:-_CHECKSUM_BYTES]).digest() != before[-_CHECKSUM_BYTES:]:
        raise UnusualIndex
    old: set[tuple[bytes, ...]] = set()
    new: set[tuple[bytes, ...]] = set()
    old_at = new_at = _HEADER.size
    for done in range(0, count, _RUN):
        size = min(_RUN, count - done)
        run = _next(_run_of(size), before, old_at)[0]
        old_at += len(run)
        if left >= size and after.startswith(run, new_at):
            new_at, left = new_at + len(run), left - size
            continue
        old.update(entries := _ENTRY.findall(run))
        last_path = entries[-1][-1]
        while left and (entry := _next(_ENTRY, after, new_at))["path"] <= last_path:
            new.add(entry.groups())
            new_at, left = entry.end(), left - 1
    for _ in range(left):
        new.add((entry := _next(_ENTRY, after, new_at)).groups())
        new_at = entry.end()
    _require_only_caches(before, old_at)
    _require_only_caches(after, new_at)
    return {_line(*each) for each in old - new}, {_line(*each) for each in new - old}


def _count(index: bytes) -> int:
    if not index.startswith(_VERSION_2) or len(index) < _HEADER.size:
        raise UnusualIndex
    return int(_HEADER.unpack_from(index)[1])


def _run_of(size: int) -> re.Pattern[bytes]:
    return re.compile(b"(?:%s){%d}" % (_ENTRY.pattern, size), re.DOTALL)


def _next(pattern: re.Pattern[bytes], index: bytes, at: int) -> re.Match[bytes]:
    if not (found := pattern.match(index, at)):
        raise UnusualIndex
    return found


def _line(mode: bytes, name: bytes, flags: bytes, padded: bytes) -> str:
    path = padded.rstrip(b"\0")
    # Git goes by the length in the flags. Any other flag, such as a conflict's stage, is unusual.
    if b"\0" in path or not 0 < int.from_bytes(flags) == len(path) < _LONGEST_PATH:
        raise UnusualIndex
    return f"H {int.from_bytes(mode):06o} {name.hex()} 0\t{os.fsdecode(path)}"


def _require_only_caches(index: bytes, at: int) -> None:
    """Among the extensions, which begin `at`."""
    while at < len(index) - _CHECKSUM_BYTES:
        name, size = _EXTENSION.unpack_from(index, at)
        if name not in _ADD_NO_ENTRIES:
            raise UnusualIndex
        at += _EXTENSION.size + size
