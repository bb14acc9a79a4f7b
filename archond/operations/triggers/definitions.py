"""Defining, enabling and removing named triggers. Each of these only edits triggers.toml."""

import re
import socket
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict, replace

from archond.config.home import Home
from archond.config.variables import variable
from archond.errors import Conflict, Invalid
from archond.journal import actions, lifecycle, requests, retention, triggers
from archond.journal.transaction import Lengthy, Transaction
from archond.model.base import Name, Strict, View
from archond.model.retention import FOR_A_NEW_HOME
from archond.operations.base import Context, Nothing, Runtime, operation, own_source
from archond.operations.triggers.default_isolation import default_isolation
from archond.operations.triggers.failures import dismiss_all
from archond.operations.triggers.reloading import until_listening, until_loaded, until_started
from archond.operations.triggers.status import AskStatus, TriggerList, trigger_status
from archond.triggers.editing import Draft
from archond.triggers.file import NoTrigger, TriggersFile, check_triggers
from archond.triggers.interface import KeyChanges
from archond.triggers.keys import removing_rivals
from archond.triggers.readiness import what_is_missing
from archond.triggers.registry import KINDS

_BINDING_RIVALS = {"run": ("workflow",), "workflow": ("run",)}


class Init(Strict, frozen=True):
    """What is not given stays as it is, or gets its default if the file has none."""

    default_path: str
    host: Name | None = None
    path: str | None = None
    webhook: bool | None = None
    webhook_port: Annotated[int, Meta(ge=0, le=65_535)] | None = None


class Initialized(View, frozen=True):
    file: str
    host: str | None
    path: str | None
    webhook: bool


class SetTrigger(Strict, frozen=True):
    """Keys as triggers.toml spells them. A null removes its key, and one left out stays."""

    name: str
    settings: KeyChanges = {}
    binding: KeyChanges = {}
    """Keys of the trigger's binding, which is made if it is new."""
    unset: list[str] = []
    """Keys to remove from whichever has them, the trigger or its binding, such as `timeout`."""
    default_cwd: str | None = None
    default_timezone: str | None = None
    default_path: str | None = None
    """With this, a home that `init` has not seen yet is initialized too."""


class Named(Strict, frozen=True):
    name: str


class SwitchTriggers(Named, frozen=True):
    others: list[str] = []
    """More triggers to switch. Either all are, or none is."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([self.name, *self.others]))


class Disable(SwitchTriggers, frozen=True):
    withdraw: bool = False


class Disabled(TriggerList, frozen=True):
    withdrawn: int


class Removed(View, frozen=True):
    removed: str


@operation("trigger.init", "operator")
async def init(context: Context, request: Init) -> Initialized:
    """Write the host's name, its steps' PATH and a new home's retention into triggers.toml."""
    home, has_history = context.runtime.home, await context.runtime.read(retention.has_history)

    def edit(draft: Draft) -> None:
        _initialize(draft, home, request.default_path, has_history=has_history)
        if top := _without_nulls({"host": request.host, "path": request.path}):
            draft.set_top(top)
        if listener := _without_nulls({"enable": request.webhook, "port": request.webhook_port}):
            draft.set_in("webhook", listener)

    config = await edit_file(context.runtime, edit)
    return Initialized(str(home.triggers), config.host, config.path, config.webhook.enable)


@operation("trigger.set", "admin")
async def set_trigger(context: Context, request: SetTrigger) -> TriggerList:
    """Create a trigger, or change the keys named. It is checked first if it ends up enabled."""
    if "name" in request.settings or "name" in request.binding:
        raise Invalid("A name can't be changed", hint="use `archon trigger rename`")
    has_history = await context.runtime.read(retention.has_history)
    if request.binding.get("workflow"):
        old = await context.runtime.offload(partial(_binding_before, context.runtime.home, request))
        added = await default_isolation(context.runtime, old, request.binding)
        request = replace(request, binding=request.binding | added)

    def edit(draft: Draft) -> None:
        if request.default_path:
            _initialize(draft, context.runtime.home, request.default_path, has_history=has_history)
        for key in request.unset:
            _unset(draft, request.name, key)
        _set(draft, request)

    config = await edit_file(context.runtime, edit, check=[request.name])
    if (trigger := config.trigger(request.name)).enabled:
        await until_started(context.runtime, config, trigger)
    else:
        await _disable_in_journal(context, [request.name])
    return await trigger_status(context, AskStatus(request.name, warnings=True))


