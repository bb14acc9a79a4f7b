"""The folders in which the home's bindings start runs, found without checking the rest."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from archond.config.credentials import sources_file
from archond.config.files import read_text, until_changed
from archond.config.home import Home
from archond.errors import Invalid

_KEYS = ("cwd", "discoveryCwd")


def binding_folders(home: Home) -> set[Path]:
    files = filter(None, (home.triggers, home.last_good_triggers, sources_file(home)))
    return {folder for file in files for folder in _named_in(file)}


@until_changed
def _named_in(path: Path) -> set[Path]:
    decode = msgspec.toml.decode if path.suffix == ".toml" else msgspec.json.decode
    with suppress(Invalid, msgspec.DecodeError, RuntimeError, ValueError):  # Then it starts none.
        return {Path(each).expanduser().resolve() for each in set(_walk(decode(read_text(path))))}
    return set()


def _walk(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (value[key] for key in _KEYS if isinstance(value.get(key), str))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _walk(item)
