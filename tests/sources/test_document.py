import json
from urllib.parse import quote_plus

import jsonpointer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.errors import Invalid
from archond.model.nesting import MAX_NESTING
from archond.sources import document
from archond.sources.bodies import form_payload, read_body
from archond.sources.document import (
    MAX_DEPTH,
    Document,
    Inexact,
    Malformed,
)

quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)
keys = st.sampled_from(["a", "", "0", "1", "01", "-", "a/b", "m~n", "~1", "é", '"'])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
)
FORM = {"content-type": "application/x-www-form-urlencoded; charset=utf-8"}


@pytest.fixture(autouse=True, params=["short", "long"], scope="module")
def length(request):
    """Every body is also read as a long one is: pointer by pointer, and in pieces."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "long":
            patch.setattr(document, "_OPENED_WHOLE_BYTES", 0)
            patch.setattr("archond.model.nesting._PIECE_BYTES", 3)
        yield


def at(body, pointer):
    found = Document(body).get(pointer)
    return None if found is None else bytes(found)


@quick
@given(value=values, path=st.lists(keys, max_size=3), indent=st.sampled_from([None, 2]))
def test_pointers_agree_with_a_reference_library(value, path, indent):
    pointer = jsonpointer.JsonPointer.from_parts(path)
    found = at(json.dumps(value, indent=indent).encode(), pointer.path)
    missing = expected = object()
    parent = jsonpointer.JsonPointer.from_parts(path[:-1]).resolve(value, None)
    # The library lets a pointer index into a string, and gives a token for `-`.
    if not path or isinstance(parent, dict) or (isinstance(parent, list) and path[-1] != "-"):
        expected = pointer.resolve(value, missing)
    assert (missing if found is None else json.loads(found)) == expected


@pytest.mark.parametrize(
    "text",
    ["9007199254740993", "0.10", "1e400", "-0", "9" * 5000, "null", r'"\u0000"', r'"\ud83d\ude00"'],
)
def test_a_value_keeps_every_digit(text):
    assert at(f'{{"a": [{text} ]}}'.encode(), "/a/0") == text.encode()


def test_a_byte_order_mark_is_passed_over():
    assert at(b'\xef\xbb\xbf\r\n{"a": 1}\r\n', "/a") == b"1"


@pytest.mark.parametrize("half", [r"\ud83d", r"x\uDE00", r"\\\ud83d", r"\ud83d\ud83d\ude00"])
def test_half_a_character_spoils_only_the_values_that_hold_it(half):
    body = rf'{{"cut": ["{half}"], "{half}": 1, "text": "\\ud83d \ud83d\ude00"}}'.encode()
    assert json.loads(at(body, "/text")) == "\\ud83d 😀"
    for pointer in ("", "/cut", "/cut/0"):
        with pytest.raises(Inexact, match="surrogate"):
            at(body, pointer)
    with pytest.raises(Inexact, match="surrogate"):
        Document(body).items("/cut")[0].get("")


def test_depth_is_limited_only_for_what_is_mapped():
    def nested(depth):
        return b'{"id": "[[[", "deep": ' + b'[{"[":' * depth + b"1" + b"}]" * depth + b"}"

    assert at(nested(MAX_DEPTH // 2), "/deep").count(b"{") == MAX_DEPTH // 2
    assert at(nested(MAX_DEPTH), "/id") == b'"[[["'
    with pytest.raises(Inexact, match="nested more than"):
        at(nested(MAX_DEPTH // 2), "")


@pytest.mark.parametrize("width", [1, 1000])
def test_a_body_may_be_nested_up_to_the_limit_and_no_further(width):
    def nested(depth):
        wide = b",".join([b'{"\\"[": []}'] * width)
        return b'{"id": 1, "wide": [%b], "deep": %b%b}' % (wide, b"[" * depth, b"]" * depth)

    assert at(nested(MAX_NESTING - 1), "/id") == b"1"
    for depth in (MAX_NESTING, 100_000):
        for read in (Document.check, lambda document: document.get("/id")):
            with pytest.raises(Malformed, match="nested_too_deeply"):
                read(Document(nested(depth)))


@pytest.mark.parametrize("body", [b"", b"{", b'{"a":NaN}', b"{} {}", b"a=1", b'{"a":[01]}'])
def test_what_is_not_json_is_malformed(body):
    with pytest.raises(Malformed, match="invalid_json"):
        Document(body).check()


@pytest.mark.parametrize("body", [b'{"a":"\xe9"}', "{}".encode("utf-16"), b'"\xed\xa0\x80"'])
def test_what_is_not_utf8_is_refused(body):
    with pytest.raises(Invalid, match="Body is not UTF-8"):
        Document(body)


@pytest.mark.parametrize(
    "body",
    [
        b"payload=%7B%22ref%22%3A%22a+%C3%A9%2B%22%7D",
        b"ref=a+%C3%A9%2B&empty=",
        '{"ref": "a é+"}'.encode(),
    ],
)
def test_a_form_is_read_as_json(body):
    assert json.loads(bytes(read_body(FORM, body).get("/ref"))) == "a é+"


@quick
@given(
    payload=st.binary() | st.text("=%+& _\r\n3D").map(str.encode),
    safe=st.sampled_from(["", "= \r\n"]),
)
def test_a_forms_payload_is_decoded_as_urllib_encodes_it(payload, safe):
    assert form_payload(FORM, f"payload={quote_plus(payload, safe)}&other=1".encode()) == payload


def test_a_header_is_text_only_if_it_is_utf8():
    document = Document(b"null", {"x-name": "é".encode().decode("latin-1"), "x-odd": "\xe9"})
    assert json.loads(bytes(document.get("header:X-Name"))) == "é"
    assert document.get("header:X-Other") is None
    with pytest.raises(Inexact):
        document.get("header:x-odd")
