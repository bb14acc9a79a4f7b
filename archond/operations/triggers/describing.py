"""One trigger as a person wants to see it: how it is doing, what it runs, and its recent runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from archond.config.binding_table import BindingTable
from archond.config.home import cli_identity
from archond.errors import ArchonError
from archond.journal import activity, users
from archond.journal.activity import RunSpan
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.secret import Credential, EnvCredential
from archond.model.values import as_text, as_value
from archond.operations.base import Context, operation
from archond.operations.runs.masked_inputs import mask_for_launch
from archond.operations.triggers.status import AskStatus, TriggerView, status_of
from archond.triggers.file import TriggersFile, read_triggers
from archond.triggers.keys import RemoteTrigger

RUNS_SHOWN = 40


class AskDescription(View, frozen=True):
    name: str


class Description(View, frozen=True):
    status: TriggerView
    problem: str | None
    """As in `TriggerList`."""
    runs: list[RunSpan]
    """Newest first."""
    command: str | None
    fixed_inputs: dict[str, str]
    event_inputs: dict[str, str]
    """Which part of the event each gets."""
    rules: dict[str, list[str]]
    secret: str | None
    """The name of its variable, or the path of its file."""
    path: str | None
    """Where it takes deliveries, whether or not it listens now."""
    takes_samples: bool
    trigger_keys: dict[str, str]
    binding_keys: dict[str, str]
    """The rest of what triggers.toml says of the two."""


@operation("trigger.describe", "read")
async def describe_trigger(context: Context, request: AskDescription) -> Description:
    """Only an admin is shown what may hold a secret."""
    runtime = context.runtime
    config = await runtime.offload(lambda: read_triggers(runtime.home))
    trigger = config.trigger(request.name)
    table = config.bindings[trigger.binding]
    asked = AskStatus(trigger.name, recent=0)
    (status,) = (await status_of(runtime, config, [trigger], asked)).triggers
    mask = await _mask(context, config, table)
    remote = trigger if isinstance(trigger, RemoteTrigger) else None
    is_admin = context.caller.may_see_secrets
    own = msgspec.to_builtins(trigger) if is_admin else trigger.shown_settings()
    rest = msgspec.to_builtins(msgspec.structs.replace(table, inputs={}, env={}))

    def texts(keys: dict[str, Any], *shown_apart: str) -> dict[str, str]:
        return {
            key: mask(as_text(as_value(value)))
            for key, value in keys.items()
            if key not in shown_apart
        }

    variables = {"env": ", ".join(table.env)} if table.env else {}
    return Description(
        status=status,
        problem=config.problem,
        runs=await runtime.read(lambda tx: activity.recent(tx, status.source, RUNS_SHOWN)),
        command=table.run and mask(table.run),
        fixed_inputs=texts(table.inputs),
        event_inputs=trigger.mapping,
        rules=remote.wanted() if remote else {},
        secret=_where_is(remote.credential) if remote and remote.credential else None,
        path=trigger.hook.url_path if trigger.hook else None,
        takes_samples=trigger.takes_samples,
        trigger_keys=texts(
            own, "name", "type", "binding", "enabled", "inputs", "match", "credential"
        ),
        binding_keys=texts(rest | variables, "name", "run"),
    )


def _where_is(credential: Credential) -> str:
    return credential.name if isinstance(credential, EnvCredential) else credential.path


async def _mask(
    context: Context, config: TriggersFile, table: BindingTable
) -> Callable[[str], str]:
    if context.caller.may_see_secrets:
        return str

    def user_id(tx: Transaction) -> str:
        with suppress(ArchonError):  # An unknown user has no secrets, and the status tells of that.
            named = table.run_as
            user = users.run_as(tx, named) if named else users.find(tx, "cli", cli_identity())
            return user.id if user else ""
        return ""

    binding = table.as_binding("", await context.runtime.read(user_id), config.path, "")
    return await mask_for_launch(context, binding)
