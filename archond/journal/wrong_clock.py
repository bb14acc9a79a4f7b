"""Bringing back the timers that were set while the clock was ahead.

A wait of 30 seconds that began two hours in the future would last two hours. Where a row says when
its wait began, a beginning in the future gives it away, and the wait starts again now. The other
rows are tries that do no harm if they come early, so they are made at once. But a service or an
operator may have asked for a long wait, so that takes a clock that was seen to step back.
"""

from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.journal import global_pause, rates, runs, spending
from archond.journal.transaction import Transaction
from archond.model.changes import NoticeOwed, WakeTimeSet
from archond.model.notice import MAX_RETRY_SECONDS
from archond.model.pause import Pause
from archond.model.run import Run


def correct_timers(tx: Transaction, home: str, *, saw_step: bool) -> None:
    future = clock.after(tx.now, clock.SKEW_SECONDS)
    for run in tx.all(Run, "wrong_clock.paused_runs", home=home, future=future):
        if (pause := run.open_pause) and (pause.ready_at or "") > future:
            runs.move(tx, run, "paused", pause=_begun_again(pause, tx.now))
    for (binding,) in set(tx.rows("wrong_clock.rate_starts", now=tx.now, future=future)):
        rates.let_through(tx, binding)
    for binding, run_id, usd in tx.rows("wrong_clock.costs", future=future):
        tx.run("spending.add_cost", binding=binding, now=tx.now, run_id=run_id, usd=usd)
    tx.run("wrong_clock.event_starts", now=tx.now, future=future)
    spending.review_all(tx)
    for since, until in tx.rows("wrong_clock.global_pause", future=future):
        tx.run("global_pause.begin", since=tx.now, until=until and _moved(until, since, tx.now))
        tx.announce(global_pause.PAUSE_CHANGED)
    distant = clock.after(future, MAX_RETRY_SECONDS)
    tx.run("wrong_clock.notices", now=tx.now, distant=distant)
    tx.run("wrong_clock.preparations", now=tx.now, future=future)
    if saw_step:
        tx.run("requests.retry_all_at", now=tx.now)
        tx.run("wrong_clock.routes", now=tx.now, distant=distant)
    tx.announce(WakeTimeSet())
    tx.announce(NoticeOwed())


def _begun_again(pause: Pause, now: Timestamp) -> Pause:
    if pause.answer:
        return replace(pause, answer=replace(pause.answer, at=now))
    if pause.kind == "retry" and pause.resume_at:
        due = _moved(pause.resume_at, pause.since, now)
        message = pause.message.replace(pause.resume_at, due)
        return replace(pause, since=now, resume_at=due, message=message)
    # Only its step knows whether it waits for a duration or for a date, so that is woken to see.
    return replace(pause, resume_at=now)


def _moved(end: Timestamp, old_start: Timestamp, new_start: Timestamp) -> Timestamp:
    return clock.after(new_start, clock.seconds(end) - clock.seconds(old_start))
