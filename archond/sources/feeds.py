"""RSS and Atom, as events of one shape.

feedparser reads them in a process of its own. Some of its patterns take quadratic time, half a
minute for an author of 80 KB, and a pattern holds up every thread of its process meanwhile.
"""

import math

import msgspec

from archond.clock import Timestamp
from archond.errors import Invalid
from archond.model.base import Record

LEAST_CPU_SECONDS = 2
CPU_SECONDS_PER_MIB = 4
"""Twice what a feed of the smallest entries takes."""


class Entry(Record, frozen=True):
    """Every key is always there, so that mapping one never rejects an entry."""

    id: str
    title: str
    link: str
    author: str
    summary: str
    content: str
    published: Timestamp | None
    updated: Timestamp | None
    tags: list[str]
    enclosure: str

    @property
    def date(self) -> Timestamp | None:
        return self.published or self.updated


class Feed(Record, frozen=True):
    entries: list[Entry]
    """Newest first."""
    next_link: str | None


class FeedToParse(Record, frozen=True):
    body: bytes
    content_type: str = ""
    base: str = ""
    """For relative links."""


def read_feed(request: FeedToParse) -> Feed:
    """Blocks. Raises Invalid if it is no whole feed."""
    import signal
    import subprocess

    from archond.system.program import feed_parser_command

    seconds = math.ceil(LEAST_CPU_SECONDS + CPU_SECONDS_PER_MIB * len(request.body) / 2**20)
    order = msgspec.msgpack.encode((request, seconds))
    try:
        done = subprocess.run(feed_parser_command(), input=order, capture_output=True)
    except OSError as error:
        raise Invalid(f"Can't start the feed's parser: {error}") from error
    if done.returncode == -signal.SIGPROF:
        raise Invalid(f"The feed takes more than {seconds} s to read")
    if done.returncode:
        why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Invalid(f"The feed can't be read: {why[:200] or 'its parser was killed'}")
    feed: Feed = msgspec.msgpack.decode(done.stdout, type=Feed)
    return feed
