"""The JSON of an event, read only as far as it is needed and never converted."""

import binascii
import codecs
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Raw

from archond.errors import Invalid
from archond.model.base import new_id
from archond.model.pointer import header_in
from archond.model.values import as_value

T = TypeVar("T")

MAX_DEPTH = 100
MAX_FORM_FIELDS = 1000

_ANY = msgspec.json.Decoder(Raw)
_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])
_OPENING = re.compile(rb"[ \t\r\n]*([\[{]?)")
_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")
_STRAY_PERCENT = re.compile(rb"%(?![0-9a-fA-F]{2})")
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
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
    """A body and its headers. Raises Invalid if the body is not UTF-8."""

    def __init__(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        if not body.isascii():
            decode_text(body)
        body = body.removeprefix(codecs.BOM_UTF8)
        self._has_surrogates = _SURROGATE.search(body) is not None
        if self._has_surrogates:
            body = _SURROGATE_IN_CONTEXT.sub(lambda m: _HALF_CHARACTER if m[1] else m[0], body)
        self._body = body
        self._headers = headers or {}
        self._opened: dict[str, _Members] = {}

    @classmethod
    def of(cls, thing: object) -> "Document":
        return cls(msgspec.json.encode(thing))

    def check(self) -> None:
        """Raise Malformed unless the whole body is JSON."""
        self._members("")

    def decode(self, decoder: msgspec.json.Decoder[T]) -> T:
        return _decode(decoder, self._body)

    def get(self, reference: str) -> Raw | None:
        """The exact value at a JSON Pointer or in `header:NAME`, or None if it is missing."""
        if (header := header_in(reference)) is not None:
            return self._header(header)
        found = self._find(reference)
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
        """A part of this document, compact and with a life of its own."""
        compact = msgspec.json.format(value, indent=-1)
        if self._has_surrogates and _HALF_CHARACTER in compact:
            raise Inexact("holds half of a surrogate pair, which is not text")
        if len(compact) > 2 * MAX_DEPTH and _too_deep(compact):
            raise Inexact(f"is nested more than {MAX_DEPTH} deep")
        return Raw(compact)

    def _header(self, name: str) -> Raw | None:
        if name not in self._headers:
            return None
        try:
            return as_value(self._headers[name].encode("latin-1").decode())
        except UnicodeError as error:
            raise Inexact("is not UTF-8") from error

    def _find(self, pointer: str) -> Raw | None:
        if not pointer:
            return self.decode(_ANY)
        parent, key = _last_step(pointer)
        members = self._members(parent)
        if isinstance(members, dict):
            return members.get(key)
        if members and _INDEX.fullmatch(key) and int(key) < len(members):
            return members[int(key)]
        return None

    def _members(self, pointer: str) -> _Members:
        if pointer not in self._opened:
            value = self._find(pointer) if pointer else self._body
            self._opened[pointer] = None if value is None else _open(value)
        return self._opened[pointer]


def form_payload(headers: Mapping[str, str], body: bytes) -> bytes | None:
    """The JSON that GitHub, Gitea and Slack put in a form's only field, `payload`."""
    if not (body.startswith(b"payload=") and _is_form(headers)):
        return None
    field = body[len(b"payload=") :].partition(b"&")[0]
    if _STRAY_PERCENT.search(field):
        return None
    # Gitea's forms are decoded before they are authenticated, and urllib would spend seconds and
    # hundreds of megabytes on a large one. Quoted-printable is the same code with `=` for `%`.
    return binascii.a2b_qp(field.replace(b"=", b"%3D").translate(bytes.maketrans(b"%+", b"= ")))


def read_body(headers: Mapping[str, str], body: bytes) -> Document:
    """A delivery's JSON: the body, a form's `payload`, or else an object of the form's fields."""
    if (payload := form_payload(headers, body)) is not None:
        return Document(payload, headers)
    # curl calls whatever it posts a form, so a body that opens as JSON does is taken for JSON.
    if not _is_form(headers) or _opening(body.removeprefix(codecs.BOM_UTF8)):
        return Document(body, headers)
    try:
        fields = parse_qsl(
            decode_text(body), True, True, errors="strict", max_num_fields=MAX_FORM_FIELDS
        )
    except ValueError:
        return Document(body, headers)
    return Document(msgspec.json.encode(dict(fields)), headers)


def _is_form(headers: Mapping[str, str]) -> bool:
    return headers.get("content-type", "").lower().startswith("application/x-www-form-urlencoded")


def decode_text(body: bytes) -> str:
    try:
        return body.decode()
    except UnicodeDecodeError as error:
        raise Invalid("Body is not UTF-8") from error


def _decode(decoder: msgspec.json.Decoder[T], json: bytes | Raw) -> T:
    try:
        return decoder.decode(json)
    except msgspec.ValidationError as error:
        raise Malformed(f"invalid_payload: {error}"[:200]) from error
    except msgspec.DecodeError as error:
        raise Malformed("invalid_json") from error
    except RecursionError as error:
        raise Malformed("nested_too_deeply") from error


def _opening(json: bytes | Raw) -> bytes:
    found = _OPENING.match(memoryview(json))
    return bytes(found[1]) if found else b""


def _open(json: bytes | Raw) -> _Members:
    match _opening(json):
        case b"{":
            return _decode(_OBJECT, json)
        case b"[":
            return _decode(_ARRAY, json)
    _decode(_ANY, json)
    return None


@lru_cache(maxsize=4096)
def _last_step(pointer: str) -> tuple[str, str]:
    parent, _, token = pointer.rpartition("/")
    return parent, token.replace("~1", "/").replace("~0", "~")


def _too_deep(json: bytes) -> bool:
    brackets = _STRING.sub(b"", json).translate(bytes.maketrans(b"{}", b"[]"), _NOT_BRACKETS)
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")  # Peels off the innermost level.
    return bool(brackets)
