"""Which hosts a confined program may reach. Only rules: nothing here opens a connection."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address

_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ssh": 22, "git+ssh": 22, "git": 9418}
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python calls these global, or did until lately. The last is an Azure machine's host.
_NOT_PUBLIC = [*map(ip_network, ("192.0.0.0/24", "224.0.0.0/4", "168.63.129.16/32"))]


class HostPort(NamedTuple):
    name: str
    """A name, `*.` and a domain, an address, or a range such as `10.1.0.0/16`."""
    port: int | None = None
    """None for any."""

    @classmethod
    def parse(cls, written: str) -> "HostPort":
        """From `name`, `name:port` or `[address]:port`."""
        name, _, port = written.rpartition(":")
        if not name or (":" in name and not name.endswith("]")):
            name, port = written, ""
        return cls(name.strip("[]").lower().removesuffix("."), int(port) if port else None)

    @classmethod
    def of_url(cls, url: str) -> "HostPort | None":
        with suppress(ValueError):
            parts = urlsplit(url)
            port = parts.port or _PORTS.get(parts.scheme)
            if parts.hostname and port and "*" not in parts.hostname:
                return cls(parts.hostname.removesuffix("."), port)
        return None

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else self.name

    @property
    def is_loopback(self) -> bool:
        return self.name in ("localhost", "127.0.0.1", "::1")


class Network(NamedTuple):
    public: bool
    """Whether every public address may be reached, beside `hosts`."""
    hosts: list[HostPort]

    @classmethod
    def of(cls, setting: str | list[str], needed: Iterable[HostPort] = ()) -> "Network | None":
        """What `agents.network` says, with the hosts that are always allowed. None if open."""
        if setting == "open":
            return None
        written = [setting] if isinstance(setting, str) else setting
        named = [HostPort.parse(each) for each in written if each not in ("public", "none")]
        return cls("public" in written, [*named, *needed])

    def names(self, wanted: HostPort) -> bool:
        """Whether it may be reached whatever its address is."""
        return any(host.name == wanted.name for host in self._on(wanted.port))

    def may_allow(self, wanted: HostPort) -> bool:
        """If not, its name is not even looked up: a question to a name server carries text too."""
        ranges = any(_range(host.name) for host in self._on(wanted.port))
        return (
            self.public
            or self.names(wanted)
            or self._has_domain_of(wanted)
            or (ranges and _range(wanted.name) is not None)
        )

    def allows(self, wanted: HostPort, address: Address, *, is_ours: bool = False) -> bool:
        """`is_ours` is for this machine's own addresses, which lead to all that listens on it."""
        address = _unwrapped(address)
        if self.names(wanted) or any(
            address in (_range(host.name) or ()) for host in self._on(wanted.port)
        ):
            return True
        if is_ours or address.is_loopback or address.is_link_local or address.is_unspecified:
            return False
        return self._has_domain_of(wanted) or (self.public and _is_public(address))

    def _on(self, port: int | None) -> list[HostPort]:
        return [host for host in self.hosts if host.port in (None, port)]

    def _has_domain_of(self, wanted: HostPort) -> bool:
        domains = [host.name[1:] for host in self._on(wanted.port) if host.name.startswith("*.")]
        return wanted.name.endswith(tuple(domains))


def _range(name: str) -> IPv4Network | IPv6Network | None:
    with suppress(ValueError):
        return ip_network(name, strict=False)
    return None


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return ip_address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not any(address in each for each in _NOT_PUBLIC)
