"""Renaming a trigger. `archond/journal/renaming.py` explains how that survives a crash."""

from functools import partial

from archond.errors import Conflict, Invalid
from archond.journal import renaming
from archond.journal.transaction import Transaction
from archond.model.base import Strict
from archond.model.signal import trigger_source
from archond.model.table import check_name
from archond.operations.base import Context, Runtime, operation, own_host
from archond.operations.triggers.definitions import edit_file, require_trigger
from archond.operations.triggers.reloading import until_loaded, until_started
from archond.operations.triggers.status import AskStatus, TriggerList, trigger_status
from archond.triggers.editing import Draft
from archond.triggers.file import TriggersFile, check_triggers

MOST_UNFINISHED = 10_000
"""They all move in one transaction."""


class Rename(Strict, frozen=True):
    name: str
    to: str


@operation("trigger.rename", "admin")
async def rename_trigger(context: Context, request: Rename) -> TriggerList:
    """Rename a trigger, and a binding of its name that no other uses. Nothing of it is lost."""
    runtime, old, new = context.runtime, request.name, request.to
    try:
        check_name(new)
    except ValueError as error:
        raise Invalid(str(error)) from error

    def edit(draft: Draft) -> None:
        require_trigger(draft, old)
        if draft.table("triggers", new):
            raise Conflict(f"There is already a trigger {new!r}", hint="choose another name")
        changes = {"name": new, "renamed_from": old}
        users = [each["name"] for each in draft.tables("triggers") if each["binding"] == old]
        binding = draft.table("bindings", old) or {}
        # Another host knows its binding by name.
        if users == [old] and "host" not in binding and not draft.table("bindings", new):
            draft.set("bindings", old, {"name": new})
            changes["binding"] = new
        draft.set("triggers", old, changes)

    config = await runtime.offload(lambda: check_triggers(runtime.home))
    was_cut_short = new in config.triggers and config.triggers[new].renamed_from == old
    config = await _finish(runtime, config)
    if not was_cut_short:
        if new not in config.triggers:
            await runtime.read(partial(_check_room, host=own_host(runtime) or "", request=request))
        config = await _finish(runtime, await edit_file(runtime, edit))
    if (trigger := config.trigger(new)).enabled:
        await until_started(runtime, config, trigger)
    return await trigger_status(context, AskStatus(new))


async def move_history(runtime: Runtime, config: TriggersFile) -> None:
    """Of each trigger that has `renamed_from`."""
    for each in config.renamings(own_host(runtime) or ""):
        while await runtime.commit(partial(renaming.move_history, renaming=each)):
            await runtime.sleep(0)


async def _finish(runtime: Runtime, config: TriggersFile) -> TriggersFile:
    if not (names := [each.name for each in config.triggers.values() if each.renamed_from]):
        return config

    def edit(draft: Draft) -> None:
        for name in names:
            if draft.table("triggers", name):
                draft.set("triggers", name, {"renamed_from": None})

    await until_loaded(runtime)
    await move_history(runtime, config)
    return await edit_file(runtime, edit)


def _check_room(tx: Transaction, host: str, request: Rename) -> None:
    if renaming.count_unfinished(tx, trigger_source(host, request.to)):
        raise Conflict(
            f"A removed trigger called {request.to!r} still has unfinished work or open failures",
            hint=f"see `archon resources` and `archon trigger dismiss {request.to}`",
        )
    if renaming.count_unfinished(tx, trigger_source(host, request.name)) > MOST_UNFINISHED:
        raise Conflict(
            f"{request.name!r} has over {MOST_UNFINISHED:,} unfinished requests and open failures",
            hint="rename it once there are fewer",
        )
