"""The machine's Unix sockets, which even a read-only folder lets a program connect to. Blocking."""

import os
import re
from contextlib import suppress
from pathlib import Path

from archond.workflow.sandbox.access import Access, within

_LISTENING = re.compile(rb"(?m)^\S+ \S+ \S+ 00010000 \S+ \S+ +\d+ (/.*)")
"""A line of the kernel's table with the flag for that, and a path."""
_FOR_NAMES = [Path("/var/lib/sss/pipes")]
"""Through those the C library looks up users."""


def in_sight(access: Access) -> list[Path]:
    """Those outside the writable folders, unless they are shown by name."""
    table = b""
    with suppress(OSError):
        table = Path("/proc/net/unix").read_bytes()
    paths = {Path(os.path.realpath(os.fsdecode(name))) for name in _LISTENING.findall(table)}
    lent = [*access.all_writable(), *_FOR_NAMES]
    shown = (p for p in paths if access.shows(p) and not within(p, lent))
    return [p for p in shown if p not in access.readable and os.path.exists(p)]  # noqa: PTH110
