"""Waiting until the daemon runs what triggers.toml says. If it does not, that is an error."""

import time
from collections.abc import Awaitable, Callable

from archond.config.files import read_text
from archond.errors import Unavailable
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.model.actor import each_actor
from archond.model.signal import trigger_source
from archond.operations.base import Runtime, own_host
from archond.triggers.file import RELOAD, TriggersFile, read_triggers
from archond.triggers.interface import Trigger

WAIT_SECONDS = 5
"""For an actor that has failed to come back, and for a trigger's first look."""
LONGEST_WAIT_SECONDS = 60
"""For an actor that is only slow."""

Condition = Callable[[], Awaitable[bool]]


async def until_loaded(runtime: Runtime) -> None:
    """Have the daemon reload, and wait for its last step, which is to copy the file."""

    def is_loaded() -> bool:
        copy = runtime.home.last_good_triggers
        return copy.exists() and read_text(copy) == read_triggers(runtime.home).text

    runtime.publish([RELOAD])
    if runtime.is_daemon:
        await _require(runtime, lambda: runtime.offload(is_loaded), "triggers", "has not loaded it")
    elif (config := read_triggers(runtime.home)).bindings and (host := own_host(runtime)):
        await runtime.commit(lambda tx: config.put_in_force(tx, runtime.home, host))


async def until_listening(runtime: Runtime, config: TriggersFile) -> None:
    if not (runtime.is_daemon and config.wants_webhook_port):
        return
    port = config.listener_in(runtime.home).port

    async def is_open() -> bool:
        address = runtime.addresses.get("webhooks")
        return address is not None and (not port or address.endswith(f":{port}"))

    await _require(runtime, is_open, "listeners/webhooks", "has not opened the webhook port")


async def until_started(runtime: Runtime, config: TriggersFile, trigger: Trigger) -> None:
    """Wait until the trigger misses nothing, so that a script can cause an event right away."""
    host = own_host(runtime) or config.host or ""
    source = trigger_source(host, trigger.name)
    if not runtime.is_daemon:
        await trigger.start_without_daemon(
            runtime, lambda tx: config.bind(tx, runtime.home, host, trigger)
        )
        return

    def is_taken_up(tx: Transaction) -> bool:
        progress = triggers.get(tx, source)
        return progress.revision == trigger.revision or bool(progress.failures)

    def has_looked(tx: Transaction) -> bool:
        progress = triggers.get(tx, source)
        return bool(progress.failures) or trigger.has_started(progress)

    actor, lack = f"triggers/{trigger.name}", f"has not started {trigger.name!r}"
    await _require(runtime, lambda: runtime.read(is_taken_up), actor, lack)
    if trigger.hook:
        await until_listening(runtime, config)
    # A poll's first look may rightly take minutes. The trigger is in force meanwhile.
    await _holds_within(runtime, lambda: runtime.read(has_looked), WAIT_SECONDS)


async def _require(runtime: Runtime, holds: Condition, actor: str, lack: str) -> None:
    """`actor` is the path of the one that has to bring it about."""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while not await _holds_within(runtime, holds, WAIT_SECONDS):
        state = dict(each_actor(runtime.actors())).get(actor)
        failure = state and not state.running and state.last_error
        if failure or time.monotonic() > deadline:
            cause = f": {failure.partition(': ')[2] or failure}" if failure else ""
            raise Unavailable(
                f"triggers.toml is saved, but the daemon {lack}{cause}",
                hint="it keeps trying; see `archon status`",
            )


async def _holds_within(runtime: Runtime, holds: Condition, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not await holds():
        if time.monotonic() > deadline:
            return False
        await runtime.sleep(0.01)
    return True
