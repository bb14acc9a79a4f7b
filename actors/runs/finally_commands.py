"""Runs the `finally` commands that are owed, each as a step in its run's log.

`archond/journal/finally_commands.py` explains when. The engine runs it as it would a binding's
`run`, so it gets its inputs in the same way, and a daemon takes it over in the same way.
"""

from functools import partial

import trio

from actors.runs.owner import keeper_lost_in, patiently
from actors.runtime.live import Children, Live
from archond.config.console import console_url
from archond.errors import ArchonError
from archond.journal import finally_commands, large_inputs, paths, requests
from archond.keeper.links import KeeperLost
from archond.keeper.processes import Processes
from archond.log import log
from archond.model.binding import Controls
from archond.model.changes import FinallyOwed, LaneChanged
from archond.model.finally_command import FinallyCommand
from archond.model.notice import run_path
from archond.model.plan import Plan
from archond.model.receipt import Request
from archond.model.run import Ending, Run
from archond.model.step import Step
from archond.operations.runs.finally_commands import AT_ONCE, claim_startable
from archond.system.marks import Mark
from archond.workflow.engine.execute import execute_workflow
from archond.workflow.engine.ledger import ClaimedRun

RECOVERY_SECONDS = 3
"""How soon it is noticed that another process has died while it ran one."""


async def start_finally_commands(runtime: Live, children: Children) -> None:
    """It hears of lanes only while something is owed, so runs without a `finally` pay nothing."""
    with runtime.changes.subscribe(FinallyOwed) as owed:
        while True:
            await owed.take()
            with runtime.changes.subscribe(FinallyOwed, LaneChanged, look_first=False) as mailbox:
                while await patiently(runtime.read, finally_commands.any_owed):
                    running = {name for name in children.names() if name.startswith("finally-")}
                    room = AT_ONCE - len(running)
                    for each in await patiently(
                        claim_startable, runtime, runtime.host, running, room
                    ):
                        work = partial(run_finally, runtime, each)
                        children.add(each.execution_name, work, restart=False)
                    await mailbox.take(within=RECOVERY_SECONDS)


async def run_finally(runtime: Live, command: FinallyCommand) -> None:
    """If this is cancelled or its keeper dies, the row stays, and is claimed again."""
    request = await patiently(
        runtime.read,
        lambda tx: large_inputs.whole_request(tx, requests.get(tx, command.request_id)),
    )
    processes = Processes(await runtime.keeper.link(), command.execution_name, request.id)
    try:
        error = await _execute(runtime, command, request, processes)
    except ArchonError as refusal:
        error = str(refusal)
    except Exception as crash:
        if (lost := keeper_lost_in(crash)) is None:
            log.exception("finally_crashed", request_id=request.id)
            error = processes.masker.mask_text(f"The engine crashed with {crash!r}")
        elif (error := await _give_up(runtime, command, lost)) is None:
            return
    end = partial(finally_commands.end, command=command, request=request, error=error)
    await patiently(runtime.commit, end)
    processes.release()
    if error:
        log.warning("finally_failed", request_id=request.id, error=error)


async def _execute(
    runtime: Live, command: FinallyCommand, request: Request, processes: Processes
) -> str | None:
    """Gives its error, if it has failed."""
    from archond.workflow.engine import run_files
    from archond.workflow.preparation import prepare_finally

    home = runtime.home
    plan, snapshot = await runtime.offload(partial(prepare_finally, home, request))
    run = Run(
        id=request.id,
        status="running",
        user_id=request.binding.run_as_user_id,
        plan=paths.of_plan(plan, home),
        home=home.id,
        resource=command.resource,
        started_at=command.since,
        last_activity_at=command.since,
        controls=Controls(runs_values=request.binding.runs_values),
    )
    page = run_path(run.id) if command.home else f"receipts/{request.receipt_id}"
    address = await runtime.offload(partial(console_url, home, runtime.addresses.get("console")))
    ledger = _Ledger(runtime, command)
    claimed = ClaimedRun(
        home,
        run,
        snapshot,
        {command.step.path: command.step} if command.step else {},
        ledger,
        processes,
        trio.Event(),
        finally_variables={"ARCHON_STATUS": command.status, "ARCHON_RUN_URL": f"{address}/{page}"},
    )
    ending = await execute_workflow(claimed)
    if command.home is None:  # With no run, nothing would show its files or prune them.
        await runtime.offload(partial(run_files.remove, home, [run]))
    return ending.error and ((ledger.step and ledger.step.error) or ending.error)


async def _give_up(runtime: Live, command: FinallyCommand, lost: KeeperLost) -> str | None:
    """On proof that nobody can account for it, stop what is left of it, and say so."""
    from archond.keeper.stopping import stop

    if lost.proof is None or command.step is None or command.step.memo.attempt is None:
        return None
    await runtime.offload(partial(stop, Mark(command.request_id, command.step.memo.attempt.id)))
    return f"it may not have finished, and is not repeated: {lost.proof}"


class _Ledger:
    """Only its start is committed, since its row goes when it ends."""

    def __init__(self, runtime: Live, command: FinallyCommand) -> None:
        self.step: Step | None = None
        self._runtime = runtime
        self._command = command

    def note(self, step: Step) -> None:
        self.step = step

    def tell(self, path: str, text: str) -> None:
        """Nobody watches."""

    async def commit(self) -> None:
        assert self.step is not None
        save = partial(finally_commands.save_step, command=self._command, step=self.step)
        await patiently(self._runtime.commit, save)

    async def run_child(self, key: str, child_id: str, plan: Plan) -> tuple[str, Ending]:
        raise AssertionError("A bash command has no child run")

    async def steps_below(self) -> dict[str, list[Step]]:
        return {}
