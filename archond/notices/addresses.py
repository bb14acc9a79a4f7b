"""Where a push may go. A browser names the address, so it must not reach the operator's network."""

import re
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from archond.errors import Invalid

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_ENDPOINT = re.compile(r"https?://[A-Za-z0-9.-]{1,253}(:[0-9]{1,5})?(/[!-~]*)?")
_PUBLIC_NAME = re.compile(r"([a-z0-9-]{1,63}\.)+[a-z][a-z0-9-]{1,62}")
_PRIVATE_ZONES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa")
_HOW_TO_ALLOW = "to allow it, list the host under webPush.allowPrivate in config.yaml"


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast
    # Some IPv6 addresses are a way to reach the IPv4 address inside them.
    translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
    if inside := address.ipv4_mapped or address.sixtofour or translated:
        return is_public(inside)
    return address.is_global and address in _GLOBAL_UNICAST


def looks_public(host: str) -> bool:
    """Whether a host may be public, judged by its name or literal address with no lookup."""
    with suppress(ValueError):
        return is_public(ip_address(host))
    return bool(_PUBLIC_NAME.fullmatch(host)) and not host.endswith(_PRIVATE_ZONES)


def is_listed(host: str, allowed: Sequence[str]) -> bool:
    """Whether the operator's list has this name, this address, or a network around it."""
    for entry in allowed:
        if entry.lower() == host:
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return True
    return False


def check_endpoint(endpoint: str, allowed: Sequence[str]) -> None:
    """Refuse what is plainly wrong. Where a name leads is checked at each send."""
    parts = urlsplit(endpoint) if _ENDPOINT.fullmatch(endpoint) else None
    if parts is None or int(parts.netloc.partition(":")[2] or 443) not in range(1, 2**16):
        raise Invalid("The subscription's endpoint is not an https address")
    host = parts.hostname or ""
    if is_listed(host, allowed):
        return
    if not looks_public(host):
        raise Invalid(f"The push service {host} is on a private network", hint=_HOW_TO_ALLOW)
    if parts.scheme != "https":
        raise Invalid("The subscription's endpoint is not an https address")


def check_addresses(host: str, addresses: Sequence[str], allowed: Sequence[str]) -> None:
    for address in addresses:
        listed = is_listed(host, allowed) or is_listed(address, allowed)
        if not listed and not is_public(ip_address(address)):
            raise Invalid(
                f"The push service {host} has the private address {address}", hint=_HOW_TO_ALLOW
            )
