import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archond.config.yaml import YamlError, find_lines, parse_yaml, read_yaml


def parse(text):
    return parse_yaml(text, where="f.yaml")


def test_scalars_follow_the_core_schema():
    words = ["yes", "no", "on", "off", "12:30", "2027-01-01", "1_000", "0b1", "1.2.3"]
    assert parse(f"%YAML 1.1\n---\n[{', '.join(words)}]") == words
    assert parse(
        "[010, 0o10, 0x1f, 1e3, -.inf, True, ~, '1', !!str 1, 123456789012345678901234]"
    ) == [*(10, 8, 31, 1000.0, float("-inf"), True, None, "1", "1", 123456789012345678901234)]
    assert parse("1: {url: http://a/b?c}") == {"1": {"url": "http://a/b?c"}}
    assert parse("# nothing") is None


def test_aliases_and_merges():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {z: 3, <<: [*a, *b]}"
    assert parse(text)["c"] == {"x": 1, "y": 1, "z": 3}


def chain(template, length):
    return "a0: &a0 x\n" + "".join(
        f"a{n + 1}: &a{n + 1} {template % {'n': n}}\n" for n in range(length)
    )


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("a: 1\na: 2", 2, "appears twice"),
        ("a: [1\nb: 2", 2, "bad YAML"),
        ("a: 1\nb: \x00", 2, "control character"),
        ("a: 1\n---\nb: 2", 2, "second YAML document"),
        ("a: !!python/object/apply:os.system [x]", 1, "unknown YAML tag"),
        ("a: &a [*a]", 1, "unknown alias"),
        (r'a: "\ud83d\ude00"', 1, "U0001F600"),
        ("a:\n\tb: 1", 2, "not tabs"),
        ("a:\xa0x\nb: 1", 2, "no-break space"),
        ("```yaml\na: 1\n```", 1, "code fence"),
        ("a: {{ b }}", 1, "not text"),
        ("[" * 1_000_000, 1, "nest"),
        ("- " * 1_000_000, 1, "nested more than"),
        (chain("[*a%(n)d]", 100), 65, "nested more than"),
        (chain("[" + "*a%(n)d, " * 9 + "]", 30), 7, "aliases expand"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_line(text, line, problem):
    with pytest.raises(YamlError, match=f"f.yaml:{line}: .*{problem}"):
        parse(text)


def test_a_file_may_have_a_byte_order_mark_and_any_line_ends(tmp_path):
    (path := tmp_path / "f.yaml").write_bytes(b"\xef\xbb\xbf\r\na: |\r\n  one\r\n  two\r\n\r\n")
    assert read_yaml(path) == {"a": "one\ntwo\n"}


def test_lines_of_keys_and_items():
    assert find_lines("a:\n  - x\n\n  - b: 1")[("a", 1, "b")] == 4


texts = st.text(st.characters(codec="utf-8", max_codepoint=0xFFFF))
documents = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=10,
)


@given(documents)
def test_json_is_yaml(document):
    assert parse(json.dumps(document)) == document
