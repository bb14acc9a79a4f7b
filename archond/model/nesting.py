"""How deeply JSON is nested, found without decoding it.

A decoder's own limit is its stack, which differs with the version of Python and with the caller.
"""

from collections.abc import Iterator
from itertools import accumulate

from msgspec import Raw

MAX_NESTING = 500
"""For any JSON that comes from outside. Each Python's decoder can follow that far."""

_PIECE_BYTES = 64 * 1024
_NOT_OPENING = bytes(set(range(256)) - set(b"[{"))
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def is_too_deep(json: bytes | Raw, limit: int = MAX_NESTING) -> bool:
    """Most JSON has fewer opening brackets than `limit` in all, and costs only their count."""
    if len(json) <= limit:
        return False
    if sum(len(piece.translate(None, _NOT_OPENING)) for piece in pieces_of(json)) <= limit:
        return False
    depth = 0
    for brackets in _brackets(json):
        depths = list(accumulate(memoryview(brackets).cast("b"), initial=depth))
        if max(depths) > limit:
            return True
        depth = depths[-1]
    return False


def pieces_of(json: bytes | Raw) -> Iterator[bytes]:
    """So that no work on a large one copies it whole, or keeps other threads waiting."""
    view = memoryview(json)
    return (bytes(view[at : at + _PIECE_BYTES]) for at in range(0, len(view), _PIECE_BYTES))


def _brackets(json: bytes | Raw) -> Iterator[bytes]:
    """Those outside strings, a piece at a time, as 1 for an opening one and -1 for a closing."""
    in_string, backslash = False, b""
    for piece in pieces_of(json):
        unescaped = (backslash + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        backslash = b"\\" if unescaped.endswith(b"\\") else b""
        parts = unescaped.translate(_DEPTH_CHANGES, _NOT_STRUCTURE).split(b'"')
        yield b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
