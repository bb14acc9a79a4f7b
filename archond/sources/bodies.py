"""A delivery's body as JSON, whatever type and encoding its sender gave it."""

import binascii
import codecs
import re
from collections.abc import Iterator, Mapping
from io import BytesIO
from urllib.parse import parse_qsl

import msgspec

from archond.errors import Invalid, TooLarge
from archond.sources.document import Document, Malformed, decode_text, opening

MAX_BODY_BYTES = 32 * 2**20
"""As it is sent, and also once it is unpacked."""
MAX_FORM_FIELDS = 1000

_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"
_JSON_LINES = ("/x-ndjson", "/ndjson", "/jsonl", "/jsonlines")
_PACKINGS = ("gzip", "x-gzip", "deflate")
OTHER_PACKINGS = ("br", "zstd", "snappy", "compress")
_PIECE_BYTES = 64 * 1024
_CHARSET = re.compile(r'; *charset="?([\w.:-]+)', re.IGNORECASE)
_STRAY_PERCENT = re.compile(rb"%(?![0-9a-fA-F]{2})")
_LINE_BREAKS = re.compile(rb"\n\s*")


def read_body(headers: Mapping[str, str], body: bytes, query: str = "") -> Document:
    """Raises Invalid or TooLarge if the body can't be unpacked, or is not the text that it says."""
    if "content-encoding" in headers:
        if (packing := _packing(headers)) in OTHER_PACKINGS:
            raise Invalid(f"Body is packed with {packing}: send it as it is, or with gzip")
        body = unpacked(headers, body)
    if not body or headers.get("content-type") != "application/json":
        body = _as_json(headers, body)
    return Document(body, headers, query)


def is_packed(headers: Mapping[str, str]) -> bool:
    return "content-encoding" in headers and _packing(headers) in _PACKINGS


def is_slow_to_read(headers: Mapping[str, str]) -> bool:
    """Even when it is short: it may unpack to any size, or need a large library to be loaded."""
    return is_packed(headers) or _media_type(headers) == _MULTIPART


def is_form(headers: Mapping[str, str]) -> bool:
    return _media_type(headers) == _FORM


def unpacked(headers: Mapping[str, str], body: bytes, limit: int = MAX_BODY_BYTES) -> bytes:
    """The work stops at `limit`, so a compression bomb costs no more than any other large body."""
    if not (body and is_packed(headers)):
        return body
    import gzip
    import zlib

    try:
        if _packing(headers) == "deflate":
            stream = zlib.decompressobj()
            content = stream.decompress(body, limit + 1)
            if len(content) <= limit and not stream.eof:
                raise EOFError
        else:
            content = gzip.GzipFile(fileobj=BytesIO(body)).read(limit + 1)
    except (zlib.error, gzip.BadGzipFile, EOFError) as error:
        raise Invalid(f"Body is not valid {_packing(headers)}") from error
    if len(content) > limit:
        raise TooLarge(f"Body unpacks to over {limit // 2**20} MiB")
    return content


def form_payload(headers: Mapping[str, str], body: bytes) -> bytes | None:
    """The JSON that GitHub, Gitea and Slack put in a form's only field, `payload`."""
    if not (body.startswith(b"payload=") and is_form(headers)):
        return None
    field = body[len(b"payload=") :].partition(b"&")[0]
    if _STRAY_PERCENT.search(field):
        return None
    # Gitea's forms are decoded before they are authenticated, and urllib would spend seconds and
    # hundreds of megabytes on a large one. Quoted-printable is the same code with `=` for `%`.
    return binascii.a2b_qp(field.replace(b"=", b"%3D").translate(bytes.maketrans(b"%+", b"= ")))


def _packing(headers: Mapping[str, str]) -> str:
    return headers["content-encoding"].lower()


