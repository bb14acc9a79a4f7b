"""Whether the machine is on a network, as its routing table says. Nothing is sent to find out."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def has_default_route() -> bool:
    if sys.platform != "linux":
        asked = (["/sbin/route", "-n", "get", family, "default"] for family in ("-inet", "-inet6"))
        return any(
            b"interface:" in subprocess.run(ask, capture_output=True).stdout for ask in asked
        )
    import psutil

    links = psutil.net_if_stats()
    # A static route stays while its cable is out, and IPv6 has a refusing one on the loopback.
    return any(name != "lo" and name in links and links[name].isup for name in _default_links())


def _default_links() -> Iterator[str]:
    for link, *columns in _table("route"):
        if columns[6] == "00000000":  # The mask.
            yield link
    for _, prefix_length, *_, link in _table("ipv6_route"):
        if prefix_length == "00":
            yield link


def _table(name: str) -> Iterator[list[str]]:
    with suppress(FileNotFoundError):
        yield from map(str.split, Path("/proc/net", name).read_text(errors="replace").splitlines())
