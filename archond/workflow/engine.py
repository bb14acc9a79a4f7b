"""Executes a run until it completes, fails, is cancelled or pauses."""

from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from archond import clock
from archond.config.environment import step_environment
from archond.errors import ArchonError, Invalid
from archond.model.pause import Answer
from archond.model.run import Ending, Run, RunOutcome
from archond.workflow import schema
from archond.workflow.bundle import thaw
from archond.workflow.context import Frame, Performer, Stretch, Value
from archond.workflow.endings import Halt, Paused
from archond.workflow.execution import Execution
from archond.workflow.isolation import open_checkout
from archond.workflow.nodes import (
    approval,
    bash,
    cancel,
    child,
    include,
    loop,
    loop_group,
    prompt,
    script,
    wait,
)
from archond.workflow.outputs import Output
from archond.workflow.processes import Processes
from archond.workflow.resolution import field_of
from archond.workflow.scheduler import describe, raise_failures, result_of, run_frame
from archond.workflow.transcript import Transcript
from archond.workflow.variables import run_variables

Performers = Mapping[type[schema.Node], Performer]

PERFORMERS: Performers = {
    schema.Approval: approval.perform,
    schema.Bash: bash.perform,
    schema.Cancel: cancel.perform,
    schema.Child: child.perform,
    schema.Command: prompt.perform,
    schema.Include: include.perform,
    schema.Loop: loop.perform,
    schema.LoopGroup: loop_group.perform,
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


async def execute(execution: Execution, performers: Performers = PERFORMERS) -> Ending:
    run = execution.run
    try:
        transcript = _open_files(run)
    except OSError as error:
        return Ending("failed", error=f"Can't create {error.filename}: {error.strerror}")
    with closing(transcript):
        name = run.plan.workflow_name
        first_row = "workflow_resume" if execution.steps else "workflow_start"
        transcript.write(first_row, workflow_name=name, content=run.plan.message[:1000])
        ending = Ending("cancelled", error="stopped")
        try:
            async with Processes(run.id) as processes:
                bundle = thaw(execution.source)
                stretch = Stretch(execution, bundle, transcript, processes, performers)
                ending = replace(await _run(stretch), cost_usd=stretch.cost_usd)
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


async def _run(stretch: Stretch) -> Ending:
    run, plan = stretch.run, stretch.run.plan
    linked = stretch.bundle.workflows[plan.workflow_name]
    workflow = linked.workflow
    frame = Frame(stretch, linked, workflow.nodes, {}, workflow.options)
    _take_up(stretch)
    try:
        frame.inputs = {name: Value.of_json(raw) for name, raw in plan.inputs.items()}
        stretch.environment = step_environment(stretch.home, plan, run.user_id)
        await open_checkout(stretch.home, plan, stretch.processes)
        stretch.variables = await run_variables(stretch)
        await run_frame(frame)
        _check_success(frame)
        result = result_of(frame, workflow.result)
        child.hand_over(stretch, result)
    except Paused as paused:
        return Ending("paused", pause=paused.pause)
    except Halt as halt:
        await stretch.processes.stop_all()
        return Ending("cancelled", error=str(halt))
    except (ArchonError, OSError) as error:
        return Ending("failed", error=describe(error), outcome=_outcome(frame))
    return Ending("completed", result=result.text, outcome=_outcome(frame))


def _take_up(stretch: Stretch) -> None:
    """Write the reason for this stretch into the steps, so that it outlasts another pause."""
    pause = stretch.run.pause
    if pause is None:
        for step in list(stretch.steps.values()):
            if step.state == "failed":
                stretch.record(replace(step, memo=step.memo | {"again": True}))
        return
    if pause.needs_person and pause.form == "message":
        pause = replace(pause, answer=Answer(clock.now(), "resume"))
    asker = stretch.steps.get(pause.node_id)
    if asker and pause.answer and pause.id in asker.memo.get("pause", ""):
        answered = msgspec.json.encode(pause).decode()
        stretch.record(replace(asker, memo=asker.memo | {"pause": answered}))


def _check_success(frame: Frame) -> None:
    raise_failures(frame)
    if not any(step.state == "completed" for step in frame.steps.values()):
        raise Invalid("Every node was skipped", hint="check their `when` conditions")
    evidence = f"{frame.stretch.run.artifacts_path}/evidence.json"
    if frame.linked.workflow.evidence_policy.required and not Path(evidence).is_file():
        raise Invalid(f"The workflow requires evidence, and no step wrote {evidence}")


def _outcome(frame: Frame) -> RunOutcome | None:
    result = frame.linked.workflow.result
    if result and result.outcome and (step := frame.steps.get(result.node)):
        with suppress(Invalid):
            flag = field_of(Output.of(step), (result.outcome,)).text
            return "succeeded" if flag == "true" else "failed" if flag == "false" else None
    return None
