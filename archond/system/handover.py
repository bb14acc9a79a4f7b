"""What a daemon leaves open for the program that it becomes in a restart.

A restart is an `exec`, so the pid stays, and so does each descriptor that is named here. Senders
notice only a pause: the kernel queues their connections and their bytes until the new program
reads them. The reader may be a later version, so a field is never removed or given a new meaning.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

import msgspec

VARIABLE = "_ARCHON_HANDOVER"


class Sockets(msgspec.Struct, frozen=True):
    """Those of one listener."""

    address: str
    """As it was configured, so a port of 0 stays 0."""
    listening: list[int] = []
    connections: list[int] = []
    """Each is between two requests."""

    def close(self) -> None:
        for descriptor in (*self.listening, *self.connections):
            os.close(descriptor)


class Handover(msgspec.Struct, frozen=True):
    lock: int | None = None
    """The daemon's lock, which no other `archon serve` must get meanwhile."""
    listeners: dict[str, Sockets] = {}
    children: list[int] = []
    """The processes that the new program is now the parent of, and has to wait for."""

    def descriptors(self) -> Iterator[int]:
        if self.lock is not None:
            yield self.lock
        for sockets in self.listeners.values():
            yield from (*sockets.listening, *sockets.connections)

    def as_variable(self) -> dict[str, str]:
        return {VARIABLE: msgspec.json.encode(self).decode()}


def received() -> Handover:
    """Empty unless this is a restart. No process that we start gets any of it."""
    handover = msgspec.json.decode(os.environ.pop(VARIABLE, "{}"), type=Handover)
    for descriptor in handover.descriptors():
        os.set_inheritable(descriptor, False)
    return handover


def become(argv: Sequence[str], environment: Mapping[str, str], handover: Handover) -> NoReturn:
    for descriptor in handover.descriptors():
        os.set_inheritable(descriptor, True)
    os.execve(argv[0], list(argv), {**environment, **handover.as_variable()})
