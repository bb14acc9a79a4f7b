"""Telling from its bytes that an index was only refreshed, which saves asking git.

See gitformat-index(5). This knows the usual form: version 2, SHA-1, in one piece.
"""

import hashlib
import re
import struct

_HEADER = struct.Struct(">8sI")
_EXTENSION = struct.Struct(">4sI")
_VERSION_2 = b"DIRC\0\0\0\2"
_CHECKSUM_BYTES = 20
_ENTRY = re.compile(rb"(?s).{24}(.{4}).{12}(.{23}(?:[^\0].{7})*\0)|.+")
"""Times and inode, the mode, owner and size, and then the object, flags and path.

The path begins at byte 62, and is padded with zeros to the end of a block of eight bytes. So an
entry ends with the first block from its eighth on whose last byte is zero. What is no entry
is taken whole, or the search would begin anew at each of its bytes.
"""
_STAT_BYTES = 40
_ADD_NO_ENTRIES = (b"TREE", b"REUC", b"UNTR", b"FSMN")


def is_only_refreshed(before: bytes, after: bytes) -> bool:
    """True only if both surely have the same entries. `after` may be forged."""
    header = before[: _HEADER.size]
    if not (header.startswith(_VERSION_2) and after.startswith(header)):
        return False
    if hashlib.sha1(before[:-_CHECKSUM_BYTES]).digest() != before[-_CHECKSUM_BYTES:]:
        return False
    count = _HEADER.unpack(header)[1]
    entries = _ENTRY.findall(before, _HEADER.size)[:count]
    end = _HEADER.size + sum(_STAT_BYTES + len(rest) for _, rest in entries)
    return entries == _ENTRY.findall(after, _HEADER.size, end) and all(
        _has_only_caches(each, end) for each in (before, after)
    )


def _has_only_caches(index: bytes, at: int) -> bool:
    """Among the extensions, which begin `at`."""
    while at < len(index) - _CHECKSUM_BYTES:
        name, size = _EXTENSION.unpack_from(index, at)
        if name not in _ADD_NO_ENTRIES:
            return False
        at += _EXTENSION.size + size
    return True
