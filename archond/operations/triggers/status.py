"""How each named trigger is doing, and why."""

from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.journal import global_pause, timers, triggers
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress, RecentReceipt
from archond.model.base import View
from archond.model.duration import duration
from archond.model.global_pause import GlobalPause
from archond.model.receipt import WAITING, RequestStatus
from archond.model.refusals import Refusal
from archond.model.run import RunStatus
from archond.model.signal import Outcome, trigger_source
from archond.operations.base import Context, operation, own_host
from archond.operations.triggers.readiness import what_is_missing, workflow_warnings
from archond.operations.triggers.receipt_views import explain_request
from archond.triggers.file import read_triggers
from archond.triggers.interface import Trigger

VIEWS_AT_ONCE = 10

Status = Literal["disabled", "active", "paused", "retrying", "failing", "unavailable"]


class AskStatus(View, frozen=True):
    name: str | None = None
    recent: Annotated[int, Meta(ge=0, le=100)] = 5
    warnings: bool = False
    """Also look for what is doubtful in the workflows, which takes longer."""


class Firing(View, frozen=True):
    """One receipt of a trigger, and how far it has come."""

    receipt_id: str
    received_at: Timestamp
    outcome: Outcome | RequestStatus | RunStatus
    detail: str | None
    run_id: str | None


class TriggerView(View, frozen=True):
    name: str
    type: str
    binding: str
    source: str
    """What its receipts and runs have as their source."""
    enabled: bool
    status: Status
    description: str
    settings: dict[str, Any]
    url: str | None
    """Where a webhook listens now."""
    missing: list[str]
    """What makes it unavailable, or would have to be set up in order to enable it."""
    warnings: list[str]
    """What is doubtful in its workflow, if that was asked for."""
    note: str | None
    next: list[Timestamp]
    expect_every_seconds: float | None
    enabled_at: Timestamp | None
    last_fired_at: Timestamp | None
    last_success_at: Timestamp | None
    last_error: str | None
    last_error_at: Timestamp | None
    failures: int
    failed_runs: int
    retry_at: Timestamp | None
    """The earliest retry that one of its runs or requests waits for."""
    fired: int
    coalesced: int
    duplicates: int
    missed: int
    refused: list[Refusal]
    recent: list[Firing]


class TriggerList(View, frozen=True):
    host: str | None
    daemon: bool
    """Without one, nothing fires."""
    problem: str | None
    """Why triggers.toml is broken, while its last good version is in force."""
    triggers: list[TriggerView]
    refused_elsewhere: dict[str, list[Refusal]]
    """By source id, and under "" for all names that are not configured."""
    paused: GlobalPause | None


@operation("trigger.status", "read")
async def trigger_status(context: Context, request: AskStatus) -> TriggerList:
    """This host's named triggers, or one of them: status, next times and recent outcomes."""
    runtime = context.runtime
    config = await runtime.offload(lambda: read_triggers(runtime.home))
    chosen = [config.trigger(request.name)] if request.name else list(config.triggers.values())
    host = own_host(runtime)
    missing = await what_is_missing(runtime, config, chosen)
    warnings: dict[str, list[str]] = {}
    if request.warnings:
        warnings = await workflow_warnings(runtime.home, config, chosen)
    address = runtime.addresses.get("webhooks")
    paused, retries = await runtime.read(
        lambda tx: (global_pause.current(tx), timers.next_retries(tx))
    )

    def view(tx: Transaction, trigger: Trigger) -> TriggerView:
        source, lacks, url = trigger_source(host or "", trigger.name), missing[trigger.name], None
        if trigger.hook and trigger.enabled and runtime.is_daemon:
            url = address and address + trigger.hook.url_path
            lacks = lacks or ([] if url else ["The webhook port is not open (see `archon status`)"])
        progress, rows = triggers.get(tx, source), triggers.recent(tx, source, request.recent)
        lacks = list(dict.fromkeys([*trigger.lacks(progress), *lacks]))
        refused = runtime.refusals.of(source)
        recent = [_as_firing(tx, row) for row in rows]
        found = _view(trigger, progress, lacks, url, refused, recent, clock.seconds(tx.now))
        held = "paused" if paused else "retrying" if source in retries else None
        status = held if held and found.status == "active" else found.status
        return replace(
            found,
            status=status,
            retry_at=retries.get(source),
            warnings=warnings.get(trigger.name, []),
        )

    def page(first: int, tx: Transaction) -> list[TriggerView]:
        return [view(tx, trigger) for trigger in chosen[first : first + VIEWS_AT_ONCE]]

    views: list[TriggerView] = []
    for first in range(0, len(chosen), VIEWS_AT_ONCE):
        views += await runtime.read(partial(page, first))
        await runtime.sleep(0)  # Lets deliveries in between.
    refused = runtime.refusals.all().items()
    elsewhere = {name: each for name, each in refused if not name.startswith("trigger:")}
    return TriggerList(host, runtime.is_daemon, config.problem, views, elsewhere, paused)


def _view(
    trigger: Trigger,
    progress: Progress,
    missing: list[str],
    url: str | None,
    refused: list[Refusal],
    recent: list[Firing],
    now: float,
) -> TriggerView:
    return TriggerView(
        name=trigger.name,
        type=trigger.type,
        binding=trigger.binding,
        source=progress.source,
        enabled=trigger.enabled,
        status=_status(trigger, progress, missing),
        description=trigger.in_words(),
        settings=trigger.shown_settings(),
        url=url,
        missing=missing,
        warnings=[],
        note=progress.note,
        next=_next_times(trigger, progress, now),
        expect_every_seconds=duration(trigger.expect_every) if trigger.expect_every else None,
        enabled_at=progress.enabled_at,
        last_fired_at=progress.last_fired_at,
        last_success_at=progress.last_success_at,
        last_error=progress.last_error,
        last_error_at=progress.last_error_at,
        failures=progress.failures,
        failed_runs=progress.failed_runs,
        retry_at=None,
        fired=progress.fired,
        coalesced=progress.coalesced,
        duplicates=progress.duplicates,
        missed=progress.missed,
        refused=refused,
        recent=recent,
    )


def _status(trigger: Trigger, progress: Progress, missing: list[str]) -> Status:
    if not trigger.enabled:
        return "disabled"
    if missing:
        return "unavailable"
    return "failing" if progress.failures or progress.failed_runs else "active"


def _next_times(trigger: Trigger, progress: Progress, now: float) -> list[Timestamp]:
    is_current = trigger.enabled and progress.revision == trigger.revision
    return trigger.next_times(progress if is_current else Progress(progress.source), now)


def _as_firing(tx: Transaction, row: RecentReceipt) -> Firing:
    miss = row.misses[0] if row.misses else None
    failed = [str(rule) for rule in miss.rules if not rule.passed] if miss else []
    outcome = row.run_status or row.request_status or (miss.status if miss else row.outcome)
    detail = row.error or "; ".join(failed) or (miss.reason if miss else row.reason)
    if row.request_id and (outcome in (*WAITING, "coalesced") or (outcome == "paused" and detail)):
        detail = explain_request(tx, row.request_id)
    run_id = row.request_id if row.run_status else None
    return Firing(row.receipt_id, row.received_at, outcome, detail, run_id)
