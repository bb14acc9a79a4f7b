"""Gathering each trigger's facts, and having `model/health.py` judge them."""

from collections.abc import Mapping, Sequence

from archond import clock
from archond.clock import Timestamp
from archond.journal import alerts, failures, spending, triggers
from archond.journal.health import FactReader
from archond.journal.paging import read_in_pages
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.alert_wording import finally_subjects
from archond.model.base import Record
from archond.model.binding import binding_key
from archond.model.duration import duration
from archond.model.health import Facts, TriggerHealth, judge
from archond.model.signal import trigger_source
from archond.operations.base import Runtime, own_host
from archond.triggers.file import TriggersFile
from archond.triggers.interface import Trigger

JUDGED_AT_ONCE = 50


class Assessment(Record, frozen=True):
    trigger: Trigger
    progress: Progress
    facts: Facts
    health: TriggerHealth
    binding: str
    """Its key."""
    spend: str | None


async def assess(
    runtime: Runtime,
    config: TriggersFile,
    chosen: Sequence[Trigger],
    missing: Mapping[str, list[str]],
) -> list[Assessment]:
    """`missing` is what `what_is_missing` gave. This reads only the journal."""
    host = own_host(runtime) or ""

    def one(tx: Transaction, reader: FactReader, trigger: Trigger) -> Assessment:
        source, now = trigger_source(host, trigger.name), clock.seconds(tx.now)
        progress = triggers.get(tx, source)
        binding = binding_key(config.bindings[trigger.binding].host or host, trigger.binding)
        waiting = reader.waiting(progress, binding) if progress.fired else None
        failed_finally = alerts.starting_with(tx, finally_subjects(source))
        held = spending.held(tx, binding) if progress.fired else None
        facts = Facts(
            name=trigger.name,
            enabled=trigger.enabled,
            has_daemon=runtime.is_daemon,
            pause=reader.pause,
            missing=_all_missing(runtime, trigger, progress, missing.get(trigger.name, [])),
            period=trigger.period(now) if waiting else None,
            expect_every=duration(trigger.expect_every) if trigger.expect_every else None,
            enabled_at=_seconds(progress.enabled_at),
            last_success_at=_seconds(progress.last_success_at),
            has_fired=progress.fired > 0,
            own_error=progress.own_error if progress.failures else None,
            run_error=progress.run_error if progress.failed_runs else None,
            finally_error=failed_finally[0].detail if failed_finally else None,
            open_failures=failures.count(tx, source),
            retry_at=reader.retries.get(source),
            missed_slot=progress.missed_slot,
            gap=progress.gap,
            refused=progress.refused,
            limit=held.reached if held else None,
            hold=held.hold if held else None,
            running=reader.running(source),
            waiting=waiting,
            pace=progress.pace,
        )
        spend = config.bindings[trigger.binding].spend
        return Assessment(trigger, progress, facts, judge(facts, now), binding, spend)

    def page(tx: Transaction, some: Sequence[Trigger]) -> list[Assessment]:
        reader = FactReader(tx)
        return [one(tx, reader, trigger) for trigger in some]

    return await read_in_pages(runtime, chosen, JUDGED_AT_ONCE, page)


def _all_missing(
    runtime: Runtime, trigger: Trigger, progress: Progress, on_disk: list[str]
) -> list[str]:
    if missing := list(dict.fromkeys([*trigger.lacks(progress), *on_disk])):
        return missing
    needs_port = trigger.needs_port and trigger.enabled and runtime.is_daemon
    is_shut = needs_port and "webhooks" not in runtime.addresses
    return ["The webhook port is not open (see `archon status`)"] if is_shut else []


def _seconds(moment: Timestamp | None) -> float | None:
    return clock.seconds(moment) if moment else None
