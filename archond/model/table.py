"""What the tables of triggers.toml have in common."""

import re
from typing import Annotated

from msgspec import Meta

from archond.model.base import Record

Text = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*\Z")]


class Table(Record, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Part of triggers.toml. A check raises ValueError, naming the key and the fix."""


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise ValueError(
            "a name is 1 to 64 lower-case letters, digits, - and _, and starts with no - or _"
        )


def check_path(key: str, path: str | None) -> None:
    if path is not None and not (path == "~" or path.startswith(("/", "~/"))):
        raise ValueError(f"{key} = {path!r} must be an absolute path, or start with ~/")
