"""`loop`: one prompt, round after round."""

from dataclasses import replace

from archond.model.run import Step
from archond.workflow.engine.context import Visit
from archond.workflow.engine.nodes.prompt import ask, prompt_of
from archond.workflow.engine.nodes.rounds import Round, repeat, take_signal
from archond.workflow.engine.outputs import Output
from archond.workflow.engine.resolution import field_of
from archond.workflow.language.schema import Loop


async def perform(visit: Visit, node: Loop) -> Output:
    loop, frame = node.loop, visit.frame
    text = prompt_of(visit, node)

    async def play(number: int, _carried: dict[str, Output]) -> Round:
        session = None if loop.fresh_context or number == 1 else visit.memo.get("session")
        output = await ask(
            visit, text, node.options, schema=node.output_format, retry=node.retry, session=session
        )
        finished, untagged = take_signal(output.read(), loop.until)
        if node.output_format is None:
            output = await visit.keep(untagged)
        if loop.until_field and field_of(output, (loop.until_field,)).text == "true":
            finished = True
        # To its own end test and gate, the node's output is this round's reply.
        memo = {"file": output.file, "fields": output.fields}
        reply = Step(visit.path, node.kind, "completed", "", output=output.text, memo=memo)
        return Round(output, finished, replace(frame, steps=frame.steps | {node.id: reply}))

    return await repeat(visit, loop, play)
