"""Checking and making signatures, for any scheme."""

import base64
import hashlib
import hmac
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Literal
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from archond.errors import ConfigError, Invalid, TooLarge, Unauthenticated
from archond.sources.bodies import MAX_BODY_BYTES, form_payload, is_packed, unpacked
from archond.sources.document import query_values
from archond.sources.interface import Delivery
from archond.sources.schemes import Scheme

TOLERANCE_SECONDS = 300
MAX_ID_LENGTH = 200
MAX_PUBLIC_KEY_CHECKS = 4
"""Each Ed25519 signature costs a pass over the body, and anyone can send a header full of them."""
MAX_UNPROVEN_RATIO = 100
"""How far a body is unpacked to check its signature. JSON packs to a tenth or so of its size."""

SHARED_KEY = "whsec_"
_PUBLIC_KEY, _PUBLIC_KEY_SIGNATURE = "whpk_", "v1a,"

Cause = Literal[
    "missing_signature",
    "missing_id",
    "bad_timestamp",
    "stale_timestamp",
    "wrong_signature",
    "secret_unavailable",
    "disabled",
    "unavailable",
    "unknown_trigger",
]


class Refused(Unauthenticated):
    """The cause is counted for the operator. The sender is never told it."""

    def __init__(self, cause: Cause) -> None:
        super().__init__("Unauthenticated")
        self.cause = cause


def verify(scheme: Scheme, secrets: list[str], delivery: Delivery, now: float) -> None:
    """Raise Refused unless one of the secrets signed this delivery, and lately."""
    if not (entries := _offered(scheme, delivery)):
        raise Refused("missing_signature")
    if scheme.signed is None:
        tokens = [each.encode("latin-1") for each in _after(scheme.prefix, entries)]
        if not _any_equal([secret.encode() for secret in secrets], tokens):
            raise Refused("wrong_signature")
        return
    timestamp = _timestamp(scheme, delivery.headers, entries)
    signed_id = _header(scheme, delivery.headers, scheme.id_header)
    if not signed_id and "{id}" in scheme.signed:
        raise Refused("missing_id")
    lead = scheme.signed.format(id=signed_id, timestamp=timestamp).encode("latin-1")
    if not any(
        _has_signed(scheme, secret, entries, lead, body)
        for body in _signed_bodies(scheme, delivery)
        for secret in secrets
    ):
        raise Refused("wrong_signature")
    # Checked last, so that this cause always points at a clock and never at a stranger.
    if timestamp and abs(now - int(timestamp)) > TOLERANCE_SECONDS:
        raise Refused("stale_timestamp")


