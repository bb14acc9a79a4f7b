"""Input values. They stay JSON text from sender to step, so that no digit is ever rounded."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

import msgspec
from msgspec import Raw

from archond.errors import Invalid
from archond.model.nesting import pieces_of

Inputs = dict[str, Raw]
MESSAGE = "$ARGUMENTS"
"""Among an event's inputs, the one that is the run's message. No real input can have this name."""

_STRING_START = re.compile(rb'[ \t\r\n]*"')
_PIECE_BYTES = 64 * 1024
_LONGEST_CHARACTER_BYTES = len(r"\ud83d\ude00")


def as_value(thing: object) -> Raw:
    return Raw(msgspec.json.encode(thing))


def as_text(value: Raw) -> str:
    """What a step sees: a string as it is, and anything else as compact JSON."""
    return msgspec.json.decode(value, type=str) if is_string(value) else _compact(value).decode()


def is_string(value: Raw) -> bool:
    return _STRING_START.match(memoryview(value)) is not None


def text_in_pieces(value: Raw) -> Iterator[str]:
    """`as_text`, a little at a time. One emoji makes a whole Python string four times as large."""
    if not is_string(value):
        yield from codecs.iterdecode(pieces_of(_compact(value)), "utf-8")
        return
    rest = memoryview(msgspec.json.decode(value, type=Raw))[1:-1]
    while rest:
        text, size = _first_piece(rest)
        yield text
        rest = rest[size:]


def _first_piece(inside_string: memoryview) -> tuple[str, int]:
    """A cut within an escape or a character does not decode, and is tried a byte earlier."""
    for size in range(_PIECE_BYTES, _PIECE_BYTES - _LONGEST_CHARACTER_BYTES, -1):
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(b'"%b"' % bytes(inside_string[:size]), type=str), size
    raise Invalid("An input is not text")


def beginning(value: Raw, length: int) -> str:
    """The first characters of a string, or of other JSON, and an ellipsis if there are more."""
    if is_string(value):
        text = next(text_in_pieces(value), "")
    else:
        text = str(memoryview(value)[:_PIECE_BYTES], errors="ignore")
    return text if len(text) <= length else f"{text[:length]}…"


def _compact(value: Raw) -> bytes:
    return msgspec.json.format(value, indent=-1)


def as_texts(inputs: Inputs) -> dict[str, str]:
    return {name: as_text(value) for name, value in inputs.items()}


def masked_inputs(inputs: Inputs, mask: Callable[[str], str]) -> Inputs:
    """Those that masking changes become strings."""
    masked = {name: (text, mask(text)) for name, text in as_texts(inputs).items()}
    return inputs | {name: as_value(now) for name, (was, now) in masked.items() if now != was}


def digest(thing: object) -> str:
    """SHA-256 of a thing's compact JSON."""
    import hashlib  # It loads OpenSSL, which a command that only reads can do without.

    return hashlib.sha256(msgspec.json.format(msgspec.json.encode(thing), indent=-1)).hexdigest()


def digest_of_meaning(inputs: Inputs) -> str:
    """The same however strings are escaped and numbers spelled. The order of keys counts."""
    try:
        parsed = msgspec.json.Decoder(float_hook=_plain).decode(msgspec.json.encode(inputs))
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise Invalid(f"The inputs can't be read: {error}") from error
    return digest(parsed)


def _plain(number: str) -> Raw:
    exact = Decimal(number).normalize(Context(len(number), Emin=MIN_EMIN, Emax=MAX_EMAX))
    return Raw(format(exact, "f" if abs(exact.adjusted()) < 100 else "e").encode())
