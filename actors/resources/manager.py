"""One actor for each busy resource: it admits what waits, and retires when nothing stirs."""

from functools import partial

from actors.runtime.crew import Crew
from actors.runtime.live import Live
from actors.runtime.mailbox import Mailbox
from archond.journal import line
from archond.model.changes import LaneChanged, Sweep
from archond.operations.runs import dispatch

RETIRE_AFTER_SECONDS = 10


async def route_to_resources(runtime: Live, crew: Crew) -> None:
    for name in crew.names():
        await crew.stop(name)  # Their mailboxes went with the router that started them.
    mailboxes: dict[str, Mailbox] = {}

    async def serve_until_retired(name: str) -> None:
        await resource(runtime, name, mailboxes[name])
        del mailboxes[name]

    with runtime.changes.subscribe(LaneChanged) as inbox:
        while True:
            for change in await inbox.take():
                if not isinstance(change, LaneChanged):
                    lanes = await runtime.read(lambda tx: list(line.busy_lanes(tx)))
                    await dispatch.admit(runtime, runtime.host, lanes)
                    continue
                if change.resource not in mailboxes:
                    mailboxes[change.resource] = Mailbox()
                    crew.start(change.resource, partial(serve_until_retired, change.resource))
                mailboxes[change.resource].post(change)


async def resource(runtime: Live, name: str, mailbox: Mailbox) -> None:
    while (batch := await mailbox.take(within=RETIRE_AFTER_SECONDS)) or not mailbox.is_empty():
        try:
            lanes = [change for change in batch if isinstance(change, LaneChanged)]
            if Sweep() in batch:
                lanes = await runtime.read(partial(line.lanes_of, resource=name))
            await dispatch.admit(runtime, runtime.host, lanes)
        except Exception:
            mailbox.post(Sweep())  # For the actor that replaces this one.
            raise
