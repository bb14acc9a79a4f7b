"""The credentials that triggers.toml and the sources file name, found without checking the rest.

They are kept from steps and agents. So any table that is shaped like a credential counts, under
whatever key: neither a slip elsewhere in the file nor a new kind of trigger can hide one.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from archond.blocking.jobs import once_for_this_look
from archond.config.files import read_text, until_changed, version_of
from archond.config.home import Home
from archond.config.variables import variable
from archond.errors import ConfigError, Invalid

_Found = frozenset[tuple[str, str]]
"""Each credential's type, with its variable or its path."""

_TYPE = re.compile(r"""["'](env|file)["']""")
_IN_JSON = re.compile(r'"credential"\s*:\s*(\{[^{}]*\})')


def sources_file(home: Home) -> Path | None:
    path = variable(home, "ARCHON_WEBHOOK_SOURCES")
    return Path(path) if path else None


def credential_variables(home: Home) -> set[str]:
    return {name for kind, name in _credentials(home) if kind == "env"}


def credential_files(home: Home) -> list[Path]:
    return sorted(Path(path).expanduser() for kind, path in _credentials(home) if kind == "file")


def _credentials(home: Home) -> _Found:
    return once_for_this_look("credentials", partial(_read_credentials, home))


def _read_credentials(home: Home) -> _Found:
    of_sources: _Found = frozenset()
    with suppress(ConfigError):  # Then `withheld_names` fails too, and no step starts.
        if path := sources_file(home):
            of_sources = _named_by_sources(path)
    return _of_triggers(home) | of_sources


@until_changed
def _named_by_sources(path: Path) -> _Found:
    """Searched as text, so that a slip elsewhere in the file never hands a secret to a step."""
    found: set[tuple[str, str]] = set()
    for text in _IN_JSON.findall(read_text(path) if path.exists() else ""):
        with suppress(msgspec.DecodeError):
            found.update(_walk(msgspec.json.decode(text)))
    return frozenset(found)


def _of_triggers(home: Home) -> _Found:
    """The last good version counts too, as a daemon goes on with it while the file is broken."""
    try:
        current = _named_in(home.triggers)
    except Invalid:
        with suppress(Invalid):
            if version_of(home.last_good_triggers):
                return _named_in(home.last_good_triggers)
        raise
    with suppress(Invalid):
        return current | _named_in(home.last_good_triggers)
    return current


@until_changed
def _named_in(path: Path) -> _Found:
    try:
        return _parse(read_text(path) if path.exists() else "")
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from error


@lru_cache(maxsize=1)  # The last good version is nearly always the same text.
def _parse(text: str) -> _Found:
    if not _TYPE.search(text):
        return frozenset()
    import tomllib  # Slow to import, and every run asks.

    return frozenset(_walk(tomllib.loads(text).get("triggers")))


def _walk(value: object) -> Iterator[tuple[str, str]]:
    match value:
        case {"type": "env", "name": str(name)}:
            yield "env", name
        case {"type": "file", "path": str(path)} if path.startswith(("/", "~/")):
            yield "file", path
        case dict():
            yield from _walk(list(value.values()))
        case list():
            for item in value:
                yield from _walk(item)
