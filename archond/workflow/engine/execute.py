"""Executes a run until it completes, fails, is cancelled or pauses."""

from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from archond.config.environment import step_environment
from archond.errors import ArchonError, Invalid
from archond.keeper.processes import Processes
from archond.model.run import Ending, Run, RunOutcome
from archond.workflow.engine.context import Execution, Frame, Performer, Value
from archond.workflow.engine.endings import Halt, Paused
from archond.workflow.engine.ledger import ClaimedRun
from archond.workflow.engine.nodes import (
    approval,
    bash,
    cancel,
    child,
    include,
    loops,
    prompt,
    script,
    wait,
)
from archond.workflow.engine.resolution import field_of
from archond.workflow.engine.resuming import steps_told_why
from archond.workflow.engine.scheduler import describe, raise_failures, result_of, run_frame
from archond.workflow.engine.transcript import Transcript
from archond.workflow.engine.variables import run_variables
from archond.workflow.language import schema
from archond.workflow.language.bundle import thaw
from archond.workflow.workspace.worktrees import open_checkout

Performers = Mapping[type[schema.Node], Performer]

PERFORMERS: Performers = {
    schema.Approval: approval.perform,
    schema.Bash: bash.perform,
    schema.Cancel: cancel.perform,
    schema.Child: child.perform,
    schema.Command: prompt.perform,
    schema.Include: include.perform,
    schema.Loop: loops.perform_loop,
    schema.LoopGroup: loops.perform_group,
    schema.Prompt: prompt.perform,
    schema.Script: script.perform,
    schema.Wait: wait.perform,
}

_LAST_ROW = {
    "completed": "workflow_complete",
    "failed": "workflow_error",
    "cancelled": "workflow_cancel",
    "paused": "workflow_pause",
}


async def execute(claimed: ClaimedRun, performers: Performers = PERFORMERS) -> Ending:
    run = claimed.run
    try:
        transcript = _open_files(run)
    except OSError as error:
        return Ending("failed", error=f"Can't create {error.filename}: {error.strerror}")
    with closing(transcript):
        name = run.plan.workflow_name
        first_row = "workflow_resume" if claimed.steps else "workflow_start"
        transcript.write(first_row, workflow_name=name, content=run.plan.message[:1000])
        ending = Ending("cancelled", error="stopped")
        try:
            async with Processes(run.id) as processes:
                bundle = thaw(claimed.snapshot)
                execution = Execution(claimed, bundle, transcript, processes, performers)
                ending = replace(await _run(execution), cost_usd=execution.cost_usd)
        finally:
            transcript.write(
                _LAST_ROW[ending.status],
                workflow_name=name,
                content=ending.pause.message if ending.pause else None,
                error=ending.error,
                cost_usd=ending.cost_usd,
            )
    return ending


def _open_files(run: Run) -> Transcript:
    logs = Path(run.transcript_path).parent
    for folder in (Path(run.artifacts_path), Path(run.plan.output_root, "state"), logs):
        folder.mkdir(parents=True, exist_ok=True)
    return Transcript(run.transcript_path, run.id)


async def _run(execution: Execution) -> Ending:
    run, plan = execution.run, execution.run.plan
    linked = execution.bundle.workflows[plan.workflow_name]
    workflow = linked.workflow
    frame = Frame(execution, linked, workflow.nodes, {}, workflow.options)
    for step in steps_told_why(execution.steps, run.pause):
        execution.record(step)
    try:
        frame.inputs = {name: Value.of_json(raw) for name, raw in plan.inputs.items()}
        execution.environment = step_environment(execution.home, plan, run.user_id)
        await open_checkout(execution.home, plan, execution.processes)
        execution.variables = await run_variables(execution)
        await run_frame(frame)
        _check_success(frame)
        result = result_of(frame, workflow.result)
        child.hand_over(execution, result)
    except Paused as paused:
        return Ending("paused", pause=paused.pause)
    except Halt as halt:
        await execution.processes.stop_all()
        return Ending("cancelled", error=str(halt))
    except (ArchonError, OSError) as error:
        return Ending("failed", error=describe(error), outcome=_outcome(frame))
    return Ending("completed", result=result.text, outcome=_outcome(frame))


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
