"""One actor for each executing run. It is never restarted: a step is never repeated silently."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import trio

from actors.runtime.live import Live
from archond.errors import ArchonError, Unavailable
from archond.journal import lifecycle, requests, runs
from archond.journal.store import Work
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.changes import CancelRequested
from archond.model.plan import Plan, Snapshot
from archond.model.run import Ending, Run
from archond.model.step import Step
from archond.workflow.engine.execute import execute as execute_workflow
from archond.workflow.engine.ledger import ClaimedRun

T = TypeVar("T")
Observer = Callable[[Run, Step], None]

_LAST_WORD_SECONDS = 10


async def execute(
    runtime: Live, run: Run, *, hold: bool = False, observer: Observer | None = None
) -> Run:
    """Drive a claimed run to its next ending, and record that whatever happens."""
    ledger = _Ledger(runtime, run, observer)
    ending = Ending("failed", error=lifecycle.INTERRUPTED)
    log.info("run_started", run_id=run.id, workflow=run.plan.workflow_name)
    try:
        async with trio.open_nursery() as nursery:
            ledger.stop = nursery.cancel_scope.cancel
            nursery.start_soon(_stop_when_cancelled, runtime, run, ledger.stop)
            ending = await _run_engine(runtime, run, ledger)
            nursery.cancel_scope.cancel()
        ended = await _patiently(
            runtime.commit,
            partial(lifecycle.end, claimed=run, ending=ending, steps=ledger.noted(), hold=hold),
        )
    except BaseException:  # A cancellation from above, which the nursery wraps in a group.
        with trio.move_on_after(_LAST_WORD_SECONDS, shield=True):
            await _patiently(
                runtime.commit,
                partial(lifecycle.end, claimed=run, ending=ending, steps=ledger.noted()),
            )
        raise
    log.info("run_ended", run_id=run.id, status=ended.status)
    return ended


async def _run_engine(runtime: Live, run: Run, ledger: "_Ledger") -> Ending:
    def load(tx: Transaction) -> tuple[Snapshot, dict[str, Step]]:
        return requests.snapshot(tx, run.plan.snapshot), {s.path: s for s in runs.steps(tx, run.id)}

    try:
        snapshot, steps = await _patiently(runtime.read, load)
        return await execute_workflow(
            ClaimedRun(runtime.home, run, snapshot, steps, ledger, runtime.stopping)
        )
    except ArchonError as error:
        return Ending("failed", error=str(error))
    except Exception as error:
        log.exception("run_crashed", run_id=run.id)
        return Ending("failed", error=f"The engine crashed with {error!r}")


async def _stop_when_cancelled(runtime: Live, run: Run, stop: Callable[[], None]) -> None:
    with runtime.changes.subscribe(CancelRequested, look_first=False) as mailbox:
        while True:
            await mailbox.take()
            now = await _patiently(runtime.read, partial(runs.get, run_id=run.id))
            if now.cancel_requested_at or now.owner != run.owner:
                stop()


class _Ledger:
    def __init__(self, runtime: Live, run: Run, observer: Observer | None) -> None:
        self.stop: Callable[[], None] = lambda: None
        self._runtime = runtime
        self._run = run
        self._observer = observer
        self._noted: dict[str, Step] = {}

    def noted(self) -> list[Step]:
        return list(self._noted.values())

    def note(self, step: Step) -> None:
        self._noted[step.path] = step
        if self._observer:
            self._observer(self._run, step)

    async def commit(self) -> None:
        steps = self.noted()
        if not await _patiently(
            self._runtime.commit, partial(lifecycle.record, run=self._run, steps=steps)
        ):
            self.stop()
            await trio.sleep_forever()
        for step in steps:
            if self._noted.get(step.path) is step:
                del self._noted[step.path]

    async def run_child(self, key: str, child_id: str, plan: Plan) -> tuple[str, Ending]:
        claim = partial(
            lifecycle.claim_child, parent=self._run, key=key, child_id=child_id, plan=plan
        )
        child = await _patiently(self._runtime.commit, claim)
        if child.status == "running":
            child = await execute(self._runtime, child, observer=self._observer)
        return child.id, child.ending


async def _patiently(transact: Callable[[Work[T]], Awaitable[T]], work: Work[T]) -> T:
    """A run outlasts a full disk or a database restart. All that it commits is safe to repeat."""
    wait = 0.05
    while True:
        try:
            return await transact(work)
        except Unavailable as error:
            log.warning("journal_unavailable", error=str(error), retry_in=wait)
        await trio.sleep(wait)
        wait = min(2 * wait, 5)
