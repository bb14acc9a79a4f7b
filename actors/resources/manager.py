"""One actor for each busy resource: it admits what waits, and ends when it is idle.

While a resource has its actor, a commit of this daemon that wakes one of its lanes, as a run's end
or a preparation does, also makes the actor's pass over that lane. A busy resource thus spares a
sync for each run. All else reaches the actor's mailbox.
"""

from functools import partial

from actors.runtime.live import Children, Live
from actors.runtime.mailbox import Mailbox
from actors.runtime.sequel import Sequel
from archond.errors import ArchonError
from archond.journal import line
from archond.model.changes import Change, LaneChanged, Sweep
from archond.operations.runs import dispatch

RETIRE_AFTER_SECONDS = 10
_LANES_IN_A_SEQUEL = 8


class ResourceManager:
    """Made once for a daemon: the resources' actors outlive `run`, and so must their mailboxes."""

    def __init__(self, runtime: Live) -> None:
        self._runtime = runtime
        self._mailboxes: dict[str, Mailbox] = {}

    async def run(self, children: Children) -> None:
        journal = self._runtime.journal
        journal.next_sequel = self._admission
        try:
            await self._sort_changes(children)
        finally:
            journal.next_sequel = lambda: None

    def _admission(self) -> Sequel | None:
        runtime = self._runtime
        try:
            starter = dispatch.starter_of(runtime, runtime.host)
        except ArchonError:
            return None  # The actors meet it too, and report it.
        return Sequel(self._busy_lanes, partial(dispatch.advance, starter), runtime.hand_to_owners)

    def _busy_lanes(self, changes: list[Change]) -> list[LaneChanged]:
        lanes = dict.fromkeys(change for change in changes if isinstance(change, LaneChanged))
        return [lane for lane in lanes if lane.resource in self._mailboxes][:_LANES_IN_A_SEQUEL]

    async def _sort_changes(self, children: Children) -> None:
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
