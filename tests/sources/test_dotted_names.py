import pytest

from archond.sources.document import Document


@pytest.mark.parametrize(
    ("body", "name", "found"),
    [
        ({"app": {"kind": 1}}, "app.kind", b"1"),
        ({"app.kind": 2, "app": {"kind": 1}}, "app.kind", b"2"),
        ({"a/b": [{"c.d": 3}]}, "a/b.0.c.d", b"3"),
        ({"a.b": {"c": 4}}, "a.b.c", None),
        ({"root": [5]}, "root.0", b"5"),
        ([{"event": 6}], "root.0.event", b"6"),
        ([7], "root", b"[7]"),
        ([8], "0", None),
        ("", "a.b", None),
    ],
)
def test_a_dot_parts_two_keys_unless_the_rest_is_one(body, name, found):
    value = Document.of(body).get(f"field:{name}")
    assert (value and bytes(value)) == found
