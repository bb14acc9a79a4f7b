"""Server-sent events. Each is a prompt to look: it carries an id, and never content.

A reader that stalls costs one mailbox, which collapses into a single `refresh` when it is full.
"""

from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress

import msgspec
import trio

from actors.runtime.live import Live
from archond.errors import ArchonError, Overloaded
from archond.journal.credentials import REVOKED
from archond.model import changes
from archond.model.user import Caller

MAX_READERS = 256
HEARTBEAT_SECONDS = 5
"""A page that misses two of these says that it is out of date."""
_BETWEEN_BATCHES = 0.1
"""Lets the repeats of a burst meet in the mailbox, which drops them."""

_KINDS = (
    changes.RunChanged,
    changes.StepsChanged,
    changes.ReceiptRecorded,
    changes.LaneChanged,
    changes.TopicChanged,
)
_readers: Counter[Live] = Counter()


def require_room(runtime: Live) -> None:
    if _readers[runtime] >= MAX_READERS:
        raise Overloaded(f"{MAX_READERS} event streams are open already")


async def frames(
    runtime: Live, look_again: Callable[[], Awaitable[Caller | None]] | None
) -> AsyncGenerator[bytes, None]:
    """Starts with `refresh`, and lasts for as long as the reader's credential does."""
    _readers[runtime] += 1
    try:
        with runtime.changes.subscribe(*_KINDS) as mailbox, suppress(ArchonError):
            while True:
                batch = await mailbox.take(within=HEARTBEAT_SECONDS)
                in_doubt = REVOKED in batch or changes.Sweep() in batch
                if in_doubt and look_again and not await look_again():
                    return
                if batch == changes.ROUTINE_SWEEP:  # Or an idle page would fetch itself.
                    batch = []
                lines = dict.fromkeys(msgspec.json.encode(_event(change)) for change in batch)
                yield b"".join(b"data: %s\n\n" % line for line in lines) or b": idle\n\n"
                await trio.sleep(_BETWEEN_BATCHES)
    finally:
        _readers[runtime] -= 1


def _event(change: changes.Change) -> dict[str, str]:
    match change:
        case changes.RunChanged(run_id):
            return {"type": "workflow_status", "runId": run_id}
        case changes.StepsChanged(run_id):
            return {"type": "dag_node", "runId": run_id}
        case changes.ReceiptRecorded(source):
            return {"type": "receipt", "source": source}
        case changes.LaneChanged(resource):
            return {"type": "resource", "resource": resource}
        case changes.TopicChanged("trigger", name):
            return {"type": "trigger", "name": name}
        case _:
            return {"type": "refresh"}
