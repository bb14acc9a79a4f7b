"""Reading the facts that `model/health.py` judges. No query here grows with history."""

from functools import cached_property

from archond import clock
from archond.clock import Timestamp
from archond.journal import admission, global_pause, listing, runs, timers, triggers
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.admission import Blocker, MustWait, Place, explain
from archond.model.base import Record
from archond.model.binding import binding_key
from archond.model.health import LiveRun, Waiting
from archond.model.run import LIVE, Run

_LONGEST_CHAIN = 4
"""Of requests that wait for requests. Each names the front of a line, so real ones are short."""


class _Executing(Record, frozen=True):
    id: str
    source: str | None
    home: str
    workflow_name: str
    since: Timestamp

    @property
    def live(self) -> LiveRun:
        return LiveRun(self.id, self.workflow_name, "running", clock.seconds(self.since))


class _Skipped(Record, frozen=True):
    blocker: Blocker


class FactReader:
    """What many triggers' facts have in common is read once for all of them."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self.pause = global_pause.current(tx)
        self.retries = timers.next_retries(tx)
        self._executing = tx.all(_Executing, "health.executing")

    @cached_property
    def _longest_executing(self) -> dict[str | None, _Executing]:
        newest_first = sorted(self._executing, key=lambda each: each.since, reverse=True)
        return {each.source: each for each in newest_first}

    def running(self, source: str) -> LiveRun | None:
        run = self._longest_executing.get(source)
        return run.live if run else None

    def run(self, run_id: str) -> LiveRun | None:
        """If it is executing."""
        return next((each.live for each in self._executing if each.id == run_id), None)

    def triggered_runs(self, home: str) -> list[str]:
        """The ids of those that a home executes, the longest at work first."""
        oldest_first = sorted(self._executing, key=lambda each: each.since)
        return [each.id for each in oldest_first if each.source and each.home == home]

    def waiting(self, progress: Progress, binding: str) -> Waiting | None:
        """What holds back the next run of a binding, which is given by its key."""
        tx = self._tx
        if (place := tx.one(Place, "health.first_of_binding", binding=binding)) is None:
            skipped = tx.one(_Skipped, "health.skipped", id=progress.last_request)
            return self._skipping(skipped, binding)
        # A request is in the line for a moment before it is skipped, which is no recovery.
        if progress.fired and (place.skip or place.kind == "unprepared"):
            skipped = tx.one(_Skipped, "health.last_settled_if_skipped", source=progress.source)
            return self._skipping(skipped, binding) or self._why(place, progress)
        return self._why(place, progress)

    def _skipping(self, skipped: _Skipped | None, binding: str) -> Waiting | None:
        """Under `skip` nothing waits, and a run that hangs costs every later one."""
        run = listing.find(self._tx, skipped.blocker.id) if skipped else None
        return Waiting(0, self._as_blocker(run, binding)) if run and run.status in LIVE else None

    def _why(self, place: Place, progress: Progress) -> Waiting | None:
        tx, front = self._tx, place
        for _ in range(_LONGEST_CHAIN):
            wait = admission.why_waiting(tx, front, front.resource, front.lane)
            ahead = wait.blocker and tx.one(Place, "line.by_id", id=wait.blocker.id)
            if not ahead:
                break
            front = ahead
        if wait.cause in ("rate", "retry", "pause") or wait == MustWait("spending"):
            return None
        arrived: Timestamp = tx.value("health.arrived_at", rank=place.rank, id=place.id)
        if run := self._run_in_the_way(front, wait):
            return Waiting(clock.seconds(arrived), self._as_blocker(run, place.binding))
        if front.host is None or (front is not place and front.host == place.host):
            return None  # The line is moving, and we have looked between two of its runs.
        since = max(arrived, progress.last_success_at or "", progress.last_error_at or "")
        return Waiting(clock.seconds(since), None, explain(wait, front.host or ""))

    def _run_in_the_way(self, place: Place, wait: MustWait) -> Run | None:
        """Of several that fill a resource or a host, the newest: it shows when work last moved."""
        tx = self._tx
        if wait.cause == "capacity":
            run_id = tx.value("health.newest_holder", resource=place.resource, lane=place.lane)
        elif wait.cause == "limit":
            there = (each for each in self._executing if each.home == place.stalled_on_home)
            newest = max(there, key=lambda each: each.since, default=None)
            run_id = newest and newest.id
        else:
            run_id = wait.blocker and wait.blocker.id
        return listing.find(tx, run_id) if run_id else None

    def _as_blocker(self, run: Run, binding: str) -> LiveRun:
        tx, about = self._tx, (run.id, run.plan.workflow_name)
        is_own = binding_key(run.host or "", run.binding_id or "") == binding
        if (pause := run.open_pause) is None:
            pace = triggers.get(tx, run.source).pace if run.source else None
            return LiveRun(*about, "running", clock.seconds(run.executing_since), is_own, pace)
        since = clock.seconds(pause.since)
        if any(each.open_pause and each.open_pause.needs_person for each in runs.family(tx, run)):
            return LiveRun(*about, "asking", since, is_own)
        return LiveRun(*about, "retrying" if run.retry_at else "paused", since, is_own)
