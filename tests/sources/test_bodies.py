import gzip
import json
import tracemalloc
import zlib
from contextlib import suppress
from urllib.parse import urlencode

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.errors import Invalid, TooLarge
from archond.sources.bodies import MAX_BODY_BYTES, read_body, unpacked
from archond.sources.document import Document, Inexact, Malformed
from archond.sources.interface import Delivery
from archond.sources.schemes import SCHEMES
from archond.sources.verifier import Refused, sign, verify

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=b"
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress}
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
names = st.text("abcé_ ", min_size=1)


def read(content_type, body, packing=None):
    headers = {"content-type": content_type} | ({"content-encoding": packing} if packing else {})
    return json.loads(bytes(read_body(headers, body).get("")))


def multipart(**parts):
    request = httpx.Request("POST", "http://host", **parts)
    return request.headers["content-type"], request.read()


@pytest.mark.parametrize(
    ("content_type", "body", "wanted"),
    [
        ("application/json", b"", ""),
        ("application/cloudevents+json", b'[{"a": 1}]', [{"a": 1}]),
        ("application/json; charset=ISO-8859-1", '{"a": "é"}'.encode("latin-1"), {"a": "é"}),
        ('application/json;Charset="utf-16"', '{"a": "é"}'.encode("utf-16"), {"a": "é"}),
        ("text/plain; charset=UTF-8", b'\xef\xbb\xbf{"a": 1}', {"a": 1}),
        ("text/plain", b"[ALERT] a=b\n", "[ALERT] a=b\n"),
        ("", b"[1]", [1]),
        ("application/xml", b'<a b="c"/>', '<a b="c"/>'),
        ("application/x-ndjson", b'{"a":1}\r\n\r\n{"a":2}\r\n', [{"a": 1}, {"a": 2}]),
        (FORM, b"backup done", "backup done"),
        (FORM, b"a=1&a=2", {"a": "1"}),
        (FORM, b"payload=[ALERT]+hot&room=2", {"payload": "[ALERT] hot", "room": "2"}),
        (FORM, b'room=2&payload={"a":"100%"}', {"a": "100%"}),
        (FORM.upper(), b"a=1+2&flag&", {"a": "1 2", "flag": ""}),
        (f"{FORM}; charset=windows-1252", b"a=%E9", {"a": "é"}),
        (f"{FORM}; charset=windows-1252", b"payload=%5B%22%E9%22%5D", ["é"]),
    ],
)
@pytest.mark.parametrize("packing", [None, *PACKERS])
def test_each_type_is_read_alike_packed_or_not(content_type, body, wanted, packing):
    assert read(content_type, PACKERS[packing](body) if packing else body, packing) == wanted


@pytest.mark.parametrize("file_name", [None, "payload.json"])
def test_the_payload_beside_a_picture_is_the_event(file_name):
    picture = ("thumb.jpg", bytes(range(256)) * 1000, "image/jpeg")
    event = (file_name, '{"title": "Amélie"}', "application/json")
    assert read(*multipart(files={"thumb": picture, "payload": event})) == {"title": "Amélie"}


def test_a_payload_that_is_no_json_is_a_field_like_any_other():
    assert read(*multipart(data={"payload": ["on", "off"]}, files={"a": b""})) == {"payload": "on"}


@quick
@given(fields=st.dictionaries(names, st.text(), min_size=1))
def test_both_kinds_of_form_and_a_query_give_the_same_fields(fields):
    assert read(*multipart(data=fields, files={"file": b"\xff"})) == fields
    assert read(FORM, urlencode(fields).encode()) == fields
    document = Document(b"null", query=urlencode([*fields.items(), *dict.fromkeys(fields).items()]))
    assert {name: json.loads(bytes(document.get(f"query:{name}"))) for name in fields} == fields


@pytest.mark.parametrize(
    ("content_type", "body", "packing", "cause"),
    [
        ("application/json", b"{}", "gzip", "not valid gzip"),
        ("application/json", gzip.compress(b"{}")[:-4], "gzip", "not valid gzip"),
        ("application/json", zlib.compress(b"{}")[:-4], "deflate", "not valid deflate"),
        ("application/json", b"{}", "br", "packed with br"),
        ("text/plain; charset=zlib", b"a", None, "can't be read as ZLIB"),
        ("text/plain", b"\xff", None, "not UTF-8"),
        (FORM, b"a=%FF", None, "not UTF-8"),
        (FORM, b"a=1&" * 1000, None, "over 1,000 fields"),
        (*multipart(files=[("a", b"")] * 1001), None, "over 1,000 fields"),
        (MULTIPART, b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1', None, "not valid"),
        ("multipart/form-data", b"a", None, "not valid multipart"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else str(value)[:20],
)
def test_a_body_that_can_not_be_read_names_the_cause(content_type, body, packing, cause):
    with pytest.raises(Invalid, match=cause):
        read(content_type, body, packing)


@quick
@given(
    content_type=st.sampled_from([FORM, MULTIPART, "text/plain;charset=utf-16", "a/x-ndjson"]),
    pieces=st.lists(
        st.binary(max_size=5)
        | st.sampled_from([b"--b\r\n", b"\r\n", b"Content-Disposition: form-data", b"\r\n--b--"])
    ),
)
def test_any_bytes_are_read_or_refused(content_type, pieces):
    with suppress(Invalid, Malformed, Inexact):
        assert read_body({"content-type": content_type}, b"".join(pieces)).get("") is not None


def test_a_bomb_is_unpacked_no_further_than_the_limit():
    headers, full = {"content-encoding": "gzip"}, gzip.compress(bytes(MAX_BODY_BYTES), 1)
    assert len(unpacked(headers, full)) == MAX_BODY_BYTES
    bomb = full * 100
    tracemalloc.start()
    with pytest.raises(TooLarge, match="unpacks to over 32 MiB"):
        unpacked(headers, bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * MAX_BODY_BYTES


def test_a_signature_covers_the_packed_or_the_unpacked_body():
    def check(body, signed):
        headers = sign(SCHEMES["github"], "key", signed, "id", 0) | {"content-encoding": "gzip"}
        verify(SCHEMES["github"], ["key"], Delivery(headers, body), 0)

    packed = gzip.compress(b"{}")
    check(packed, packed)
    check(packed, b"{}")
    for body, signed in [
        (packed, b"[]"),
        (b"junk", b""),
        (gzip.compress(bytes(10**6)), bytes(10**6)),
    ]:
        with pytest.raises(Refused):
            check(body, signed)
