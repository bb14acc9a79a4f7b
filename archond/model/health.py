"""How a trigger is doing: one rule, from facts to concerns.

Whatever shows a trigger's health shows what `judge` gives, and its alerts are those concerns that
have an `alert`. So none of them can say that all is well while another says that it is not.

Slow is told from stuck by what is usual (`pace.py`). Two clocks run:

- A run's, since it last began to execute. Time at a question or a wait does not count.
- That of the oldest waiting request, since it came or since its blocker last changed, whichever is
  later. So a long queue that moves is not stuck, however long its last request has to wait.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from archond import clock
from archond.clock import Timestamp
from archond.model.base import Record, View
from archond.model.duration import roughly
from archond.model.global_pause import GlobalPause
from archond.model.notice import Trouble, run_path
from archond.model.pace import FAR_LONGER, Pace
from archond.model.refusals import Refusal
from archond.model.spending import FIXES, Hold, Limit

Status = Literal[
    "disabled",
    "unavailable",
    "stuck",
    "blocked",
    "failing",
    "refusing",
    "overdue",
    "missed",
    "limited",
    "stopped",
    "paused",
    "retrying",
    "active",
]
"""A trigger has the first that applies."""

BY_DESIGN: tuple[Status, ...] = ("disabled", "paused", "retrying", "active")
"""The statuses that need nobody."""

LEAST_OVERRUN_SECONDS = 15 * 60
"""A job of a second that takes a minute for once is not worth waking anyone."""
FIRST_RUN_SECONDS = 6 * 3600
"""For a run with nothing to compare it to, and nothing waiting behind it."""
WAIT_PERIODS = 3
LEAST_WAIT_SECONDS = 15
LONGEST_WAIT_SECONDS = 3600
REFUSALS_IN_A_ROW = 3

_AT_SENDER = {
    "wrong_signature": "give the sender the same secret",
    "missing_signature": "give the sender a secret, and check the trigger's `auth`",
    "stale_timestamp": "check both machines' clocks",
}


class LiveRun(Record, frozen=True):
    id: str
    name: str
    """Its workflow's."""
    doing: Literal["running", "asking", "retrying", "paused"]
    since: float
    """From when it has been doing that."""
    is_own: bool = True
    """Whether it has the binding of the trigger in question."""
    pace: Pace | None = None
    """That of the trigger which asked for it."""


class Waiting(Record, frozen=True):
    """A request that something holds back. One that waits for a limit or its retry is not."""

    since: float
    blocker: LiveRun | None
    reason: str = ""
    """Why it waits, if no run is in its way."""


class Facts(Record, frozen=True, kw_only=True):
    """Times are seconds since the epoch."""

    name: str
    enabled: bool = True
    has_daemon: bool = True
    pause: GlobalPause | None = None
    missing: Sequence[str] = ()
    period: float | None = None
    """The time between its firings, if it has one."""
    expect_every: float | None = None
    enabled_at: float | None = None
    last_success_at: float | None = None
    has_fired: bool = False
    own_error: str | None = None
    """Set while its own work, such as a poll's look, fails."""
    run_error: str | None = None
    """Set while its latest run or request has failed."""
    finally_error: str | None = None
    """Set while the latest `finally` of any of its lanes has failed."""
    open_failures: int = 0
    retry_at: Timestamp | None = None
    missed_slot: Timestamp | None = None
    """The latest that was not run, if no run has completed since."""
    gap: str | None = None
    """Why events may have been missed for good."""
    refused: Refusal | None = None
    """The deliveries that were refused since the last authentic one."""
    limit: Limit | None = None
    """Set from when its requests meet a limit on agents, until none waits for that any more."""
    hold: Hold | None = None
    running: LiveRun | None = None
    """The one of its runs that has executed longest."""
    waiting: Waiting | None = None
    pace: Pace | None = None


class Concern(View, frozen=True):
    status: Status
    detail: str
    fix: str = ""
    alert: Trouble | None = None
    """The alert that it calls for. A failed run has raised its own."""
    path: str = ""
    """The console's page of the run to look at, if there is one."""

    @property
    def is_dismissible(self) -> bool:
        """Whether it is about something past, which `trigger dismiss` lets go."""
        is_failed_work = self.status == "failing" and self.alert is None
        return is_failed_work or self.status in ("missed", "refusing")

    def __str__(self) -> str:
        return f"{self.detail} ({self.fix})" if self.fix else self.detail


class TriggerHealth(Record, frozen=True):
    status: Status
    concerns: list[Concern]
    """The gravest first."""
    changes_at: float = math.inf
    """When time alone would add a concern."""


def judge(facts: Facts, now: float) -> TriggerHealth:
    if not facts.enabled:
        return TriggerHealth("disabled", [])
    timed = list(_deadlines(facts, now))
    concerns = [*_present(facts), *(concern for at, concern in timed if at <= now)]
    concerns.sort(key=lambda concern: get_args(Status).index(concern.status))
    changes_at = min((at for at, _ in timed if at > now), default=math.inf)
    return TriggerHealth(concerns[0].status if concerns else "active", concerns, changes_at)


def fix_at_sender(cause: str) -> str:
    return _AT_SENDER.get(cause, "check the sender's settings")


