"""Input values. They stay JSON text from sender to step, so that no digit is ever rounded."""

import hashlib

import msgspec
from msgspec import Raw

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
