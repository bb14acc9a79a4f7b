"""`loop` repeats a prompt, and `loop_group` a graph of nodes, until an end test is met."""

import copy
import re
from collections.abc import Awaitable, Callable

import trio
from msgspec import Struct
from msgspec.structs import replace

from archond.errors import Invalid
from archond.model.pause import APPROVE_OR_REJECT, LoopGate
from archond.model.step import LoopProgress, Memo, Output, Step
from archond.workflow.engine.context import Frame, Visit
from archond.workflow.engine.endings import Failure, Halt
from archond.workflow.engine.nodes.approval import message_of
from archond.workflow.engine.nodes.prompt import ask, prompt_of
from archond.workflow.engine.outputs import read_whole
from archond.workflow.engine.resolution import field_of
from archond.workflow.engine.scheduler import raise_failures, result_of, run_frame
from archond.workflow.language.schema import Bash, Loop, LoopGroup, Rounds

_UNTIL_BASH_TIMEOUT_MS = 120_000


class _Round(Struct):
    output: Output
    finished: bool
    frame: Frame
    """What `until_bash` and `gate_message` refer to."""
    carried: dict[str, Output] = {}
    """What the next round sees as `$LOOP_PREV`."""


_Body = Callable[[LoopProgress], Awaitable[_Round]]
"""Does the work of one round."""


async def perform_loop(visit: Visit, node: Loop) -> Output:
    loop, frame = node.loop, visit.frame
    text = prompt_of(visit, node)

    async def body(progress: LoopProgress) -> _Round:
        session = None if loop.fresh_context or progress.round == 1 else visit.memo.session
        output = progress.reply = progress.reply or await ask(
            visit, text, node.options, schema=node.output_format, retry=node.retry, session=session
        )
        finished, untagged = take_signal(read_whole(output), loop.until)
        if node.output_format is None:
            output = await visit.keep(untagged)
        if loop.until_field and field_of(output, (loop.until_field,)).text == "true":
            finished = True
        # To its own end test and gate, the node's output is this round's reply.
        memo = Memo(file=output.file, fields=output.fields)
        reply = Step(visit.path, node.kind, "completed", "", output=output.text, memo=memo)
        return _Round(output, finished, replace(frame, steps=frame.steps | {node.id: reply}))

    return await _repeat(visit, loop, body)


async def perform_group(visit: Visit, node: LoopGroup) -> Output:
    group, outer = node.loop_group, visit.frame

    async def body(progress: LoopProgress) -> _Round:
        frame = Frame(
            visit.execution,
            outer.linked,
            group.nodes,
            visit.inputs,
            node.options.over(outer.options),
            prefix=f"{visit.path}.",
            epoch=f"{outer.epoch}/{visit.memo.generation}.{progress.round}",
            outer=outer,
            previous=progress.carried,
            variables={name: text for name, text in visit.variables.items() if "LOOP_" in name},
            session=None if group.fresh_context else progress.body_session,
            shared_session=outer.session,
        )
        visit.record("running")
        await run_frame(frame)
        raise_failures(frame)
        progress.body_session = frame.session
        output, finished = result_of(frame), False
        if group.until:
            finished, untagged = take_signal(read_whole(output), group.until)
            output = await visit.keep(untagged)
        done = {name: s.result for name, s in frame.steps.items() if s.state == "completed"}
        return _Round(output, finished, frame, done)

    return await _repeat(visit, group, body)


def take_signal(text: str, word: str | None) -> tuple[bool, str]:
    """Whether a reply gives the `until` word, and the reply without its signal tags."""
    signalled = False
    if word is not None:
        escaped = re.escape(word.strip())
        tagged = re.compile(rf"<([a-z][\w-]*+)[^<>]*+>\s*{escaped}\s*</\1>", re.IGNORECASE)
        on_own_line = re.search(rf"^[ \t]*{escaped}[ \t\r]*$", text, re.MULTILINE)
        # As the last word. Only the end is searched, or a word like "!" would be slow to rule out.
        words_end = len(re.sub(r"\A[\s.,;:!?]*", "", text[::-1], count=1))
        last = re.compile(rf"(?<!\w){escaped}").search(text, max(0, words_end - len(word.strip())))
        signalled = bool(tagged.search(text) or on_own_line or last)
        text = tagged.sub("", text)
    return signalled, re.sub(r"(?i)<promise>[^<]*</promise>", "", text).strip()


async def _repeat(visit: Visit, rounds: Rounds, body: _Body) -> Output:
    """All progress is in the memo, so a pause or a failure goes on from the same round."""
    progress = visit.progress(LoopProgress)
    while True:
        if visit.memo.pause is None:
            await _run_round(visit, rounds, body, progress)
        finished = progress.finished
        if visit.memo.pause is not None:
            answer = visit.answer_to(visit.memo.pause)
            if answer.choices == ["reject"]:
                raise Halt(answer.text or "Rejected")
            progress.feedback = answer.text.strip()
            finished = finished and not progress.feedback
        is_last = progress.round >= rounds.max_iterations
        if finished or (is_last and rounds.on_exhausted == "complete"):
            return progress.last
        if is_last:
            # No round is left to go on with, so resuming the run starts the loop over.
            visit.memo = Memo(visit.memo.basis, visit.memo.generation + 1, visit.memo.execution)
            problem = f"the loop did not finish in {progress.round} rounds"
            raise Invalid(problem, hint="raise max_iterations")
        progress.round += 1
        # A round may never wait for anything, and must not starve the other runs.
        await trio.lowlevel.checkpoint()
        visit.pause_if_stopping()


async def _run_round(visit: Visit, rounds: Rounds, body: _Body, progress: LoopProgress) -> None:
    visit.variables["LOOP_PREV_OUTPUT"] = read_whole(progress.last)
    visit.variables["LOOP_USER_INPUT"] = progress.feedback
    note = f"round {progress.round} of at most {rounds.max_iterations}"
    visit.log("note", note, key=note)
    ended = await body(progress)
    inside = copy.copy(visit)
    inside.frame = ended.frame
    finished = ended.finished or await _passes(inside, rounds.until_bash)
    asks = not rounds.signal_completes if finished else progress.round < rounds.max_iterations
    message = message_of(inside, rounds.gate_message or "") if rounds.interactive else ""
    progress.finished, progress.feedback = finished, ""
    progress.last, progress.carried, progress.reply = ended.output, ended.carried, None
    if rounds.interactive and asks:
        gate = visit.new_pause(
            "gate",
            message=message,
            form="select",
            options=APPROVE_OR_REJECT,
            gate_type="interactive_loop",
            reject_cancels=True,
            loop=LoopGate(
                progress.round, rounds.max_iterations, finished, rounds.on_exhausted != "complete"
            ),
        )
        raise visit.pause_at(gate)


async def _passes(visit: Visit, test: str | None) -> bool:
    if test is None:
        return False
    node = Bash(id=visit.node.id, bash=test, timeout=_UNTIL_BASH_TIMEOUT_MS)
    try:
        await visit.execution.performers[Bash](visit, node)
    except Failure as failure:
        if failure.kind == "transient":
            raise Invalid(f"until_bash {failure.message}") from failure
        return False
    return True