@operation("trigger.enable", "admin")
async def enable_trigger(context: Context, request: SwitchTriggers) -> TriggerList:
    """Switch a trigger on, or list what is missing and change nothing."""
    names = request.names
    config = await edit_file(context.runtime, _switch(names, on=True), check=names)
    for name in names:
        await until_started(context.runtime, config, config.trigger(name))
    return await _status_of(context, names, warnings=True)


@operation("trigger.disable", "admin")
async def disable_trigger(context: Context, request: Disable) -> Disabled:
    """Switch a trigger off. What it has asked for stays, unless that is withdrawn too."""
    await edit_file(context.runtime, _switch(request.names, on=False))
    withdrawn = await _disable_in_journal(context, request.names, withdraw=request.withdraw)
    return Disabled(**asdict(await _status_of(context, request.names)), withdrawn=withdrawn)


@operation("trigger.remove", "admin")
async def remove_trigger(context: Context, request: Named) -> Removed:
    """Remove a trigger and its progress, and a binding of its name that no other trigger uses."""
    name = request.name

    def edit(draft: Draft) -> None:
        require_trigger(draft, name)
        draft.remove("triggers", name)
        sharers = [
            each.get("name") for each in draft.tables("triggers") if each.get("binding") == name
        ]
        if sharers == [name]:
            draft.remove("bindings", name)

    await edit_file(context.runtime, edit)
    await _disable_in_journal(context, [name], forget=True)
    source = own_source(context.runtime, name)
    await dismiss_all(context.runtime, source, "Its trigger was removed.", only=[])
    return Removed(name)


@operation("trigger.reload", "admin")
async def reload_triggers(context: Context, request: Nothing) -> TriggerList:
    """Check triggers.toml, and return once the daemon runs what it says."""
    runtime = context.runtime
    config = await runtime.offload(lambda: check_triggers(runtime.home))
    await until_loaded(runtime)
    await until_listening(runtime, config)
    if runtime.host not in (None, host := config.host_in(runtime.home)):
        raise Conflict(
            f"The daemon stays the host {runtime.host!r}, though the host is now set to {host!r}",
            hint="run `archon restart`",
        )
    return await trigger_status(context, AskStatus())


async def edit_file(
    runtime: Runtime, edit: Callable[[Draft], None], *, check: Sequence[str] = ()
) -> TriggersFile:
    """Save an edit, unless it breaks the file or leaves a trigger of `check` on but not ready."""

    def drafted() -> tuple[Draft, TriggersFile]:
        draft = Draft(runtime.home)
        edit(draft)
        return draft, draft.config()

    while True:
        draft, config = await runtime.offload(drafted)
        on = [config.triggers[name] for name in check if config.triggers[name].enabled]
        missing = await what_is_missing(runtime, config, on) if on else {}
        if refusals := [_refusal(name, lacks) for name, lacks in missing.items() if lacks]:
            raise Conflict("\n".join(refusals))
        if await runtime.offload(draft.save):
            await until_loaded(runtime)
            return config


def _refusal(name: str, missing: list[str]) -> str:
    lines = "".join(f"\n- {each}" for each in missing)
    return f"{name!r} can't be enabled, so nothing was changed:{lines}"


async def _status_of(context: Context, names: list[str], *, warnings: bool = False) -> TriggerList:
    found = [await trigger_status(context, AskStatus(name, warnings=warnings)) for name in names]
    return replace(found[-1], triggers=[view for each in found for view in each.triggers])


async def _disable_in_journal(
    context: Context, names: list[str], *, withdraw: bool = False, forget: bool = False
) -> int:
    """A daemon does this for itself. Without one, a slot that passes meanwhile would be overdue."""
    runtime = context.runtime
    sources = [own_source(runtime, name) for name in names]
    for source in sources:
        await runtime.commit(Lengthy(partial(triggers.disable, source=source, forget=forget)))

    def withdraw_page(tx: Transaction, below: int) -> tuple[int, int | None]:
        taken, next_below = requests.withdraw_page(tx, sources, below)
        for each in taken:
            actions.note_withdrawal(tx, context.caller, requests.get(tx, each))
        return len(taken), next_below

    withdrawn, below = 0, requests.LAST_RANK if withdraw else None
    while below:
        count, below = await runtime.commit(partial(withdraw_page, below=below))
        withdrawn += count
    reason = "Its trigger was removed" if forget else "It was withdrawn"
    for source in sources if withdraw or forget else ():
        call_off = partial(lifecycle.call_off_retries, source=source, reason=reason)
        while count := await runtime.commit(call_off):
            withdrawn += count
    return withdrawn


