"""`include`: another workflow's nodes, as a block of this run."""

from archond.model.step import IncludeProgress, Output
from archond.workflow.engine.context import Frame, Value, Visit
from archond.workflow.engine.endings import Skipped
from archond.workflow.engine.nodes.fan_out import ItemResult, fan_out, items_of
from archond.workflow.engine.resolution import bind
from archond.workflow.engine.scheduler import raise_failures, result_of, run_frame, states_of
from archond.workflow.language import inputs
from archond.workflow.language.graph import sinks
from archond.workflow.language.schema import Include


async def perform(visit: Visit, node: Include) -> Output:
    block = visit.execution.bundle.called(visit.frame.linked, node)
    workflow, given = block.workflow, bind(visit, node.with_)
    progress, visit.memo.counts_as = visit.progress(IncludeProgress), []
    # Under the same epoch the block's steps are reused, but for those that always run themselves.
    anew = f"/{visit.memo.generation}" if node.always_run else ""
    progress.epoch = progress.epoch or visit.memo.basis + anew
    items = await items_of(visit, node.fan_out, progress) if node.fan_out else []
    visit.record("running")

    async def run_block(suffix: str, item: dict[str, Value]) -> Frame:
        frame = Frame(
            visit.execution,
            block,
            workflow.nodes,
            visit.inputs | inputs.complete(workflow, given | item, Value.of),
            workflow.options,
            prefix=f"{visit.path}{suffix}__",
            epoch=progress.epoch,
            variables=visit.frame.variables,
            shared_session=visit.frame.session or visit.frame.shared_session,
        )
        await run_frame(frame)
        return frame

    if spread := node.fan_out:

        async def run_item(index: int, item: Value) -> ItemResult:
            frame = await run_block(f"[{index}]", {spread.as_ or "": item})
            raise_failures(frame)
            return result_of(frame, workflow.result)

        return await fan_out(visit, spread, progress, items, run_item)
    frame = await run_block("", {})
    ends = [frame.steps[sink.id] for sink in sinks(workflow.nodes)]
    visit.memo.counts_as = sorted({state for step in ends for state in states_of(step)})
    visit.memo.session = frame.session
    raise_failures(frame)
    if not any(step.state == "completed" for step in frame.steps.values()):
        raise Skipped("every node of the block was skipped")
    return result_of(frame, workflow.result)
