"""The bases of our structs."""

import os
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
    raw = os.urandom(16).hex()
    variant = "89ab"[int(raw[16], 16) % 4]
    return f"{raw[:8]}-{raw[8:12]}-4{raw[13:16]}-{variant}{raw[17:20]}-{raw[20:]}"