def _switch(names: list[str], *, on: bool) -> Callable[[Draft], None]:
    def edit(draft: Draft) -> None:
        for name in names:
            require_trigger(draft, name)
            draft.set("triggers", name, {"enabled": on})

    return edit


def _unset(draft: Draft, name: str, key: str) -> None:
    if key == "name":
        raise Invalid("A name can't be removed")
    trigger = draft.table("triggers", name) or {}
    binding = draft.table("bindings", str(trigger.get("binding"))) or {}
    if key in trigger and key in binding:
        raise Invalid(
            f"Both {name!r} and its binding have `{key}`",
            hint=f"remove one with --setting {key}=null, or with --binding-setting {key}=null",
        )
    if key in trigger:
        draft.set("triggers", name, {key: None})
    elif key in binding:
        draft.set("bindings", binding["name"], {key: None})


def require_trigger(draft: Draft, name: str) -> None:
    if draft.table("triggers", name) is None:
        raise NoTrigger(name, [str(each.get("name")) for each in draft.tables("triggers")])


def _binding_before(home: Home, request: SetTrigger) -> KeyChanges:
    draft = Draft(home)
    old = draft.table("triggers", request.name) or {}
    name = str(request.settings.get("binding") or old.get("binding") or request.name)
    return dict(draft.table("bindings", name) or {"cwd": request.default_cwd})


def _set(draft: Draft, request: SetTrigger) -> None:
    old = draft.table("triggers", request.name) or {}
    kind = _type_of(request.settings, old)
    given = KINDS[kind].complete_changes(request.settings, old, request.default_timezone)
    binding = str(given.get("binding") or old.get("binding") or request.name)
    changes: KeyChanges = {"binding": binding, "type": kind, "enabled": old.get("enabled", False)}
    if kind != old.get("type", kind):
        changes |= dict.fromkeys(old.keys() - {"type", *KINDS[kind].__struct_fields__})
    changes |= given

    if draft.table("bindings", binding) is None:
        has_work = request.binding.get("run") or request.binding.get("workflow")
        default = {} if has_work or given.get("binding") else KINDS[kind].default_binding(given)
        if not (has_work or default):
            hint = "give --run COMMAND or --workflow NAME"
            raise Invalid(f"{binding!r} has nothing to run yet", hint=hint)
        draft.set("bindings", binding, {"cwd": request.default_cwd} | request.binding | default)
    elif request.binding:
        draft.set("bindings", binding, removing_rivals(request.binding, _BINDING_RIVALS))
    draft.set("triggers", request.name, changes)


def _type_of(given: KeyChanges, old: KeyChanges) -> str:
    clues = {name: kind.clues() for name, kind in KINDS.items()}
    candidates = [
        given.get("type"),
        *(name for name, each in clues.items() if any(map(given.get, each.keys))),
        old.get("type"),
        *(name for name, each in clues.items() if any(map(given.get, each.shared_keys))),
    ]
    kind = next(filter(None, candidates), None)
    if not isinstance(kind, str) or kind not in KINDS:
        options = ", ".join(f"{each.options} for a {name}" for name, each in clues.items())
        raise Invalid(f"A trigger needs a type: {', '.join(KINDS)}", hint=f"give {options}")
    return kind


def _initialize(draft: Draft, home: Home, path: str, *, has_history: bool) -> None:
    """Only a new home is given a retention: nothing that exists is deleted unasked."""
    if not (has_history or draft.has("host") or draft.has("retention")):
        draft.set_in("retention", asdict(FOR_A_NEW_HOME))
    machine = re.sub(r"[^a-z0-9-]", "-", socket.gethostname().partition(".")[0].lower())
    defaults = {
        "host": variable(home, "ARCHON_TRIGGER_HOST") or machine or "localhost",
        "path": path,
    }
    if absent := {key: value for key, value in defaults.items() if not draft.has(key)}:
        draft.set_top(absent)


def _without_nulls(changes: KeyChanges) -> KeyChanges:
    return {key: value for key, value in changes.items() if value is not None}
