"""Executes a run until it completes, fails, is cancelled or pauses."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from archond import clock
from archond.blocking.waiting import in_thread
from archond.config.environment import step_environment
from archond.config.masked_values import read_with_secrets
from archond.errors import ArchonError, Invalid, Unavailable
from archond.keeper.protocol import Finality
from archond.model.log_row import Row
from archond.model.notice import MAX_REPORT_CHARACTERS
from archond.model.run import Ending, RunOutcome
from archond.model.step import Output
from archond.system.mounts import disk_away
from archond.workflow.engine.budget import open_purse
from archond.workflow.engine.child_inputs import with_secrets
from archond.workflow.engine.context import Execution, Frame, Performer, Value, Visit
from archond.workflow.engine.endings import Halt, Paused
from archond.workflow.engine.ledger import ClaimedRun
from archond.workflow.engine.nodes import (
    approval,
    bash,
    child,
    include,
    loops,
    prompt,
    script,
    wait,
)
from archond.workflow.engine.resolution import field_of, fill
from archond.workflow.engine.resuming import is_taken_over, steps_told_why
from archond.workflow.engine.scheduler import describe, raise_failures, result_of, run_frame
from archond.workflow.engine.transcript import last_printed
from archond.workflow.engine.variables import configured_variables, frozen_files, run_variables
from archond.workflow.language import schema
from archond.workflow.language.bundle import thaw
from archond.workflow.workspace.worktrees import check_folder, open_worktree

Performers = Mapping[type[schema.Node], Performer]


async def _cancel(visit: Visit, node: schema.Cancel) -> Output:
    """The `cancel` node, which ends the run with a reason."""
    reason = await visit.keep(fill(visit, node.cancel).strip())
    raise Halt(reason.text)


PERFORMERS: Performers = {
    schema.Approval: approval.perform,
    schema.Bash: bash.perform,
    schema.Cancel: _cancel,
    schema.Child: child.perform,
    schema.Command: prompt.perform,
    schema.Include: include.perform,
    schema.Loop: loops.perform_loop,
    schema.LoopGroup: loops.perform_group,
    schema.Prompt: prompt.perform,
    schema.Script: script.perform,
    schema.Wait: wait.perform,
}

_STOPPED = Ending("cancelled", error="stopped")
_FINALITY: dict[str, Finality] = {
    "completed": "final",
    "failed": "resumable",
    "cancelled": "resumable",  # That is also how an interruption looks from here.
    "paused": "paused",
}
_LAST_ROW = {
    "completed": "workflow_complete",
    "failed": "workflow_error",
    "cancelled": "workflow_cancel",
    "paused": "workflow_pause",
}


async def execute_workflow(claimed: ClaimedRun, performers: Performers = PERFORMERS) -> Ending:
    """Raises KeeperLost, perhaps in a group, if the run has to be recovered."""
    run, processes = claimed.run, claimed.processes
    execution = Execution(claimed, thaw(claimed.snapshot), performers)
    adopted = [step for step in claimed.steps.values() if is_taken_over(step, run)]

    def row(kind: str, **fields: Any) -> Row:
        return Row(kind, run.id, clock.now(), workflow_name=run.plan.workflow_name, **fields)

    ending, is_finally = _STOPPED, claimed.finally_variables is not None
    try:
        await processes.open(
            log_path=run.transcript_path,
            artifacts=run.artifacts_path,
            folders=[f"{run.plan.output_root}/state", run.transcript_path.rpartition("/")[0]],
            adopts=[step.memo.attempt.id for step in adopted if step.memo.attempt],
            always_recorded=is_finally,
        )
        first = "workflow_resume" if claimed.steps else "workflow_start"
        if not is_finally:
            processes.log(row(first, content=run.plan.message[:1000]), "first")
            execution.repeat_endings()
        ending = await _run(execution)
        error = execution.masker.mask_text(ending.error)
        ending = replace(ending, error=error)
    finally:
        stop_all = ending.status == "cancelled" and not is_finally
        if ending is _STOPPED and processes.time_limit.exceeded:
            ending = Ending("failed", error=processes.time_limit.exceeded)
        was_stopped, ending = ending is _STOPPED, replace(ending, cost_usd=execution.cost_usd)
        last: Row | None = row(
            _LAST_ROW[ending.status],
            content=ending.pause.message if ending.pause else None,
            error=ending.error,
            cost_usd=ending.cost_usd,
        )
        finality = _FINALITY[ending.status]
        if is_finally:  # The run has its last row, and a step that began has said how it ended.
            has_said = execution.steps or was_stopped
            last = None if has_said else row("node_error", step="finally", error=ending.error)
            finality = "resumable"  # The run may be, however this has ended.
        await processes.finish(stop_all=stop_all, last_row=last, ending=finality)
    if ending.status == "completed" and run.controls.notify in ("output", "always"):
        read = partial(last_printed, run.transcript_path, MAX_REPORT_CHARACTERS)
        return replace(ending, printed=await in_thread(read))
    return ending


async def _run(execution: Execution) -> Ending:
    run, plan = execution.run, execution.run.plan
    linked = execution.bundle.workflows[plan.workflow_name]
    workflow = linked.workflow
    frame = Frame(execution, linked, workflow.nodes, {}, workflow.options)
    for step in steps_told_why(execution.steps, run):
        execution.record(step)
    try:
        execution.run = run = await with_secrets(run)
        frame.inputs = {name: Value.of_json(raw) for name, raw in run.plan.inputs.items()}
        await _set_up(execution)
        if plan.uses_agents or workflow.budget.max_spend_usd:
            execution.purse = await open_purse(execution, workflow.budget.max_spend_usd)
        if plan.container:
            from archond.workflow.engine.container import run_contained

            return await run_contained(frame, _run_nodes)
        return await _run_nodes(frame)
    except Paused as paused:
        return Ending("paused", pause=paused.pause)
    except Halt as halt:
        return Ending("cancelled", error=str(halt))
    except (ArchonError, OSError) as error:
        text = describe(error)
        if (away := await _disk_away(execution)) and away != text:
            text += f"\n{away}"  # The step itself could only say that a file is missing.
        return Ending("failed", error=text, outcome=_outcome(frame))


async def _run_nodes(frame: Frame) -> Ending:
    await run_frame(frame)
    _check_success(frame)
    result = result_of(frame, frame.linked.workflow.result)
    child.hand_over(frame.execution, result)
    return Ending("completed", result=result.text, outcome=_outcome(frame))


async def _set_up(execution: Execution) -> None:
    home, run = execution.home, execution.run
    execution.variables = run_variables(run)

    def read() -> dict[str, str]:
        execution.variables = execution.variables | configured_variables(execution)
        if not execution.processes.started:
            check_folder(run.plan)
        return step_environment(home, run.plan, run.user_id)

    # A retry too: against the bare mount point, a command could find nothing to do and complete.
    if not execution.processes.started and (away := await _disk_away(execution)):
        raise Unavailable(away)
    try:
        execution.environment, secrets = await read_with_secrets(home, run.plan, run.user_id, read)
        execution.processes.mask(secrets)
        execution.environment |= execution.finally_variables or {}
        if await open_worktree(home, run.plan, execution.processes):
            _require_nothing_lost(execution)
    except (ArchonError, OSError) as error:
        if not execution.processes.started:
            raise
        execution.obstacle = error
    if len(execution.snapshot.files) > 1:  # Scripts, or a pack, beside the bundle itself.
        await in_thread(partial(frozen_files, execution))


def _require_nothing_lost(execution: Execution) -> None:
    """In a new worktree, later steps could ship the project without what earlier ones changed."""
    has_worked = any(step.state == "completed" for step in execution.steps.values())
    if has_worked and execution.finally_variables is None:
        raise Invalid(
            f"The worktree {execution.run.plan.working_path} was gone, and with it whatever earlier"
            " steps had not committed",
            hint="start a new run, or resume this one in the worktree that its branch now has",
        )


async def _disk_away(execution: Execution) -> str | None:
    mounts = execution.run.plan.mounts
    return await in_thread(partial(disk_away, mounts)) if mounts else None


def _check_success(frame: Frame) -> None:
    raise_failures(frame)
    if not any(step.state == "completed" for step in frame.steps.values()):
        raise Invalid("Every node was skipped", hint="check their `when` conditions")
    evidence = f"{frame.execution.run.artifacts_path}/evidence.json"
    if frame.linked.workflow.evidence_policy.required and not Path(evidence).is_file():
        raise Invalid(f"The workflow requires evidence, and no step wrote {evidence}")


def _outcome(frame: Frame) -> RunOutcome | None:
    result = frame.linked.workflow.result
    if result and result.outcome and (step := frame.steps.get(result.node)):
        with suppress(Invalid):
            flag = field_of(step.result, (result.outcome,)).text
            return "succeeded" if flag == "true" else "failed" if flag == "false" else None
    return None
