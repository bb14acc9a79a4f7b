"""What a watch keeps in the journal besides its files."""

from urllib.parse import quote, unquote

from archond.model.base import Record
from archond.model.binding import KnownMounts


class WatchMemory(Record, frozen=True):
    path: str = ""
    mounts: KnownMounts = {}
    lacks: list[str] = []
    """What is away, in words for the status."""

    @classmethod
    def of(cls, path: str, mounts: KnownMounts, lacks: list[str]) -> "WatchMemory":
        return cls(path, {as_stored(point): each for point, each in mounts.items()}, lacks)

    def mounts_of(self, path: str) -> KnownMounts:
        known = self.mounts if path == self.path else {}
        return {from_stored(point): each for point, each in known.items()}


def as_stored(path: str) -> str:
    """The journal takes only text, and a path may be any bytes."""
    return quote(path, errors="surrogateescape")


def from_stored(text: str) -> str:
    return unquote(text, errors="surrogateescape")
