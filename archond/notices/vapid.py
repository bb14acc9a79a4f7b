"""How this home identifies itself to push services (RFC 8292): a key pair, and a contact."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from archond.config.files import create_once, read_json
from archond.config.home import Home
from archond.errors import Invalid
from archond.model.base import View
from archond.model.notice import Subscription
from archond.notices.addresses import looks_public

FALLBACK_CONTACT = "https://archon.diy"
TOKEN_SECONDS = 12 * 3600
"""Services refuse more than 24 hours by their own clocks, so leave room for ours being ahead."""
REUSE_SECONDS = TOKEN_SECONDS // 2
"""Apple asks that a token be renewed no more than once an hour."""


class KeyPair(View, frozen=True):
    public_key: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{87}\Z")]
    private_key: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{43}\Z")]


def key_pair(home: Home) -> KeyPair:
    """This home's keys. They are never replaced, since every subscription is bound to them."""
    path = home.path / "web-push-vapid.json"
    if not path.exists():
        create_once(path, msgspec.json.encode(_generate()).decode())
    return read_json(path, KeyPair)


def _generate() -> KeyPair:
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    key = ec.generate_private_key(ec.SECP256R1())
    public = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    private = key.private_numbers().private_value.to_bytes(32)
    return KeyPair(*(urlsafe_b64encode(part).decode().rstrip("=") for part in (public, private)))


def check_browser_key(subscription: Subscription) -> None:
    from cryptography.hazmat.primitives.asymmetric import ec

    point = urlsafe_b64decode(subscription.keys.p256dh + "=")
    try:
        ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
    except ValueError as error:
        raise Invalid("The subscription's p256dh is not a P-256 public key") from error


def is_reachable(contact: str) -> bool:
    """Whether a contact could reach anyone. Apple refuses one like `mailto:me@localhost`."""
    scheme, _, rest = contact.lower().partition(":")
    if scheme == "mailto":
        name, _, host = rest.rpartition("@")
        return bool(name) and " " not in name and _may_exist(host)
    host = rest.removeprefix("//").partition("/")[0].partition(":")[0]
    return scheme == "https" and rest.startswith("//") and _may_exist(host)


def _may_exist(host: str) -> bool:
    return looks_public(host) and not host.endswith(".invalid")


def choose_contact(configured: str | None, public_url: str | None) -> str:
    if configured:
        return configured
    return origin(public_url) if public_url and is_reachable(public_url) else FALLBACK_CONTACT


def contact_warning(configured: str | None) -> str | None:
    if configured is None or is_reachable(configured):
        return None
    return (
        f"Apple's push service will refuse the webPush.subject {configured!r}: "
        "give a mailto: or https: address on a public domain"
    )


def origin(url: str) -> str:
    parts = urlsplit(url)
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default_port)}"


def claims(endpoint: str, contact: str, now: float) -> dict[str, str | int]:
    """The claims of a token, which names a single service and expires."""
    return {"aud": origin(endpoint), "sub": contact, "exp": int(now) + TOKEN_SECONDS}
