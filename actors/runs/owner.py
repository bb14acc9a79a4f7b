"""One actor for each executing run. It is never restarted: a step is never repeated silently."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import ParamSpec, Protocol, TypeVar

import trio

from actors.runtime.live import Live
from archond import clock
from archond.errors import ArchonError, Unavailable
from archond.journal import large_inputs, lifecycle, runs
from archond.journal.transaction import Transaction
from archond.keeper.links import KeeperLost
from archond.keeper.processes import Processes
from archond.keeper.time_limit import TimeLimit
from archond.log import log
from archond.model.changes import CancelRequested
from archond.model.plan import Plan, Snapshot
from archond.model.run import Ending, Run
from archond.model.step import Step
from archond.model.timeout import seconds_left, timed_out
from archond.operations.runs.recovery import recover_run
from archond.workflow.engine.execute import execute_workflow
from archond.workflow.engine.ledger import ClaimedRun

P = ParamSpec("P")
T = TypeVar("T")

_LAST_WORD_SECONDS = 10
_INTERRUPTED = Ending("failed", error=lifecycle.INTERRUPTED)


class Observer(Protocol):
    """Is shown how a run and its children go, as they do."""

    def show_step(self, run: Run, step: Step) -> None: ...

    def show_note(self, run: Run, path: str, text: str) -> None: ...


async def execute(
    runtime: Live, run: Run, *, hold: bool = False, observer: Observer | None = None
) -> Run:
    """If the keeper dies between two steps, the run simply goes on with the next keeper."""
    limit = TimeLimit()
    if run.deadline:
        limit = TimeLimit(seconds_left(run, clock.now()), timed_out(run))
    try:
        return await _execute(runtime, run, limit, hold=hold, observer=observer)
    except KeeperLost as lost:
        return await patiently(recover_run, runtime, run, proof=lost.proof)


async def _execute(
    runtime: Live, run: Run, limit: TimeLimit, *, hold: bool = False, observer: Observer | None
) -> Run:
    """Drive a claimed run to its next ending, and record that.

    Two things leave the run as it is in the journal: a cancellation once the keeper was let go of,
    and KeeperLost, after which the caller recovers it.
    """
    ledger = _Ledger(runtime, run, limit, observer)
    ending = _INTERRUPTED
    log.info("run_started", run_id=run.id, workflow=run.plan.workflow_name)
    processes = Processes(await runtime.keeper.link(), run.execution_name, run.id, limit)

    async def end(*, hold: bool) -> Run:
        steps = ledger.noted()
        is_late = ending is _INTERRUPTED and limit.exceeded
        how = Ending("failed", error=limit.exceeded) if is_late else ending
        record = partial(lifecycle.end, claimed=run, ending=how, steps=steps, hold=hold)
        ended = await patiently(runtime.commit, record)
        processes.release()
        return ended

    try:
        with trio.CancelScope() as scope:
            ledger.stop = stop = scope.cancel
            runtime.executing[stop] = run
            try:
                engine = partial(_run_engine, runtime, run, ledger, processes)
                ending = await (limit.enforce_on(engine, stop) if run.deadline else engine())
            finally:
                del runtime.executing[stop]
        await processes.flush()  # A step that was stopped as the keeper died may still be there.
        ended = await end(hold=hold)
    except BaseException as error:
        if lost := keeper_lost_in(error):
            processes.release()
            raise lost from None
        if not processes.were_let_go:
            with trio.move_on_after(_LAST_WORD_SECONDS, shield=True):
                await end(hold=False)
        raise
    log.info("run_ended", run_id=run.id, status=ended.status)
    return ended


async def _run_engine(runtime: Live, run: Run, ledger: "_Ledger", processes: Processes) -> Ending:
    def load(tx: Transaction) -> tuple[Run, Snapshot, dict[str, Step]]:
        steps = {step.path: step for step in runs.steps(tx, run.id)}
        return large_inputs.whole_run(tx, run), runtime.snapshots.get(tx, run.plan.snapshot), steps

    try:
        kept = runtime.snapshots.kept(run.plan.snapshot)
        if kept and run.is_new and not run.plan.large_inputs:
            whole, snapshot, steps = run, kept, dict[str, Step]()
        else:
            whole, snapshot, steps = await patiently(runtime.read, load)
        return await execute_workflow(
            ClaimedRun(runtime.home, whole, snapshot, steps, ledger, processes, runtime.stopping)
        )
    except ArchonError as error:
        return Ending("failed", error=str(error))
    except Exception as error:
        if keeper_lost_in(error):
            raise
        log.exception("run_crashed", run_id=run.id)
        return Ending(
            "failed", error=processes.masker.mask_text(f"The engine crashed with {error!r}")
        )


def keeper_lost_in(error: BaseException) -> KeeperLost | None:
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(keeper_lost_in, error.exceptions)), None)
    return error if isinstance(error, KeeperLost) else None


async def heed_cancellations(runtime: Live) -> None:
    """Stop each run of this process that someone has cancelled, or taken from it."""
    with runtime.changes.subscribe(CancelRequested) as mailbox:
        while True:
            await mailbox.take()
            for stop, run in list(runtime.executing.items()):
                if not await patiently(runtime.read, partial(lifecycle.may_go_on, run=run)):
                    stop()


class _Ledger:
    def __init__(
        self, runtime: Live, run: Run, limit: TimeLimit, observer: Observer | None
    ) -> None:
        self.stop: Callable[[], None] = lambda: None
        self._runtime = runtime
        self._run = run
        self._limit = limit
        self._observer = observer
        self._noted: dict[str, Step] = {}

    def noted(self) -> list[Step]:
        return list(self._noted.values())

    def note(self, step: Step) -> None:
        self._noted[step.path] = step
        if self._observer:
            self._observer.show_step(self._run, step)

    def tell(self, path: str, text: str) -> None:
        if self._observer:
            self._observer.show_note(self._run, path, text)

    async def commit(self) -> None:
        steps = self.noted()
        if not await patiently(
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
        child = await patiently(self._runtime.commit, claim)
        if child.status == "running":
            child = await _execute(self._runtime, child, self._limit, observer=self._observer)
        return child.id, child.ending

    async def steps_below(self) -> dict[str, list[Step]]:
        def read(tx: Transaction) -> dict[str, list[Step]]:
            *below, _ = runs.family(tx, self._run)
            return {each.id: runs.steps(tx, each.id) for each in below}

        return await patiently(self._runtime.read, read)


async def patiently(
    transact: Callable[P, Awaitable[T]], *arguments: P.args, **options: P.kwargs
) -> T:
    """A run outlasts a full disk or a database restart. All that it commits is safe to repeat."""
    wait = 0.05
    while True:
        try:
            return await transact(*arguments, **options)
        except Unavailable as error:
            log.warning("journal_unavailable", error=str(error), retry_in=wait)
        await trio.sleep(wait)
        wait = min(2 * wait, 5)
