"""Finding the trigger that a person names."""

from archond.operations.base import Runtime, own_host
from archond.triggers.file import NoHost, TriggersFile, check_triggers
from archond.triggers.interface import Trigger


async def named_trigger(runtime: Runtime, name: str) -> tuple[TriggersFile, Trigger, str]:
    """With its file as it is now, and its host. A broken file is an error."""
    config = await runtime.offload(lambda: check_triggers(runtime.home))
    trigger, host = config.trigger(name), own_host(runtime)
    if host is None:
        raise NoHost
    return config, trigger, host