def sign(scheme: Scheme, secret: str, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
    """The headers that the scheme's sender would put on `body`."""
    if scheme.encoded_keys and secret.startswith(_PUBLIC_KEY):
        raise ConfigError("A public key can't sign", hint="have the sender send a test")
    timestamp = str(int(now))
    proof = secret.encode().decode("latin-1")
    if scheme.signed is not None:
        lead = scheme.signed.format(id=delivery_id, timestamp=timestamp).encode("latin-1")
        mac = _mac(_key(secret, scheme.encoded_keys), lead, body)
        proof = mac.hex() if scheme.encoding == "hex" else base64.b64encode(mac).decode()
    if scheme.carrier == "basic":
        proof = "Basic " + base64.b64encode(f"archon:{secret}".encode()).decode()
    stamp = f"{scheme.timestamp_prefix}{timestamp}," if scheme.timestamp_prefix else ""
    headers = {
        None if scheme.carrier == "query" else scheme.header: f"{stamp}{scheme.prefix}{proof}",
        scheme.timestamp_header: timestamp,
        scheme.id_header: delivery_id,
    }
    return {name: value for name, value in headers.items() if name}


def as_sent(
    scheme: Scheme, secret: str, delivery: Delivery, delivery_id: str, now: float
) -> Delivery:
    """The delivery with the proof that the scheme's sender would give it, wherever that goes."""
    headers = {**delivery.headers, **sign(scheme, secret, delivery.body, delivery_id, now)}
    in_query = {scheme.header: secret} if scheme.carrier == "query" else {}
    query = "&".join(filter(None, (urlencode(in_query, quote_via=quote), delivery.query)))
    return replace(delivery, headers=headers, query=query)


def check_secrets(scheme: Scheme, secrets: list[str]) -> None:
    """Raise ConfigError for a secret that the scheme can't use."""
    for secret in secrets:
        _key(secret, scheme.encoded_keys)


def id_in_headers(scheme: Scheme, headers: Mapping[str, str]) -> str | None:
    sent = _header(scheme, headers, scheme.id_header) or ""
    return delivery_id(sent.encode("latin-1").decode(errors="surrogateescape"))


def delivery_id(sent: str | None) -> str | None:
    """An id fit to keep for good. A digest stands in for one that is long or not plain text."""
    if not sent or (len(sent) <= MAX_ID_LENGTH and sent.isprintable()):
        return sent or None
    return f"sha256:{hashlib.sha256(sent.encode(errors='surrogateescape')).hexdigest()}"


def _offered(scheme: Scheme, delivery: Delivery) -> list[str]:
    """The signatures or secrets that a delivery offers, as Latin-1."""
    if scheme.carrier == "query":
        # A secret in base64 is pasted into an address with its `+`, which would read as a space.
        token = query_values(delivery.query).get(scheme.header)
        return [token, token.replace(" ", "+")] if token else []
    value = _header(scheme, delivery.headers, scheme.header)
    if not value:
        return []
    if scheme.carrier == "basic":
        word, _, text = value.partition(" ")
        with suppress(ValueError):
            password = _from_base64(text.strip()).partition(b":")[2]
            return [password.decode("latin-1")] if word.lower() == "basic" else []
        return []
    return [each.strip() for each in value.split(scheme.separator or "\n")]


def _header(scheme: Scheme, headers: Mapping[str, str], name: str | None) -> str | None:
    if name is None or name in headers or scheme.alias is None:
        return headers.get(name or "")
    return headers.get(name.replace(*scheme.alias))


def _timestamp(scheme: Scheme, headers: Mapping[str, str], entries: list[str]) -> str | None:
    if scheme.timestamp_prefix:
        text = next(iter(_after(scheme.timestamp_prefix, entries)), None)
    elif scheme.timestamp_header:
        text = _header(scheme, headers, scheme.timestamp_header)
    else:
        return None
    if not (text and len(text) < 20 and text.isascii() and text.isdigit()):
        raise Refused("bad_timestamp")
    return text


def _signed_bodies(scheme: Scheme, delivery: Delivery) -> Iterator[bytes]:
    yield delivery.body
    if scheme.signs_form_payload and (payload := form_payload(delivery.headers, delivery.body)):
        yield payload
    if is_packed(delivery.headers):  # Some senders sign first, and pack afterwards.
        limit = min(MAX_UNPROVEN_RATIO * len(delivery.body), MAX_BODY_BYTES)
        with suppress(Invalid, TooLarge):
            yield unpacked(delivery.headers, delivery.body, limit)


def _has_signed(scheme: Scheme, secret: str, entries: list[str], lead: bytes, body: bytes) -> bool:
    key = _key(secret, scheme.encoded_keys)
    if scheme.encoded_keys and secret.startswith(_PUBLIC_KEY):
        signatures = _decoded(scheme, _after(_PUBLIC_KEY_SIGNATURE, entries))
        return any(_ed25519(key, each, lead + body) for each in signatures[:MAX_PUBLIC_KEY_CHECKS])
    return _any_equal([_mac(key, lead, body)], _decoded(scheme, _after(scheme.prefix, entries)))


def _after(prefix: str, entries: list[str]) -> list[str]:
    return [entry[len(prefix) :] for entry in entries if entry.startswith(prefix)]


def _decoded(scheme: Scheme, signatures: list[str]) -> list[bytes]:
    """A malformed entry is skipped: it may stand beside a good one."""
    decoded = []
    for text in signatures:
        try:
            decoded.append(bytes.fromhex(text) if scheme.encoding == "hex" else _from_base64(text))
        except ValueError:
            continue
    return decoded


def _any_equal(expected: list[bytes], offered: list[bytes]) -> bool:
    return any(hmac.compare_digest(one, other) for one in expected for other in offered)


def _mac(key: bytes, lead: bytes, body: bytes) -> bytes:
    mac = hmac.new(key, lead, "sha256")
    mac.update(body)
    return mac.digest()


def _ed25519(public_key: bytes, signature: bytes, message: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


@lru_cache(maxsize=256)
def _key(secret: str, encoded: bool) -> bytes:
    if not encoded:
        return secret.encode(errors="surrogateescape")
    text = secret.partition("_")[2]
    is_public = secret.startswith(_PUBLIC_KEY)
    try:
        key = _from_base64(text) if is_public or secret.startswith(SHARED_KEY) else b""
    except ValueError:
        key = b""
    if not key or (is_public and len(key) != 32):
        raise ConfigError(
            "The secret is not a Standard Webhooks key",
            hint="it is whsec_ or whpk_ followed by base64",
        )
    return key


def _from_base64(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
