"""The JSON of an event, read only as far as it is needed and never converted."""

import codecs
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from io import BytesIO
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Raw

from archond.errors import Invalid
from archond.model.base import new_id
from archond.model.nesting import is_too_deep, pieces_of
from archond.model.pointer import field_in, header_in, pointer_step, query_in
from archond.model.values import as_value

T = TypeVar("T")

MAX_DEPTH = 100
"""Of a value that is mapped or compared."""
MAX_HALF_CHARACTERS = 10_000

_OPENED_WHOLE_BYTES = 64 * 1024
"""Listing an array's or an object's members serves many pointers in one pass, but takes up to
thirty times its size. In a longer body, each pointer makes a pass that keeps only its own value."""
_HIGHEST_PICKED_INDEX = 10_000

_ANY = msgspec.json.Decoder(Raw)
_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])
_OPENING = re.compile(rb"[ \t\r\n]*([\[{]?)")
_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")
_NO_FIELD_NAME = re.compile(r'["\\\x00-\x1f]')
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_SURROGATE_IN_CONTEXT = re.compile(
    rb"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)

# JavaScript senders cut strings in the middle of a character, which msgspec won't read past. Each
# half character is swapped for this mark, so that only the values which hold one are refused.
_HALF_CHARACTER = new_id().encode()

_Members = dict[str, Raw] | list[Raw] | None


class Malformed(Exception):
    """The body is not the JSON that was expected. The message is a receipt's reason."""


class Inexact(Exception):
    """A value is there, but can't reach a step as it was sent. The message says what it holds."""


class Document:
    """A body, its headers and the query of its address. Raises Invalid if the body is not UTF-8."""

    def __init__(
        self, body: bytes, headers: Mapping[str, str] | None = None, query: str = ""
    ) -> None:
        if not body.isascii():
            _require_utf8(body)
        body = body.removeprefix(codecs.BOM_UTF8)
        self._body = _mark_half_characters(body) if _SURROGATE.search(body) else body
        self._has_surrogates = self._body is not body
        self._is_too_deep = is_too_deep(body)
        self._headers = headers or {}
        self._query = query
        self._opened: dict[str, _Members] = {}
        self._picked: dict[str, Raw | None] = {}

    @classmethod
    def of(cls, thing: object) -> "Document":
        return cls(msgspec.json.encode(thing))

    def check(self) -> None:
        """Raise Malformed unless the whole body is JSON."""
        if len(self._body) > _OPENED_WHOLE_BYTES:
            self._find("")
        else:
            self._members("")

    def decode(self, decoder: msgspec.json.Decoder[T]) -> T:
        return _decode(decoder, self._json)

    def get(self, reference: str) -> Raw | None:
        """The exact value at a reference, as `model/pointer.py` has them. None if missing."""
        if (header := header_in(reference)) is not None:
            return _from_latin1(self._headers.get(header))
        if (parameter := query_in(reference)) is not None:
            return _from_latin1(self._parameters.get(parameter.encode().decode("latin-1")))
        dotted = field_in(reference)
        found = self._find(reference) if dotted is None else self._find_dotted(dotted)
        return None if found is None else self.exact(found)

    def items(self, pointer: str) -> list["Document"] | None:
        """The elements of the array at `pointer`, or None if no array is there."""
        members = self._members(pointer)
        if not isinstance(members, list):
            return None
        items = [Document(bytes(member)) for member in members]
        for item in items:
            item._has_surrogates = self._has_surrogates
        return items

    def exact(self, value: Raw) -> Raw:
        """A part of this document, as a compact copy that does not keep the body in memory."""
        compact = msgspec.json.format(value, indent=-1)
        if self._has_surrogates and _HALF_CHARACTER in compact:
            raise Inexact("holds half of a surrogate pair, which is not text")
        if is_too_deep(compact, MAX_DEPTH):
            raise Inexact(f"is nested more than {MAX_DEPTH} deep")
        return Raw(compact)

    @property
    def _json(self) -> bytes:
        """The body, for a decoder."""
        if self._is_too_deep:
            raise Malformed("nested_too_deeply")
        return self._body

    @cached_property
    def _parameters(self) -> dict[str, str]:
        return query_values(self._query)

    def _find(self, pointer: str) -> Raw | None:
        if not pointer:
            return self.decode(_ANY)
        parent, key = _last_step(pointer)
        if len(self._body) > _OPENED_WHOLE_BYTES and _can_pick(key):
            if pointer not in self._picked:
                holder = self._find(parent) if parent else self._json
                self._picked[pointer] = None if holder is None else _pick(holder, key)
            return self._picked[pointer]
        members = self._members(parent)
        if isinstance(members, dict):
            return members.get(key)
        if members and _INDEX.fullmatch(key) and int(key) < len(members):
            return members[int(key)]
        return None

    def _find_dotted(self, name: str) -> Raw | None:
        """As adnanh/webhook does: a dot parts two keys, unless all that is left is one key."""
        parent = ""
        if opening(self._body) == b"[":
            first, dot, name = name.partition(".")
            if first != "root" or not dot:
                return self._find("") if first == "root" else None
        while (found := self._find(parent + pointer_step(name))) is None and "." in name:
            first, _, name = name.partition(".")
            parent += pointer_step(first)
        return found

    def _members(self, pointer: str) -> _Members:
        if pointer not in self._opened:
            value = self._find(pointer) if pointer else self._json
            self._opened[pointer] = None if value is None else _open(value)
        return self._opened[pointer]


def query_values(query: str) -> dict[str, str]:
    """The first value of each parameter. Like a header's, it is its bytes read as Latin-1."""
    return dict(reversed(parse_qsl(query, keep_blank_values=True, encoding="latin-1")))


def decode_text(body: bytes) -> str:
    try:
        return body.decode()
    except UnicodeDecodeError as error:
        raise Invalid("Body is not UTF-8") from error


def _from_latin1(sent: str | None) -> Raw | None:
    try:
        return None if sent is None else as_value(sent.encode("latin-1").decode())
    except UnicodeError as error:
        raise Inexact("is not UTF-8") from error


def _require_utf8(body: bytes) -> None:
    try:
        for _ in codecs.iterdecode(pieces_of(body), "utf-8"):
            pass
    except UnicodeDecodeError as error:
        raise Invalid("Body is not UTF-8") from error


def _mark_half_characters(body: bytes) -> bytes:
    """Gives `body` itself if it has none."""
    marked, view, end = BytesIO(), memoryview(body), 0
    halves = (found for found in _SURROGATE_IN_CONTEXT.finditer(body) if found[1])
    for count, half in enumerate(halves):
        if count == MAX_HALF_CHARACTERS:
            raise Invalid(f"Body has over {MAX_HALF_CHARACTERS:,} halves of surrogate pairs")
        marked.writelines((view[end : half.start()], _HALF_CHARACTER))
        end = half.end()
    if not end:
        return body
    marked.write(view[end:])
    return marked.getvalue()


def _decode(decoder: msgspec.json.Decoder[T], json: bytes | Raw) -> T:
    try:
        return decoder.decode(json)
    except msgspec.ValidationError as error:
        raise Malformed(f"invalid_payload: {error}"[:200]) from error
    except msgspec.DecodeError as error:
        raise Malformed("invalid_json") from error


def opening(json: bytes | Raw) -> bytes:
    """The bracket that it starts with, if any."""
    found = _OPENING.match(memoryview(json))
    return bytes(found[1]) if found else b""


def _open(json: bytes | Raw) -> _Members:
    match opening(json):
        case b"{":
            return _decode(_OBJECT, json)
        case b"[":
            return _decode(_ARRAY, json)
    _decode(_ANY, json)
    return None


def _can_pick(key: str) -> bool:
    is_far = _INDEX.fullmatch(key) and int(key) > _HIGHEST_PICKED_INDEX
    return not (is_far or _NO_FIELD_NAME.search(key))


def _pick(json: bytes | Raw, key: str) -> Raw | None:
    """One member of an array or an object. A struct's decoder skips what it has no field for."""
    bracket = opening(json)
    if bracket == b"{" or (bracket == b"[" and _INDEX.fullmatch(key)):
        member: Raw = _decode(_picker(key, in_array=bracket == b"["), json).member
        return member or None
    _decode(_ANY, json)
    return None


@lru_cache(maxsize=1024)
def _picker(key: str, *, in_array: bool) -> msgspec.json.Decoder[Any]:
    before = [f"before_{index}" for index in range(int(key) if in_array else 0)]
    fields = [(name, Raw, Raw()) for name in (*before, "member")]
    kind = msgspec.defstruct("Picked", fields, array_like=in_array, rename={"member": key})
    return msgspec.json.Decoder(kind)


@lru_cache(maxsize=4096)
def _last_step(pointer: str) -> tuple[str, str]:
    parent, _, token = pointer.rpartition("/")
    return parent, token.replace("~1", "/").replace("~0", "~")
