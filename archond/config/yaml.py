"""YAML as JSON-like data, by the 1.2 core schema and within limits.

libyaml does the parsing, far faster than a parser in Python. The values are built
here from its events, because the libraries' own builders read `no` as false or `12:30` as 750,
and put no bound on aliases or nesting.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from archond.config.files import read_text
from archond.errors import ConfigError
from archond.model.pointer import KeyPath

MAX_DEPTH = 64
MAX_ALIASED = 4_000_000
"""How much aliases may add to a document, in characters."""
_VALUE_SIZE = 16
"""What any value counts for beside its text, so that empty ones are not free."""


_WORDS: dict[str, object] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,4000})|(?P<based>0o[0-7]{1,2000}|0x[0-9a-fA-F]{1,2000})"
    r"|(?P<float>[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)
_SYNTAX_HINT = "check the indentation, and quote text that holds `: ` or starts with a symbol"
_ESCAPE_HINT = r"use single quotes for a backslash, and \U0001F600 for a character beyond \uFFFF"
_SLIPS = {
    r"^ *\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space with an ordinary one",
    "^```": "remove the Markdown code fence",
}
"""What editors and pasting leave on a line, hard to see or to tell from libyaml's words."""
_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_CORE}str")
_TAGS = {
    None,
    *_TEXT_TAGS,
    *(_CORE + tag for tag in ("int", "float", "bool", "null", "seq", "map")),
}


class YamlError(ConfigError):
    def __init__(self, where: str, line: int, problem: str, hint: str) -> None:
        super().__init__(f"{where}:{line}: {problem}", hint=hint)
        self.line = line
        self.problem = problem


def read_yaml(path: Path) -> object:
    """A file's one document, or None if it has none. Keys are always strings."""
    return parse_yaml(read_text(path), where=str(path))


def parse_yaml(text: str, *, where: str) -> object:
    return _Builder(text, where, None).document()


def find_lines(text: str) -> dict[KeyPath, int]:
    """The line of each key and list item, in a text that `parse_yaml` has accepted."""
    lines: dict[KeyPath, int] = {(): 1}
    _Builder(text, "", lines).document()
    return lines


def _plain(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    if number["decimal"] or number["based"]:
        return int(text, 10 if number["decimal"] else 0)
    return float(text if number["float"] else text.replace(".", ""))


class _Builder:
    def __init__(self, text: str, where: str, lines: dict[KeyPath, int] | None) -> None:
        self._text, self._where, self._lines = text, where, lines
        self._next: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, tuple[object, int, int]] = {}
        self._size = self._aliased = self._deepest = 0

    def document(self) -> object:
        try:
            self._next()
            if isinstance(self._next(), yaml.StreamEndEvent):
                return None
            value = self._value(self._next(), ())
            self._next()
            event = self._next()
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            began = (
                f" {error.context} at line {mark.line + 1}" if (mark := error.context_mark) else ""
            )
            hint = _ESCAPE_HINT if "escape" in str(error.problem) else self._hint_at(line)
            raise YamlError(self._where, line, f"bad YAML: {error.problem}{began}", hint) from error
        except yaml.reader.ReaderError as error:
            line = self._text.encode().count(b"\n", 0, error.position) + 1
            hint = "remove it, or write it as an escape in double quotes"
            raise YamlError(self._where, line, "bad YAML: a control character", hint) from error
        if not isinstance(event, yaml.StreamEndEvent):
            raise self._error(event, "a second YAML document", "give it a file of its own")
        return value

    def _hint_at(self, line: int) -> str:
        """A slip often shows only on the line after it."""
        near = "\n".join(self._text.split("\n")[max(0, line - 2) : line])
        slips = (hint for slip, hint in _SLIPS.items() if re.search(slip, near, re.MULTILINE))
        return next(slips, _SYNTAX_HINT)

    def _value(self, event: Any, place: KeyPath) -> object:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, place)
        if event.tag not in _TAGS:
            raise self._error(
                event, f"unknown YAML tag {event.tag}", "remove it, or quote the text"
            )
        if event.anchor is None:
            return self._build(event, place)
        size, deepest, self._deepest = self._size, self._deepest, len(place)
        value = self._build(event, place)
        self._anchors[event.anchor] = value, self._size - size, self._deepest - len(place)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, place: KeyPath) -> object:
        if event.anchor not in self._anchors:
            hint = "finish the anchored value before using it, or quote the text"
            raise self._error(event, f"unknown alias *{event.anchor}", hint)
        value, size, depth = self._anchors[event.anchor]
        self._descend(event, len(place) + depth)
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            problem = f"aliases expand to more than {MAX_ALIASED:,} characters"
            raise self._error(event, problem, "use fewer aliases of aliases")
        return value

    def _build(self, event: Any, place: KeyPath) -> object:
        self._size += _VALUE_SIZE
        if type(event) is yaml.ScalarEvent:
            self._size += len(event.value)
            is_text = event.tag in _TEXT_TAGS if event.tag else event.style
            return event.value if is_text else _plain(event.value)
        self._descend(event, len(place) + 1)
        return self._mapping(place) if type(event) is yaml.MappingStartEvent else self._list(place)

    def _list(self, place: KeyPath) -> list[object]:
        items: list[object] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, self._enter(event, place, len(items))))
        return items

    def _mapping(self, place: KeyPath) -> dict[str, object]:
        own: dict[str, object] = {}
        merged: dict[str, object] = {}
        while type(key := self._next()) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                raise self._error(
                    key, "a key that is not text", "quote text that starts with { or ["
                )
            if key.value in own:
                raise self._error(key, f"the key {key.value!r} appears twice", "keep one")
            self._size += len(key.value)
            value = self._value(self._next(), self._enter(key, place, key.value))
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for other in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise self._error(key, "`<<` merges only mappings", "write `<<: *anchor`")
                merged |= other
        return merged | own if merged else own

    def _enter(self, event: Any, place: KeyPath, key: str | int) -> KeyPath:
        place = (*place, key)
        if self._lines is not None:
            self._lines[place] = event.start_mark.line + 1
        return place

    def _descend(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} deep", "flatten it")

    def _error(self, event: Any, problem: str, hint: str) -> YamlError:
        return YamlError(self._where, event.start_mark.line + 1, problem, hint)
