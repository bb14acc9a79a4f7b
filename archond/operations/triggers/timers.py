"""Firing what is due by the clock.

Each step decides, records and moves on within one write transaction. So a slot fires once,
whoever asks, however often, and whatever is killed.
"""

from msgspec.structs import replace

from archond import clock
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.model.duration import duration
from archond.model.receipt import Accepted
from archond.model.signal import Signal
from archond.model.timetable import Firing, is_stranded
from archond.model.trigger import Poll, Schedule
from archond.operations.triggers.firing import Armed, record

GRACE_SECONDS = 60
"""How late a slot may fire without that counting as catching up."""


def advance_schedule(tx: Transaction, armed: Armed, schedule: Schedule) -> float:
    """Fire if a slot is due, and give the time of the next."""
    table, now = schedule.timetable(), clock.seconds(tx.now)
    due_at = armed.progress(tx).due_at
    due = clock.seconds(due_at) if due_at else None
    if due is None or (due > now and is_stranded(table, due, now)):
        return triggers.move(tx, armed.source, next(table.slots(now)))
    if due > now:
        return due
    firing = table.catch_up(due, now)
    signal = schedule_signal(armed, firing)
    passed_over = not schedule.catch_up and now - firing.slot > GRACE_SECONDS
    if passed_over:
        reason = f"missed {firing.missed + 1}, and catch_up is off"
        signal = replace(signal, outcome="unmatched", reason=reason, matches=[])
        record(tx, armed, signal)
    else:
        _fire_once(tx, armed, signal)
    return triggers.move(tx, armed.source, firing.next_due, firing.missed + passed_over)


def _fire_once(tx: Transaction, armed: Armed, signal: Signal) -> None:
    """Several hosts may have this schedule for one host's binding. The first to ask does it."""
    binding = armed.binding
    slot = f"{binding.host_id}/{armed.trigger.name}@{signal.occurred_at}"
    if asked := tx.value(
        "triggers.asked_for", binding=binding.binding_id, seen=slot, source=armed.source
    ):
        triggers.count(tx, armed.source, binding.binding_id, Accepted("", "coalesced", asked))
    else:
        record(tx, armed, signal)
        triggers.see(tx, armed.source, slot)


def schedule_signal(armed: Armed, firing: Firing) -> Signal:
    slot = clock.stamp(firing.slot)
    signal = armed.signal({"time": slot, "missed": firing.missed}, slot)
    return replace(
        signal, reason=f"caught up after missing {firing.missed}" if firing.missed else None
    )


def advance_poll(tx: Transaction, armed: Armed, poll: Poll) -> float:
    """For a poll with nothing to look at: ask for a run, less often while its runs fail."""
    progress, now = armed.progress(tx), clock.seconds(tx.now)
    next_due = now + duration(poll.every)
    due = clock.seconds(progress.due_at) if progress.due_at else next_due
    if due > now:
        return triggers.move(tx, armed.source, min(due, next_due))
    last = clock.seconds(progress.last_fired_at) if progress.last_fired_at else 0
    rests_until = last + poll.pause_after(progress.failed_runs)
    if progress.failed_runs and last <= now < rests_until:
        return triggers.move(tx, armed.source, min(rests_until, next_due))
    record(tx, armed, armed.signal(tx.now))
    return triggers.move(tx, armed.source, next_due)
