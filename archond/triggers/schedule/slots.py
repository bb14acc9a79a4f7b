"""Firing a schedule's slot when it is due.

Deciding, recording and storing the next time are one write transaction. So a slot fires once,
whoever asks, however often, and whatever is killed.
"""

from msgspec.structs import replace

from archond import clock
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.model.receipt import Accepted
from archond.model.signal import Signal
from archond.triggers.bound import BoundTrigger
from archond.triggers.schedule.settings import ScheduleSettings
from archond.triggers.schedule.timetable import DueSlot, is_too_far_ahead

GRACE_SECONDS = 60
"""How late a slot may fire without that counting as catching up."""


def fire_if_due(tx: Transaction, bound: BoundTrigger, schedule: ScheduleSettings) -> float:
    """Gives the time of the next slot."""
    table, now = schedule.timetable(), clock.seconds(tx.now)
    due_at = bound.progress(tx).due_at
    due = clock.seconds(due_at) if due_at else None
    if due is None or (due > now and is_too_far_ahead(table, due, now)):
        return triggers.move(tx, bound.source, next(table.slots(now)))
    if due > now:
        return due
    latest = table.catch_up(due, now)
    signal = signal_for(bound, latest)
    passed_over = not schedule.catch_up and now - latest.slot > GRACE_SECONDS
    if passed_over:
        reason = f"missed {latest.missed + 1}, and catch_up is off"
        bound.record(tx, replace(signal, outcome="unmatched", reason=reason, matches=[]))
    else:
        _fire_once(tx, bound, schedule.name, signal)
    return triggers.move(tx, bound.source, latest.next_due, latest.missed + passed_over)


def signal_for(bound: BoundTrigger, due: DueSlot) -> Signal:
    slot = clock.stamp(due.slot)
    signal = bound.signal({"time": slot, "missed": due.missed}, slot)
    return replace(signal, reason=f"caught up after missing {due.missed}" if due.missed else None)


def _fire_once(tx: Transaction, bound: BoundTrigger, name: str, signal: Signal) -> None:
    """Several hosts may have this schedule for one host's binding. The first to ask fires it."""
    binding = bound.binding
    slot = f"{binding.host_id}/{name}@{signal.occurred_at}"
    if asked := triggers.asked_by_another(tx, bound.source, binding.binding_id, slot):
        triggers.count(tx, bound.source, binding.binding_id, Accepted("", "coalesced", asked))
    else:
        bound.record(tx, signal)
        triggers.see(tx, bound.source, slot)
