"""Secrets are found as real shells and libraries print them, however the reads fall."""

import base64
import html
import json
import random
import shlex
import subprocess
from urllib.parse import quote, quote_plus

import pytest

from archond.model.masking.masker import _BLOCK_BYTES, MaskedStream, Masker

AWKWARD = [
    "plainplainplain42",
    'it\'s a "p@$$" w0rd/+&<é>\\',
    "~#semi;colon,{brace}*",
    "tab\tand 'quote'",
    "first line of it\nsecond line of it\nab",
]
KEY = b"-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nAb==\n-----END KEY-----"


def masker(**values):
    return Masker(tuple((name, value.encode()) for name, value in values.items()))


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("value", AWKWARD)
def test_bash_s_ways_of_printing_a_value_are_masked(value, locale):
    script = """exec 2>&1
        echo "$V"; (set -f; echo $V); printf '%q\\n' "$V"; printf '%q\\n' "x$V"
        declare -p V; printf %s "$V" | base64; echo "$V" | base64
        set -x; : "$V"; : "Bearer $V"
    """
    printed = subprocess.check_output(["bash", "-c", script], env={"V": value, "LC_ALL": locale})
    shown = masker(V=value).mask(printed).decode()
    rest = shown.replace("${V}", "").replace("declare -x V=", "").replace("Bearer", "")
    assert set(rest) <= set("x+:$'\" \n"), shown
    assert shown.count("${V}") >= 9


@pytest.mark.parametrize("value", AWKWARD)
@pytest.mark.parametrize(
    "printed",
    [
        quote,
        quote_plus,
        lambda text: quote(text, safe=""),
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
        lambda text: json.dumps(json.dumps(text))[3:-3],
        lambda text: repr(text)[1:-1],
        lambda text: shlex.quote(f" {text} ")[2:-2],
        html.escape,
    ],
)
def test_escaped_values_are_masked(value, printed):
    assert masker(V=value).mask_text(f"<{printed(value)}>") == "<${V}>"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_base64_is_masked_at_each_alignment(user, encode):
    value = "correct>>>horse???battery"
    before, after = masker(V=value).mask(encode(f"{user}:{value}".encode())).split(b"${V}")
    assert len(before) <= 6 and len(after.rstrip(b"=")) <= 1


def test_the_password_in_a_url_is_masked_alone_too():
    mask = masker(DB="postgres://app:p%40ss-word@db/app").mask_text
    assert mask("postgres://app:p%40ss-word@db/app, p@ss-word, app") == "${DB}, ${DB}, app"


def test_lines_of_a_key_are_masked_apart_and_its_armour_is_not():
    shown = Masker((("KEY", KEY),)).mask(b"  " + KEY.replace(b"\n", b"\n  "))
    assert shown.split()[:3] == [b"-----BEGIN", b"KEY-----", b"${KEY}"]


def test_a_token_that_is_cut_short_is_masked():
    mask = masker(API_TOKEN="ghp_0123456789abcdefghij", URL="https://example.org/a/b").mask_text
    assert mask("ghp_0123456789abc… https://example.org/c") == "${API_TOKEN}… https://example.org/c"


def test_masking_twice_changes_nothing():
    mask = masker(DB_PASSWORD="PASSWORD").mask_text
    assert mask(mask("is PASSWORD")) == "is ${DB_PASSWORD}"


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_gives_the_same_however_it_is_cut(seed):
    chance = random.Random(seed)
    shortest = chance.choice([4, 8, 16, 40])
    values = [chance.randbytes(chance.randint(shortest, 60)).hex().encode() for _ in range(60)]
    secrets = (*((f"S{n}", value) for n, value in enumerate(values)), ("KEY", KEY))
    text = wanted = b""
    for name, value in (*chance.choices(secrets, k=50), secrets[-1]):
        between = bytes(chance.choices(b" \nxyz-", k=chance.randint(1, 40)))
        text, wanted = text + between + value, wanted + between + b"${%b}" % name.encode()
    stream, shown, at = MaskedStream(Masker(secrets)), b"", 0
    while at < len(text):
        shown += stream.feed(text[at : (at := at + chance.choice([1, 2, 7, 100]))])
    assert shown + stream.feed(b"", final=True) == wanted


@pytest.mark.parametrize("length", [3, 7, 11, 19, 40])
def test_a_secret_is_found_wherever_it_lies_between_two_blocks(length):
    many = tuple((f"S{n}", (b"%d|" % n * 40)[:length]) for n in range(10, 99))
    mask = Masker(many).mask
    for before in range(_BLOCK_BYTES - 50, _BLOCK_BYTES + 40):
        for after in (b"", b" " * 50):
            assert mask(b" " * before + many[0][1] + after) == b" " * before + b"${S10}" + after


def test_a_secret_that_begins_in_what_is_skipped_stays_masked():
    stream = MaskedStream(masker(V="0123456789"))
    assert stream.skip(b"x" * 100 + b"01234") == 105
    assert stream.feed(b"56789 and more\n") == b"${V} and more\n"
