"""How actors hear of changes. The journal is the truth; a message is only a prompt to look."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import trio

from archond.model.changes import Change, Sweep


class Mailbox:
    """Posting never blocks. A repeat is dropped, and what does not fit becomes one `Sweep`."""

    def __init__(self, size: int = 1024) -> None:
        self._sender, self._receiver = trio.open_memory_channel[Change](size + 1)
        self._size = size
        self._unread: set[Change] = set()

    def post(self, change: Change) -> None:
        if len(self._unread) >= self._size and change not in self._unread:
            change = Sweep()
        if change not in self._unread:
            self._unread.add(change)
            self._sender.send_nowait(change)

    async def take(self, *, within: float = math.inf) -> list[Change]:
        """Wait for a message, and give all that there are, or none after `within` seconds."""
        with trio.move_on_after(max(0, within)):
            first = await self._receiver.receive()
            self._unread.discard(first)
            return [first, *self.take_nowait()]
        return []

    def take_nowait(self) -> list[Change]:
        batch = [self._receiver.receive_nowait() for _ in self._unread]
        self._unread.clear()
        return batch

    def is_empty(self) -> bool:
        return not self._unread


class Changes:
    """Hands each committed change to the mailboxes that asked for its kind."""

    def __init__(self) -> None:
        self._mailboxes: dict[type[Change], set[Mailbox]] = {}

    def publish(self, changes: Iterable[Change]) -> None:
        for change in changes:
            for mailbox in self._mailboxes.get(type(change), ()):
                mailbox.post(change)

    @contextmanager
    def subscribe(self, *kinds: type[Change], look_first: bool = True) -> Iterator[Mailbox]:
        """Every mailbox also gets `Sweep`, and starts with one, so a restarted actor catches up."""
        mailbox = Mailbox()
        if look_first:
            mailbox.post(Sweep())
        groups = [self._mailboxes.setdefault(kind, set()) for kind in (*kinds, Sweep)]
        for group in groups:
            group.add(mailbox)
        try:
            yield mailbox
        finally:
            for group in groups:
                group.discard(mailbox)
