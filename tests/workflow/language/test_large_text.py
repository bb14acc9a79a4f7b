"""No text makes the language slow. At these sizes, quadratic work would exceed a test's time."""

import json

import pytest

from archond.workflow.engine.nodes.loops import take_signal
from archond.workflow.language import bounded_keywords
from archond.workflow.language.bash.template import parse
from archond.workflow.language.quoting import scripts
from archond.workflow.language.structured import mismatch

R = "$INPUTS.x"
COUNT = 5000


@pytest.mark.parametrize(
    "piece",
    [
        f"cat <<EOF\n{R}\nEOF\n",
        f"cat <<'EOF' >a; :\n{R}\nEOF\n",
        f"echo $((1<<x)) {R}\n",
        f"echo {R}; ",
        f"echo {R} &&\n",
        f"declare a={R}\n",
        f"{R} ",
        f'; f() {{ b=$1; }}; a=$(f "$a{R}"); "$tool" "$b" | cat',
    ],
)
def test_a_long_bash_script(piece):
    template = parse(f"echo {piece * COUNT}:", False)
    assert len(template.expansions) == COUNT and not template.demands


def test_a_long_chain_in_a_script():
    assert len(scripts.parse(f"{R} +\n" * COUNT + "1", "bun")) == COUNT


@pytest.mark.parametrize(
    ("text", "word", "signalled"),
    [
        ("!" * 500_000 + "x", "!", False),
        ("It is DONE\xa0!\n", "DONE", True),
        ("It is DONE!.", "DONE!", True),
        ("UNDONE.", "DONE", False),
        ("DONE, nearly", "DONE", False),
    ],
    ids=range(5),
)
def test_the_until_word_at_the_end_of_a_reply(text, word, signalled):
    assert take_signal(text, word)[0] == signalled


def test_many_unique_items():
    items = [{"n": [number]} for number in range(50_000)]
    assert mismatch(json.dumps([*items, {"n": [True]}]), {"uniqueItems": True}) is None
    assert "non-unique" in mismatch(json.dumps([*items, {"n": [1.0]}]), {"uniqueItems": True})


EXPLODING, FUSE = "^(a|aa)+$", "a" * 200 + "!"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": EXPLODING}, FUSE),
        ({"patternProperties": {EXPLODING: {}}}, {FUSE: 1}),
        ({"additionalProperties": False, "patternProperties": {EXPLODING: {}}}, {FUSE: 1}),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "items": {"$ref": "#"}}
            | {"pattern": EXPLODING},
            [FUSE],
        ),
    ],
)
def test_a_pattern_that_explodes_is_named(schema, value, monkeypatch):
    monkeypatch.setattr(bounded_keywords, "MAX_PATTERN_SECONDS", 0.05)
    assert f"the pattern {EXPLODING!r} takes over" in mismatch(json.dumps(value), schema)


def test_patterns_keep_their_meaning():
    schema = {
        "properties": {"name": {"pattern": r"^\w+$"}},
        "patternProperties": {"^x-": {"type": "integer"}},
        "additionalProperties": False,
    }
    assert mismatch('{"name": "é", "x-a": 1}', schema) is None
    assert "at $.name, 'a b' does not match" in mismatch('{"name": "a b"}', schema)
    assert "not of type 'integer'" in mismatch('{"x-a": ""}', schema)
    assert "'y' was unexpected" in mismatch('{"x-a": 1, "y": 1}', schema)
