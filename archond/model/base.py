"""The bases of our structs."""

import os
import time
from typing import Annotated

from msgspec import Meta, Struct

Name = Annotated[str, Meta(min_length=1, max_length=512, pattern=r"^[^\x00-\x1f\x7f]*\Z")]


class Record(Struct, frozen=True):
    """Immutable, with snake_case keys."""


class View(Struct, frozen=True, rename="camel"):
    """Immutable, with the camelCase keys of Archon's JSON."""


class Strict(View, frozen=True, forbid_unknown_fields=True):
    """Written by a person, so an unknown key is a typo."""


def new_id() -> str:
    """A random UUID, at a quarter of the cost of `uuid.uuid4` and without its import."""
    return _uuid(os.urandom(16), version=4)


def new_ordered_id() -> str:
    """A UUID that starts with the time, so that an index on it only ever grows at its end."""
    return _uuid((time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10), version=7)


def made_at(ordered_id: str) -> float:
    """When an id was made, in seconds since the epoch."""
    return int(ordered_id[:8] + ordered_id[9:13], 16) / 1000


def _uuid(data: bytes, *, version: int) -> str:
    raw = data.hex()
    variant = "89ab"[data[8] % 4]
    return f"{raw[:8]}-{raw[8:12]}-{version}{raw[13:16]}-{variant}{raw[17:20]}-{raw[20:]}"
