"""Changing triggers.toml in place: one table at a time, and all else stays as it was written."""

import fcntl
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import tomlkit

from archond.config.files import read_text, write_atomically
from archond.config.home import Home
from archond.errors import ConfigError, Invalid
from archond.triggers.file import TriggersFile, parse_toml, parse_triggers

Section = Literal["bindings", "triggers"]

# tomlkit takes seconds over a large file, and moves the comment above a table along with the table
# before it. So the file is cut at its headers, and tomlkit is given only the table that changes.
_TOKEN = re.compile(
    r"""^[ \t]*\[\[?[ \t]*(?P<header>bindings|triggers|webhook|retention)[ \t]*\]\]?
      | (?P<comment>\#[^\n]*)
      | \"{3}(?:[^\\]|\\.)*?\"{3,5} | '{3}.*?'{3,5} | "(?:[^"\\]|\\.)*" | '[^']*'
      | [^\n\#"' \t][^\n\#"']*""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


class Draft:
    """A value of None removes its key."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home.triggers
        self._original = self._text = self._on_disk()
        self._data = parse_toml(self._text, str(self._path))
        self._named_since: list[tuple[Section, object]] = []

    def table(self, section: Section, name: str) -> dict[str, Any] | None:
        """As the file had it. It may be one that is wrong, and about to be corrected."""
        return next((each for each in self.tables(section) if each.get("name") == name), None)

    def tables(self, section: Section) -> list[dict[str, Any]]:
        tables = self._data.get(section)
        return (
            [each for each in tables if isinstance(each, dict)] if isinstance(tables, list) else []
        )

    def has(self, key: str) -> bool:
        return key in self._data

    def set_top(self, values: Mapping[str, object]) -> None:
        _, start, end = next(self._spans())
        document = tomlkit.parse(self._text[start:end])
        _assign(document, values)
        self._splice(start, end, document.as_string() + ("\n" if not end and self._text else ""))

    def set_in(self, header: Literal["webhook", "retention"], values: Mapping[str, object]) -> None:
        span = next((span[1:] for span in self._spans() if span[0] == header), None)
        start, end = span or self._append(header, f"[{header}]\n")
        document: Any = tomlkit.parse(self._text[start:end])
        _assign(document[header], values)
        self._splice(start, end, document.as_string())

    def set(self, section: Section, name: str, values: Mapping[str, object]) -> None:
        start, end = self._find(section, name) or self._append(section, f"[[{section}]]\n")
        document: Any = tomlkit.parse(self._text[start:end])
        _assign(document[section][0], {"name": name, **values})
        self._named_since.append((section, values.get("name", name)))
        self._splice(start, end, document.as_string())

    def remove(self, section: Section, name: str) -> None:
        if span := self._find(section, name):
            before, after = self._text[: span[0]], self._text[span[1] :]
            is_spaced = not before or before.endswith("\n\n")
            self._text = before + (after.removeprefix("\n") if is_spaced else after)

    def config(self) -> TriggersFile:
        """What the file would say. Raises ConfigError if it would be broken."""
        return parse_triggers(self._text, str(self._path))

    def save(self) -> bool:
        """False if someone else has edited the file meanwhile. Then start again from theirs."""
        self._home.create()
        with (self._home.run / "triggers.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._on_disk() != self._original:
                return False
            if self._text != self._original:
                write_atomically(self._path, self._text)
        return True

    def _on_disk(self) -> str:
        return read_text(self._path) if self._path.exists() else ""

    def _spans(self) -> Iterator[tuple[str | None, int, int]]:
        """Each table from its header to the end of its last value's line. The first is the top."""
        header, start, last = None, 0, None
        for token in _TOKEN.finditer(self._text):
            if token["header"]:
                yield header, start, self._line_end(last)
                header, start = token["header"], token.start()
            if not token["comment"]:
                last = token.end()
        yield header, start, self._line_end(last)

    def _line_end(self, position: int | None) -> int:
        return 0 if position is None else self._text.find("\n", position) + 1 or len(self._text)

    def _find(self, section: Section, name: str) -> tuple[int, int] | None:
        was_there = self.table(section, name) is not None
        if not was_there and (section, name) not in self._named_since:
            return None  # Or an import would read the whole text for each table that it adds.
        for header, start, end in self._spans():
            table = self._text[start:end]
            if header == section and name in table:
                match tomllib.loads(table)[section]:
                    case [{"name": found}] if found == name:
                        return start, end
        if was_there:
            raise self._unusual(section)
        return None

    def _append(self, section: str, header: str) -> tuple[int, int]:
        if self._data.get(section) is not None and all(s[0] != section for s in self._spans()):
            raise self._unusual(section)
        kept = self._text.rstrip("\n")
        self._text = f"{kept}\n\n{header}" if kept else header
        return len(self._text) - len(header), len(self._text)

    def _splice(self, start: int, end: int, text: str) -> None:
        ending = "" if text.endswith("\n") else "\n"
        self._text = self._text[:start] + text + ending + self._text[end:]

    def _unusual(self, section: str) -> ConfigError:
        return ConfigError(
            f"{self._path}: `{section}` is written inline, so it can't be edited in place",
            hint="edit it by hand, or give each table a header of its own",
        )


def _assign(table: Any, values: Mapping[str, object]) -> None:
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif repr(table.unwrap().get(key)) != repr(value):
            table[key] = _inline(value)


def _inline(value: object) -> object:
    if value is None:
        raise Invalid("TOML has no null, so only a whole key can be set to one")
    if isinstance(value, list):
        return [_inline(item) for item in value]
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table
