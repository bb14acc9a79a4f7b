"""Which values are secret, and how shells and tools print them."""

import re
from binascii import b2a_base64
from collections.abc import Iterator
from functools import lru_cache

Secret = tuple[str, bytes]
"""A variable's name, and its value."""

LONG_ENOUGH = 8
"""A value of this length counts as secret whatever its name."""

_SHORTEST = 3
_SWITCHES = (b"true", b"false", b"yes", b"off", b"none", b"null")
_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASS(WORD|WD|PHRASE|CODE)|CREDENTIAL|APIKEY|_PWD$|(_|^)(PASS|PW|KEY|PIN|AUTH)(_|$)",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK|COMMAND)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(rb"://[^/:\s]*:([^/\s]+)@")
_URL_TOKEN = re.compile(
    rb"(?:://(?=[^/:\s]{16,}@)|[?&]\w*(?:token|key|secret|password|sig)=)([^&@\s]+)", re.IGNORECASE
)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NAMES_A_PLACE.search(name)


def can_be_masked(value: bytes) -> bool:
    """To hide every `1` or `true` would ruin a log, and protect nothing."""
    return len(value.strip()) >= _SHORTEST and value.lower() not in _SWITCHES


def credentials_in(value: bytes) -> list[bytes]:
    """The password or token inside a URL, as it is written and as a client uses it."""
    if b"://" not in value:
        return []
    written = _URL_PASSWORD.findall(value) + _URL_TOKEN.findall(value)
    used = [
        re.sub(rb"%([0-9A-Fa-f]{2})", lambda code: bytes([int(code[1], 16)]), each)
        for each in written
    ]
    return [*filter(can_be_masked, written + used)]


def forms_of(value: bytes) -> set[bytes]:
    """For a value of letters and digits, that is only itself and its base64."""
    forms = set()
    for whole in {value, value.strip(), *credentials_in(value)}:
        forms |= {whole, *_in_base64(whole)}
        if not whole.replace(b"_", b"").replace(b"-", b"").isalnum():
            forms |= {*_in_shells(whole), *_in_urls(whole), *_in_json(whole), *_in_html(whole)}
    if b"\n" in value:
        # A tool may indent, number or pick its lines. A key's first and last say only what it is.
        lines = (line.strip() for line in value.splitlines())
        forms |= {line for line in lines if len(line) >= LONG_ENOUGH and line[:5] != b"-----"}
        forms.add(value.strip().replace(b"\n", b"\r\n"))
    return forms


def _in_shells(value: bytes) -> Iterator[bytes]:
    yield b" ".join(value.split())  # echo $UNQUOTED
    yield value.replace(b"'", b"'\\''")  # set -x
    yield value.replace(b"'", b"'\"'\"'")  # Python's shlex
    yield _backslashed(rb'["$`\\]', value)  # export -p
    # printf %q. It escapes ~ and # only where they could begin a word.
    special = rb"""[ !"$&'()*,;<>?\[\\\]^`{|}]|(?<=[:=])~"""
    yield _backslashed(special, value)
    yield _backslashed(special + rb"|^[~#]", value)
    # $'...', for a value with control characters. Much the same is Python's repr.
    for quoted in (rb"['\\]", rb"\\"):
        text = _with_named_controls(_backslashed(quoted, value))
        yield text
        yield re.sub(rb"[^ -~]", lambda byte: b"\\%03o" % byte[0][0], text)


def _in_urls(value: bytes) -> Iterator[bytes]:
    # Each encoder leaves other marks alone: curl, Python's quote, JavaScript, and browsers' forms.
    for kept in (b"~", b"~/", b"~!*'()", b"*"):
        unsafe = rb"[^\w.%b-]" % kept
        for text in (
            re.sub(unsafe, lambda byte: b"%%%02X" % byte[0][0], value),
            re.sub(unsafe, lambda byte: b"%%%02x" % byte[0][0], value),
        ):
            yield from (text, text.replace(b"%20", b"+"))


def _in_json(value: bytes) -> Iterator[bytes]:
    plain = _with_named_controls(_backslashed(rb'["\\]', value)).decode(errors="surrogateescape")
    # Python and PHP escape all that is not ASCII, and Go what HTML would read.
    for escaped in (r"[\0-\x1f]", r"[^ -~]", r"[\0-\x1f<>&]"):
        text = re.sub(escaped, _as_code_units, plain).encode(errors="surrogateescape")
        yield from (text, text.replace(b"/", b"\\/"), _backslashed(rb'["\\]', text))


def _in_html(value: bytes) -> Iterator[bytes]:
    text = value.replace(b"&", b"&amp;").replace(b"<", b"&lt;").replace(b">", b"&gt;")
    yield text
    for apostrophe in (b"'", b"&#39;", b"&#x27;"):
        yield text.replace(b'"', b"&quot;").replace(b"'", apostrophe)


def _in_base64(value: bytes) -> Iterator[bytes]:
    """Base64 takes three bytes at a time, so what goes before a value gives it one of three forms.

    Of each, only the characters count that no neighbouring byte has a share in.
    """
    alone = b2a_base64(value, newline=False)
    forms = [alone, b2a_base64(value + b"\n", newline=False)]
    for before in range(3):
        text = b2a_base64(bytes(before) + value)
        forms.append(text[(before * 8 + 5) // 6 : (before + len(value)) * 8 // 6])
    for width in (64, 76):  # openssl and base64 break their lines.
        text = forms[2]
        forms.append(b"\n".join(text[at : at + width] for at in range(0, len(text), width)))
    for form in forms:
        if len(form) >= 5:  # A shorter one would turn up by chance.
            yield from (form, form.replace(b"+", b"-").replace(b"/", b"_"))


def _backslashed(characters: bytes, value: bytes) -> bytes:
    return re.sub(characters, rb"\\\g<0>", value)


def _with_named_controls(value: bytes) -> bytes:
    return value.replace(b"\n", b"\\n").replace(b"\r", b"\\r").replace(b"\t", b"\\t")


def _as_code_units(character: re.Match[str]) -> str:
    return "\\u" + character[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")
