"""`workflow`: a separate run, whose result is this node's output."""

from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from archond.blocking.jobs import Reach
from archond.blocking.waiting import look_at
from archond.errors import Invalid
from archond.model.base import new_id
from archond.model.binding import Worktree
from archond.model.plan import Plan
from archond.model.run import Ending
from archond.model.step import ChildProgress, FailedItem, Output
from archond.workflow.engine.budget import run_child
from archond.workflow.engine.child_inputs import without_secrets
from archond.workflow.engine.context import Execution, Value, Visit
from archond.workflow.engine.endings import Paused
from archond.workflow.engine.nodes.fan_out import ItemResult, fan_out, items_of
from archond.workflow.engine.resolution import as_prose, bind, fill
from archond.workflow.language import inputs
from archond.workflow.language.bundle import result_format
from archond.workflow.language.schema import Child, Workflow
from archond.workflow.language.structured import declared_fields
from archond.workflow.workspace.placement import decide_placement

_RESULT = "result.out"


async def perform(visit: Visit, node: Child) -> Output:
    workflow = visit.execution.bundle.called(visit.frame.linked, node).workflow
    given, spread = bind(visit, node.with_), node.fan_out
    in_place = node.isolation == "inherit" and visit.execution.run.plan.worktree is None
    if in_place and workflow.worktree.enabled:
        problem = f"workflow {workflow.name!r} sets worktree.enabled: true, and this run has none"
        raise Invalid(problem, hint="write `isolation: worktree`")
    if spread is None:
        await visit.commit()
        result = await _run(visit, node, workflow, "", given, fill(visit, node.input or ""))
        if isinstance(result, FailedItem):
            raise Invalid(f"workflow {workflow.name!r} {result.status}: {result.error}")
        return result
    progress = visit.progress(ChildProgress)
    items = await items_of(visit, spread, progress)
    overlapping = len(items) > 1 and spread.max_parallel != 1
    if overlapping and node.isolation == "inherit" and workflow.mutates_checkout:
        raise Invalid(
            f"several runs of {workflow.name!r} would change one checkout at once",
            hint="give it `mutates_checkout: false`, or write `isolation: worktree` "
            "or `max_parallel: 1`",
        )

    async def run_item(index: int, item: Value) -> ItemResult:
        named = given | {spread.as_: item} if spread.as_ else given
        return await _run(visit, node, workflow, f"[{index}]", named, as_prose(item, "the item"))

    await visit.commit()
    return await fan_out(visit, spread, progress, items, run_item)


def hand_over(execution: Execution, result: Output) -> None:
    """Leave a result that is too long for the journal where the run's parent looks for it."""
    if result.file and execution.run.parent_id:
        execution.files.mkdir(mode=0o700, exist_ok=True)
        (execution.files / _RESULT).unlink(missing_ok=True)
        (execution.files / _RESULT).hardlink_to(result.file)


async def _run(
    visit: Visit, node: Child, workflow: Workflow, item: str, given: dict[str, Value], message: str
) -> ItemResult:
    execution, child_id = visit.execution, new_id()
    values = inputs.complete(workflow, given, Value.of)
    plan = replace(
        execution.run.plan,
        workflow_name=workflow.name,
        inputs={name: value.as_json() for name, value in values.items()},
        message=message,
        checkout=None,
        resource=None,
        capacity=1,
    )
    plan = await without_secrets(execution, plan)
    if node.isolation == "worktree":
        plan = await look_at(
            Reach(plan.cwd, "placement"), partial(_isolated, execution, plan, workflow, child_id)
        )
    generation = visit.memo.generation
    key = visit.path + item + (f"#{generation}" if generation else "")
    child_id, ending = await run_child(execution, key, child_id, plan)
    if ending.cost_usd is not None:
        # Each ending gives the child's whole cost so far.
        progress = visit.progress(ChildProgress)
        counted = progress.costs.get(item, 0)
        progress.costs = progress.costs | {item: ending.cost_usd}
        visit.spend(ending.cost_usd - counted)
    if ending.status == "paused":
        raise _paused_with(visit, workflow, child_id, ending)
    if ending.status != "completed":
        return FailedItem(True, ending.error or ending.status, ending.status)
    file = Path(execution.files.with_name(child_id), _RESULT)
    fields = declared_fields(result_format(workflow)) if ending.result else None
    return Output(ending.result or "", str(file) if file.exists() else None, fields)


def _isolated(execution: Execution, plan: Plan, workflow: Workflow, child_id: str) -> Plan:
    placement = decide_placement(
        execution.home,
        Worktree(),
        cwd=plan.cwd,
        workflow_name=workflow.name,
        run_id=child_id,
        worktree_enabled=workflow.worktree.enabled,
        mutates_checkout=workflow.mutates_checkout,
    )
    return replace(plan, **asdict(placement))


def _paused_with(visit: Visit, workflow: Workflow, child_id: str, ending: Ending) -> Paused:
    assert ending.pause is not None
    return Paused(
        visit.new_pause(
            "shutdown" if ending.pause.kind == "shutdown" else "child",
            message=f"Waiting for run {child_id} of {workflow.name}",
            resume_at=ending.pause.ready_at,
        )
    )