def _present(facts: Facts) -> Iterator[Concern]:
    name = facts.name
    for lack in facts.missing:
        yield Concern("unavailable", lack, alert="unavailable")
    if facts.own_error is not None and not facts.missing:  # Else it only repeats what is missing.
        yield Concern("failing", facts.own_error, alert="failing")
    if count := facts.open_failures:
        detail = "1 failure is open" if count == 1 else f"{count} failures are open"
        fix = f"run `archon trigger retry {name}`, or `archon trigger dismiss {name}`"
        yield Concern("failing", ". ".join(filter(None, (detail, facts.run_error))), fix)
    elif facts.run_error is not None:
        yield Concern("failing", facts.run_error, f"see `archon trigger status {name}`")
    if facts.finally_error is not None:
        fix = f"see `archon logs {name}`, or run `archon trigger dismiss {name}`"
        yield Concern("failing", f"Its `finally` failed: {facts.finally_error}", fix)
    if (refused := facts.refused) and refused.count >= REFUSALS_IN_A_ROW:
        detail = f"It refused its last {refused.count} deliveries: {refused.cause}"
        fix = f"{fix_at_sender(refused.cause)}; for a stranger's, `archon trigger dismiss {name}`"
        # One that never took a delivery is still being set up, by someone who is watching.
        yield Concern("refusing", detail, fix, "refused" if facts.has_fired else None)
    if facts.missed_slot:
        detail = f"Its slot at {facts.missed_slot} was not run, as catch_up is off"
        fix = f"run `archon trigger fire {name}`, or `archon trigger dismiss {name}`"
        yield Concern("missed", detail, fix, "missed")
    if facts.gap:
        fix = f"look at their source, then run `archon trigger dismiss {name}`"
        yield Concern("missed", facts.gap, fix, "gap")
    if facts.limit:  # The journal has raised its alert, since triggers may share one.
        why = facts.hold or "they have met a limit on agents, and now start in turn"
        yield Concern("limited", f"Its requests wait: {why}", FIXES[facts.limit])
    if not facts.has_daemon:
        fix = "run `archon serve`, or `archon service install`"
        yield Concern("stopped", "No daemon is running, so it does not fire", fix)
    if facts.pause:
        yield Concern("paused", str(facts.pause))
    if facts.retry_at:
        yield Concern("retrying", f"A failure is retried at {facts.retry_at}")


def _deadlines(facts: Facts, now: float) -> Iterator[tuple[float, Concern]]:
    """Each concern that holds from some time on, unless a fact changes first."""
    if facts.expect_every and facts.enabled_at is not None:
        success = facts.last_success_at
        last = "never has" if success is None else f"last did at {clock.stamp(success)}"
        detail = f"It should succeed every {roughly(facts.expect_every)}, and {last}"
        since = max(facts.enabled_at, success or 0)
        yield since + facts.expect_every, Concern("overdue", detail, alert="overdue")
    if not facts.has_daemon:
        return  # A run may have ended with nobody to record it.
    if facts.running:
        yield _overrun(facts.running, facts.pace, now)
    if waiting := facts.waiting:
        blocker = waiting.blocker
        if not (blocker and blocker.is_own and blocker.doing == "retrying"):
            yield _long_wait(waiting, facts, now)


def _overrun(run: LiveRun, pace: Pace | None, now: float) -> tuple[float, Concern]:
    if pace is None:
        limit, usual = float(FIRST_RUN_SECONDS), "none has completed before"
    else:
        limit = max(FAR_LONGER * pace.run, pace.run + LEAST_OVERRUN_SECONDS)
        usual = f"recent ones took up to {roughly(max(pace.run, 1))}"
    detail = f"Its run {run.id} has been running for {roughly(now - run.since)}, and {usual}"
    return run.since + limit, Concern("stuck", detail, _way_out(run), "stuck", run_path(run.id))


def _long_wait(waiting: Waiting, facts: Facts, now: float) -> tuple[float, Concern]:
    blocker = waiting.blocker
    usual = facts.pace.wait if facts.pace else 0
    if blocker and blocker.doing == "running" and blocker.pace:
        usual = max(usual, blocker.pace.run)
    periods = WAIT_PERIODS * (facts.period or math.inf)
    limit = max(min(periods, LONGEST_WAIT_SECONDS), LEAST_WAIT_SECONDS, FAR_LONGER * usual)
    since = max(waiting.since, blocker.since) if blocker else waiting.since
    held = f"Its next run has been held up for {roughly(now - since)}"
    if blocker is None:
        concern = Concern("blocked", f"{held}: {waiting.reason}", "see `archon resources`", "stuck")
    else:
        whose = f"its run {blocker.id}" if blocker.is_own else f"{blocker.name}'s run {blocker.id}"
        doing = {
            "running": "is still running",
            "asking": "waits for an answer",
            "retrying": "waits for its retry",
            "paused": "is paused",
        }[blocker.doing]
        status: Status = "stuck" if blocker.is_own and blocker.doing == "running" else "blocked"
        detail = f"{held} by {whose}, which {doing}"
        concern = Concern(status, detail, _way_out(blocker), "stuck", run_path(blocker.id))
    return since + limit, concern


def _way_out(run: LiveRun) -> str:
    first = "answer it" if run.doing == "asking" else f"see `archon workflow logs {run.id[:8]}`"
    return f"{first}, or stop it with `archon workflow cancel {run.id[:8]}`"
