"""Input values. They stay JSON text from sender to step, so that no digit is ever rounded."""

import hashlib
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

import msgspec
from msgspec import Raw

from archond.errors import Invalid

Inputs = dict[str, Raw]


def as_value(thing: object) -> Raw:
    return Raw(msgspec.json.encode(thing))


def as_text(value: Raw) -> str:
    """What a step sees: a string as it is, and anything else as compact JSON."""
    compact = msgspec.json.format(value, indent=-1)
    return msgspec.json.decode(compact, type=str) if compact.startswith(b'"') else compact.decode()


def as_texts(inputs: Inputs) -> dict[str, str]:
    return {name: as_text(value) for name, value in inputs.items()}


def digest(thing: object) -> str:
    """SHA-256 of a thing's compact JSON."""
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
