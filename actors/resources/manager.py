"""One actor for each busy resource: it admits what waits, and ends when it is idle."""

from functools import partial

from actors.runtime.live import Children, Live
from actors.runtime.mailbox import Mailbox
from archond.journal import line
from archond.model.changes import LaneChanged, Sweep
from archond.operations.runs import dispatch

RETIRE_AFTER_SECONDS = 10


class ResourceManager:
    """Made once for a daemon: the resources' actors outlive `run`, and so must their mailboxes."""

    def __init__(self, runtime: Live) -> None:
        self._runtime = runtime
        self._mailboxes: dict[str, Mailbox] = {}

    async def run(self, children: Children) -> None:
        runtime = self._runtime
        with runtime.changes.subscribe(LaneChanged) as inbox:
            while True:
                for change in await inbox.take():
                    if not isinstance(change, LaneChanged):
                        lanes = await runtime.read(lambda tx: list(line.busy_lanes(tx)))
                        await dispatch.admit(runtime, runtime.host, lanes)
                        continue
                    if change.resource not in self._mailboxes:
                        self._mailboxes[change.resource] = Mailbox()
                        children.add(change.resource, partial(self._serve, change.resource))
                    self._mailboxes[change.resource].post(change)

    async def _serve(self, name: str) -> None:
        await _admit_until_idle(self._runtime, name, self._mailboxes[name])
        del self._mailboxes[name]


async def _admit_until_idle(runtime: Live, name: str, mailbox: Mailbox) -> None:
    while (batch := await mailbox.take(within=RETIRE_AFTER_SECONDS)) or not mailbox.is_empty():
        try:
            lanes = [change for change in batch if isinstance(change, LaneChanged)]
            if Sweep() in batch:
                lanes = await runtime.read(partial(line.lanes_of, resource=name))
            await dispatch.admit(runtime, runtime.host, lanes)
        except Exception:
            mailbox.post(Sweep())  # For the actor that replaces this one.
            raise
