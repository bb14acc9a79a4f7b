"""How each named trigger is doing, and why."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from archond import clock
from archond.clock import Timestamp
from archond.journal import failures, global_pause, spending, triggers
from archond.journal.paging import read_in_pages
from archond.journal.receipt_views import explain_request
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress, RecentReceipt
from archond.model.base import View
from archond.model.failure import OpenFailure
from archond.model.global_pause import GlobalPause
from archond.model.health import Concern, Status
from archond.model.receipt import WAITING, RequestStatus
from archond.model.refusals import Refusal
from archond.model.run import RunStatus
from archond.model.signal import Outcome
from archond.model.spending import Spent
from archond.operations.base import Context, Runtime, operation, own_host
from archond.operations.triggers.health import Assessment, assess
from archond.triggers.file import TriggersFile, read_triggers
from archond.triggers.interface import Trigger
from archond.triggers.readiness import what_is_missing
from archond.triggers.warnings import workflow_warnings

VIEWS_AT_ONCE = 10
FAILURES_SHOWN = 20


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
    concerns: list[Concern]
    """Each reason why it is not `active`, the gravest first."""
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
    last_look_at: Timestamp | None
    """A poll's, whether or not it found anything new."""
    last_fired_at: Timestamp | None
    last_success_at: Timestamp | None
    last_error: str | None
    last_error_at: Timestamp | None
    failures: int
    failed_runs: int
    open_failures: int
    newest_failures: list[OpenFailure]
    """Some of those, if one trigger was asked for."""
    retry_at: Timestamp | None
    """The earliest retry that one of its runs or requests waits for."""
    spent: Spent | None
    """By its binding's agents."""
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
    return await status_of(runtime, config, chosen, request)


async def status_of(
    runtime: Runtime, config: TriggersFile, chosen: list[Trigger], request: AskStatus
) -> TriggerList:
    host = own_host(runtime)
    missing = await what_is_missing(runtime, config, chosen)
    warnings: dict[str, list[str]] = {}
    if request.warnings:
        warnings = await workflow_warnings(runtime.home, config, chosen)
    assessed = await assess(runtime, config, chosen, missing)

    def page(tx: Transaction, some: Sequence[Assessment]) -> list[TriggerView]:
        return [_view(tx, runtime, a, request, warnings.get(a.trigger.name, [])) for a in some]

    views = await read_in_pages(runtime, assessed, VIEWS_AT_ONCE, page)
    refused = runtime.refusals.all().items()
    elsewhere = {name: each for name, each in refused if not name.startswith("trigger:")}
    paused = await runtime.read(global_pause.current)
    return TriggerList(host, runtime.is_daemon, config.problem, views, elsewhere, paused)


def _view(
    tx: Transaction, runtime: Runtime, assessed: Assessment, asked: AskStatus, warnings: list[str]
) -> TriggerView:
    trigger, progress, facts = assessed.trigger, assessed.progress, assessed.facts
    source, address, hook = progress.source, runtime.addresses.get("webhooks"), trigger.hook
    recent = triggers.recent(tx, source, asked.recent) if asked.recent else []
    return TriggerView(
        name=trigger.name,
        type=trigger.type,
        binding=trigger.binding,
        source=source,
        enabled=trigger.enabled,
        status=assessed.health.status,
        concerns=assessed.health.concerns,
        description=trigger.in_words(),
        settings=trigger.shown_settings(),
        url=address + hook.url_path if address and hook and trigger.enabled else None,
        missing=list(facts.missing),
        warnings=warnings,
        note=progress.note,
        next=_next_times(trigger, progress, clock.seconds(tx.now)),
        expect_every_seconds=facts.expect_every,
        enabled_at=progress.enabled_at,
        last_look_at=trigger.last_look(progress),
        last_fired_at=progress.last_fired_at,
        last_success_at=progress.last_success_at,
        last_error=progress.last_error,
        last_error_at=progress.last_error_at,
        failures=progress.failures,
        failed_runs=progress.failed_runs,
        open_failures=facts.open_failures,
        newest_failures=failures.newest(tx, source, FAILURES_SHOWN) if asked.name else [],
        retry_at=facts.retry_at,
        spent=spending.spent(tx, assessed.binding, assessed.spend),
        fired=progress.fired,
        coalesced=progress.coalesced,
        duplicates=progress.duplicates,
        missed=progress.missed,
        refused=runtime.refusals.of(source),
        recent=[
            _as_firing(tx, row, explain=bool(asked.name) or row is recent[0]) for row in recent
        ],
    )


def _next_times(trigger: Trigger, progress: Progress, now: float) -> list[Timestamp]:
    is_current = trigger.enabled and progress.revision == trigger.revision
    return trigger.next_times(progress if is_current else Progress(progress.source), now)


def _as_firing(tx: Transaction, row: RecentReceipt, *, explain: bool) -> Firing:
    """To explain a wait takes ten statements, so a list does it for each trigger's newest alone."""
    miss = row.misses[0] if row.misses else None
    outcome = row.run_status or row.request_status or (miss.status if miss else row.outcome)
    detail = row.error or (miss.explanation if miss else row.reason)
    if explain and row.request_id and outcome in (*WAITING, "coalesced", "superseded", "paused"):
        detail = explain_request(tx, row.request_id)
    run_id = row.request_id if row.run_status else None
    return Firing(row.receipt_id, row.received_at, outcome, detail, run_id)