def _media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _as_json(headers: Mapping[str, str], body: bytes) -> bytes:
    media_type, content_type = _media_type(headers), headers.get("content-type", "")
    if not body:
        return b'""'
    if media_type == _MULTIPART:
        return _multipart_as_json(content_type, body)
    charset = _charset(content_type)
    # Gitea signs this field alone, so no charset may make the rest of its form count.
    if (payload := form_payload(headers, body)) and opening(payload) == b"{":
        return _in_utf8(payload, charset)
    body = _in_utf8(body, charset).removeprefix(codecs.BOM_UTF8)
    if media_type.endswith(_JSON_LINES):
        return b"[%b]" % _LINE_BREAKS.sub(b",", body.strip())
    # curl calls whatever it posts a form, and Amazon's SNS calls its JSON plain text.
    if media_type.endswith("json") or _is_meant_as_json(body):
        return body
    text = decode_text(body)
    fields = _form_fields(text, charset) if media_type == _FORM else []
    return _form_as_json(fields) if fields else msgspec.json.encode(text)


def _is_meant_as_json(body: bytes) -> bool:
    """What opens as an object is, even if it is broken. A text may well open with "[ALERT]"."""
    if opening(body) == b"{":
        return True
    try:
        Document(body).check()
    except Malformed:
        return False
    return True


def _form_as_json(fields: list[tuple[str, bytes]]) -> bytes:
    """The JSON in `payload`, or else an object. As in a query, a name's first value counts."""
    first: dict[str, bytes] = {}
    for name, value in fields:
        first.setdefault(name, value)
    if (payload := first.get("payload")) and _is_meant_as_json(payload):
        return payload
    return msgspec.json.encode({name: decode_text(value) for name, value in first.items()})


def _form_fields(text: str, charset: str) -> list[tuple[str, bytes]]:
    """Empty for a text that is no form."""
    if text.count("&") >= MAX_FORM_FIELDS:
        raise Invalid(f"The form has over {MAX_FORM_FIELDS:,} fields")
    if "=" not in text:
        return []
    try:
        fields = parse_qsl(text, keep_blank_values=True, encoding=charset, errors="strict")
        return [(name, value.encode()) for name, value in fields]
    except UnicodeError as error:
        raise Invalid(f"The form is not {charset}") from error


def _charset(content_type: str) -> str:
    found = _CHARSET.search(content_type)
    return found[1].upper() if found else "UTF-8"


def _in_utf8(content: bytes, charset: str) -> bytes:
    if charset in ("UTF-8", "US-ASCII"):
        return content
    try:
        return content.decode(charset).encode()
    except (UnicodeError, LookupError) as error:
        raise Invalid(f"Body can't be read as {charset[:40]}") from error


def _multipart_as_json(content_type: str, body: bytes) -> bytes:
    try:
        fields = list(_multipart_fields(content_type, body))
    except ValueError as error:
        raise Invalid(f"Body is not valid {_MULTIPART}") from error
    return _form_as_json(fields)


def _multipart_fields(content_type: str, body: bytes) -> Iterator[tuple[str, bytes]]:
    """Files, such as a picture beside the event, are passed over. Raises ValueError."""
    from werkzeug.http import parse_options_header
    from werkzeug.sansio import multipart

    boundary = parse_options_header(content_type)[1].get("boundary", "")
    decoder = multipart.MultipartDecoder(boundary.encode("latin-1"))
    unread, count = BytesIO(body), 0
    while not isinstance(event := decoder.next_event(), multipart.Epilogue):
        if isinstance(event, multipart.NeedData):
            decoder.receive_data(unread.read(_PIECE_BYTES) or None)
        elif isinstance(event, multipart.Field | multipart.File):
            if (count := count + 1) > MAX_FORM_FIELDS:
                raise Invalid(f"The form has over {MAX_FORM_FIELDS:,} fields")
            part, content = event, BytesIO()
            is_kept = isinstance(part, multipart.Field) or part.name == "payload"
        elif isinstance(event, multipart.Data) and is_kept:
            content.write(event.data)
            if not event.more_data:
                charset = _charset(part.headers.get("content-type", ""))
                yield part.name or "", _in_utf8(content.getvalue(), charset)
