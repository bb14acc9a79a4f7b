"""Runs a frame's nodes layer by layer, and records how each of them ends."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import trio

from archond.blocking.waiting import in_thread
from archond.errors import ArchonError, Invalid
from archond.model.pause import Pause
from archond.model.step import BLOCKED, STOPPED, Memo, Output, Step
from archond.workflow.engine.artifacts import write_artifact
from archond.workflow.engine.context import Frame, Visit
from archond.workflow.engine.endings import Failure, Halt, Paused, Skipped, foremost
from archond.workflow.engine.resolution import bind, resolve
from archond.workflow.engine.resuming import basis_of, is_reused, is_taken_over
from archond.workflow.language import conditions
from archond.workflow.language.graph import RULES, layers, sinks
from archond.workflow.language.references import Reference
from archond.workflow.language.schema import Node, Returns, Work
from archond.workflow.workspace.tree_state import tree_state

MAX_AT_ONCE = 100
"""How many nodes of one layer, or items of one fan-out, run at the same time."""
_MAX_ERROR_LENGTH = 4000
_FAILURES_NAMED = 5


async def run_frame(frame: Frame) -> None:
    """Bring every node to its end, unless one pauses or halts the run."""
    for layer in layers(frame.nodes):
        if len(layer) == 1:
            step = await _visit(frame, layer[0], alone=True)
            frame.session = step.memo.session or frame.session
        else:
            await together([partial(_visit_beside_others, frame, node) for node in layer])
            frame.session = None


async def together(jobs: Sequence[Callable[[], Awaitable[None]]], limit: int = MAX_AT_ONCE) -> None:
    """Run jobs in order, `limit` at a time. A paused job keeps its place; a halt stops them all."""
    pending = enumerate(jobs)
    pauses: dict[int, Pause] = {}
    halts: list[Halt] = []

    async def work() -> None:
        for index, job in pending:
            try:
                await job()
            except Paused as paused:
                pauses[index] = paused.pause
                return
            except Halt as halt:
                halts.append(halt)
                nursery.cancel_scope.cancel()
                return

    async with trio.open_nursery() as nursery:
        for _ in range(min(len(jobs), limit, MAX_AT_ONCE)):
            nursery.start_soon(work)
    if halts:
        raise halts[0]
    if pauses:
        raise Paused(foremost([pauses[index] for index in sorted(pauses)]))


def raise_failures(frame: Frame) -> None:
    """A frame has failed if any node has, even one that a later node dealt with."""
    failed = [step for step in frame.steps.values() if step.state == "failed"]
    if failed:
        named = [f"{step.path!r} failed: {step.error}" for step in failed[:_FAILURES_NAMED]]
        more = [f"and {len(failed) - len(named)} more"] if len(failed) > len(named) else []
        raise Failure("; ".join(named + more))


def result_of(frame: Frame, returns: Returns | None = None) -> Output:
    """The output of the node named, or else of the first completed sink that said something."""
    ids = [returns.node] if returns else [node.id for node in sinks(frame.nodes)]
    steps = (frame.steps[each] for each in ids if each in frame.steps)
    return next((step.result for step in steps if (step.output or "").strip()), Output())


def states_of(step: Step) -> list[str]:
    """How a step counts for its dependants. An included block counts as all of its sinks."""
    return step.memo.counts_as or [step.state]


def describe(error: ArchonError | OSError | UnicodeError) -> str:
    """An error as text that the journal can hold."""
    text = str(error).replace("\0", "").encode(errors="replace").decode()
    if len(text) <= _MAX_ERROR_LENGTH:
        return text
    return f"{text[: _MAX_ERROR_LENGTH // 4]} [...] {text[-_MAX_ERROR_LENGTH * 3 // 4 :]}"


async def _visit_beside_others(frame: Frame, node: Node) -> None:
    earlier = frame.execution.steps.get(frame.prefix + node.id)
    if await _visit(frame, node, alone=False) is not earlier:
        # Its end must not wait for a slow sibling's, or a power cut would have it repeated.
        await frame.execution.commit()


async def _visit(frame: Frame, node: Node, *, alone: bool) -> Step:
    execution = frame.execution
    dependencies = [frame.steps[name] for name in node.depends_on]
    basis = basis_of(frame.epoch, dependencies)
    step = execution.steps.get(frame.prefix + node.id)
    if step is None or not is_reused(
        step,
        basis,
        execution.run,
        always_runs=execution.bundle.always_runs(frame.linked, node),
    ):
        visit = Visit(frame, node, basis, alone=alone)
        states = {state for each in dependencies for state in states_of(each)}
        try:
            step = await _run_node(visit, states)
        finally:
            if not execution.processes.were_let_go:
                await _clean_up(visit)
    frame.steps[node.id] = step
    return step


async def _clean_up(visit: Visit) -> None:
    if "NODE_SCRATCH_DIR" not in visit.variables:
        visit.cleanup.close()
        return
    with trio.CancelScope(shield=True):  # The step may have left any amount there.
        await in_thread(visit.cleanup.close)


async def _run_node(visit: Visit, states: set[str]) -> Step:
    """Run or skip a node whose dependencies ended in `states`, and record how it ends."""
    node = visit.node
    if not (visit.earlier and is_taken_over(visit.earlier, visit.execution.run)):
        visit.pause_if_stopping()
    try:
        await visit.with_values(partial(_check_conditions, visit, states))
        visit.log("node_start", node.kind)
        step = await _complete(visit, await _perform(visit))
    except Skipped as skip:
        visit.memo.skip_reason = str(skip)
        step = visit.record("skipped")
    except (ArchonError, OSError, UnicodeError) as error:
        step = visit.record("failed", error=describe(error))
    except Paused as paused:
        visit.log("node_pause", paused.pause.message)
        visit.record("paused")
        raise
    except Halt as halt:
        visit.execution.log_ending(visit.record("completed", Output(str(halt))))
        raise
    except BaseException:  # Cancellation, which a nursery further in may wrap in a group.
        visit.memo.run_again = True
        why = "timed out" if visit.execution.processes.time_limit.exceeded else STOPPED
        visit.execution.log_ending(visit.record("failed", error=why))
        raise
    visit.execution.log_ending(step)
    return step


def _check_conditions(visit: Visit, states: set[str]) -> None:
    node = visit.node
    if states and not RULES[node.trigger_rule](states):
        if states & {"failed", BLOCKED}:
            visit.memo.counts_as = [BLOCKED]
        raise Skipped(f"trigger_rule {node.trigger_rule} is not met")
    try:
        if node.when and not conditions.holds(node.when, partial(_operand, visit)):
            raise Skipped(f"`{node.when.strip()}` is false")
    except conditions.NotANumber as error:
        raise Skipped(error.message) from error


def _operand(visit: Visit, reference: Reference) -> str:
    value = resolve(visit, reference)
    is_whole_output = reference.kind != "input" and not reference.fields
    if value.is_json and value.text.startswith(("{", "[")) and not is_whole_output:
        raise Invalid(f"{reference.written} is a list or an object", hint="compare a single value")
    return value.text


async def _perform(visit: Visit) -> Output:
    node, execution = visit.node, visit.execution
    if isinstance(node, Work) and node.with_:
        visit.inputs = visit.inputs | await visit.with_values(partial(bind, visit, node.with_))
    perform = execution.performers[type(node)]
    if node.mutates_checkout:
        return await perform(visit, node)
    folder = execution.run.plan.working_path
    before = visit.memo.checkout or await tree_state(folder, execution.home, execution.processes)
    visit.memo.checkout = before
    output = await perform(visit, node)
    if await tree_state(folder, execution.home, execution.processes) != before:
        raise Invalid("the checkout changed, though the node says `mutates_checkout: false`")
    return output


async def _complete(visit: Visit, output: Output) -> Step:
    # Nothing goes on from a completed step, so it keeps only what later steps ask of it.
    visit.memo = Memo(
        visit.memo.basis,
        visit.memo.generation,
        visit.memo.execution,
        session=visit.memo.session,
        counts_as=visit.memo.counts_as,
        output_type=visit.node.output_type,
    )
    step = visit.as_step("completed", output)
    if visit.node.output_type:
        await in_thread(partial(write_artifact, visit.execution.run, step))
    visit.execution.record(step)
    return step
