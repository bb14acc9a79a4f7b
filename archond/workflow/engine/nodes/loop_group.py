"""`loop_group`: a graph of nodes, round after round."""

from archond.workflow.engine.context import Frame, Visit
from archond.workflow.engine.nodes.rounds import Round, repeat, take_signal
from archond.workflow.engine.outputs import Output
from archond.workflow.engine.scheduler import raise_failures, result_of, run_frame
from archond.workflow.language.schema import LoopGroup


async def perform(visit: Visit, node: LoopGroup) -> Output:
    group, outer = node.loop_group, visit.frame

    async def play(number: int, previous: dict[str, Output]) -> Round:
        frame = Frame(
            visit.execution,
            outer.linked,
            group.nodes,
            visit.inputs,
            node.options.over(outer.options),
            prefix=f"{visit.path}.",
            epoch=f"{outer.epoch}/{visit.generation}.{number}",
            outer=outer,
            previous=previous,
            variables={name: text for name, text in visit.variables.items() if "LOOP_" in name},
            session=None if group.fresh_context else visit.memo.get("body_session"),
            shared_session=outer.session,
        )
        visit.record("running")
        await run_frame(frame)
        raise_failures(frame)
        visit.memo["body_session"] = frame.session
        output, finished = result_of(frame), False
        if group.until:
            finished, untagged = take_signal(output.read(), group.until)
            output = await visit.keep(untagged)
        done = {name: step for name, step in frame.steps.items() if step.state == "completed"}
        return Round(output, finished, frame, {name: Output.of(done[name]) for name in done})

    return await repeat(visit, group, play)
