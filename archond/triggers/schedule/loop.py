"""The loops of a schedule: by the clock, and once for each boot of the machine."""

from functools import partial

import trio

from archond import clock
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.system.network import has_default_route
from archond.system.platform import boot_id
from archond.triggers.bound import BoundTrigger
from archond.triggers.runtime import LoopRuntime, take_step
from archond.triggers.schedule.boots import boot_signal, is_new_boot
from archond.triggers.schedule.settings import ScheduleSettings
from archond.triggers.schedule.slots import fire_if_due

CATCHING_UP_SECONDS = 5
"""A slot that is this late was slept through."""
NETWORK_SECONDS = 60
NETWORK_LOOK_SECONDS = 0.5


async def follow_clock(
    runtime: LoopRuntime, bound: BoundTrigger, schedule: ScheduleSettings
) -> None:
    table = schedule.timetable()
    due_at = (await runtime.commit(bound.progress)).due_at
    due = clock.seconds(due_at) if due_at else None
    while True:
        if due and schedule.catch_up and runtime.time() - due > CATCHING_UP_SECONDS:
            slots = table.slots(runtime.time())
            first = next(slots)
            # A frequent job gains nothing by waiting past its next turn.
            await _wait_for_network(runtime, bound, min(NETWORK_SECONDS, next(slots) - first))
        due = await take_step(
            runtime, bound.source, partial(fire_if_due, bound=bound, schedule=schedule)
        )


async def follow_boots(
    runtime: LoopRuntime, bound: BoundTrigger, schedule: ScheduleSettings
) -> None:
    boot = await runtime.offload(boot_id)
    progress = await runtime.commit(bound.progress)
    fires = await runtime.offload(lambda: is_new_boot(runtime.home, progress, boot))
    if fires:
        await trio.sleep(schedule.delay_for(bound.source))
        await _wait_for_network(runtime, bound, NETWORK_SECONDS)

    def step(tx: Transaction) -> None:
        triggers.note_attempt(tx, bound.source, None)
        if fires:
            bound.record(tx, boot_signal(bound, tx.now))
        triggers.see(tx, bound.source, boot)

    await runtime.commit(step)
    await trio.sleep_forever()


async def _wait_for_network(runtime: LoopRuntime, bound: BoundTrigger, seconds: float) -> None:
    """After sleep or a boot the network comes last. Without one, the job runs all the same."""
    if not await runtime.offload(has_default_route):
        note = f"Waiting up to {seconds:.0f}s for the network"
        await runtime.commit(lambda tx: triggers.note(tx, bound.source, note))
        with trio.move_on_after(seconds):
            while not await runtime.offload(has_default_route):
                await runtime.sleep(NETWORK_LOOK_SECONDS)
    await runtime.commit(lambda tx: triggers.note(tx, bound.source, None))
