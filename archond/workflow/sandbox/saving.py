"""Records in a turn's own folder, for another process to read. Blocking."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


def save(record: object, file: Path) -> None:
    # Python's own JSON, since a file's name need not be text.
    text = json.dumps(msgspec.to_builtins(record, enc_hook=str))
    (staged := file.with_name(f"{file.name}.new")).write_text(text)
    staged.replace(file)


def load(kind: type[T], file: Path) -> T | None:
    """None if it is missing, or if a loss of power has cut it short."""
    with suppress(FileNotFoundError, json.JSONDecodeError):
        saved = json.loads(file.read_bytes())
        return msgspec.convert(saved, kind, dec_hook=lambda kind, value: kind(value))
    return None
