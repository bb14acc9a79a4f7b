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
from archond.triggers.schedule.history import ScheduleMemory
from archond.triggers.schedule.settings import ScheduleSettings
from archond.triggers.schedule.timetable import DueSlot, is_too_far_ahead

GRACE_SECONDS = 60
"""How late a slot may fire without that counting as catching up."""
SET_BACK_SECONDS = 1
"""A smaller step back is simply waited out."""


def fire_if_due(tx: Transaction, bound: BoundTrigger, schedule: ScheduleSettings) -> float:
    """Gives the time at which the next slot fires, which is later than the slot by the jitter."""
    table, delay = schedule.timetable(), schedule.delay_for(bound.source)
    progress, real_now = bound.progress(tx), clock.seconds(tx.now)
    now = real_now - delay

    def plan(slot: float, history: ScheduleMemory, missed: int = 0) -> float:
        triggers.remember(tx, bound.source, replace(history, planned_at=real_now, delay=delay))
        return triggers.move(tx, bound.source, history.first_unfired(table, slot) + delay, missed)

    if progress.due_at is None:
        return plan(next(table.slots(real_now)), ScheduleMemory())
    history = progress.recall(ScheduleMemory)
    due = clock.seconds(progress.due_at) - history.delay
    if due > now:
        if real_now < history.planned_at - SET_BACK_SECONDS or is_too_far_ahead(
            table, due, real_now
        ):
            return plan(min(due, next(table.slots(now))), history.set_back_to(table, now))
        return due + delay if delay == history.delay else plan(due, history)
    latest = table.catch_up(due, now)
    if history.has_fired(latest.slot):
        latest = replace(latest, slot=due)
    signal = signal_for(bound, latest)
    passed_over = not schedule.catch_up and now - latest.slot > GRACE_SECONDS
    if passed_over:
        reason = f"missed {latest.missed + 1}, and catch_up is off"
        bound.record(tx, replace(signal, outcome="unmatched", reason=reason, matches=[]))
        triggers.note_missed(tx, bound.source, latest.slot)
    else:
        _fire_once(tx, bound, schedule.name, signal)
        history = history.with_fired(table, latest.slot)
    return plan(latest.next_due, history, latest.missed + passed_over)


def signal_for(bound: BoundTrigger, due: DueSlot) -> Signal:
    slot = clock.stamp(due.slot)
    signal = bound.signal({"time": slot, "missed": due.missed}, slot)
    reason = f"caught up after missing {due.missed}" if due.missed else None
    return replace(signal, reason=reason, by_event=False)


def _fire_once(tx: Transaction, bound: BoundTrigger, name: str, signal: Signal) -> None:
    """Several hosts may have this schedule for one host's binding. The first to ask fires it."""
    binding = bound.binding
    slot = f"{binding.host_id}/{name}@{signal.occurred_at}"
    if asked := triggers.asked_by_another(tx, bound.source, binding.binding_id, slot):
        triggers.count(tx, bound.source, binding.binding_id, Accepted("", "coalesced", asked))
    else:
        bound.record(tx, signal)
        triggers.see(tx, bound.source, slot)
