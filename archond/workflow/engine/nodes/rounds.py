"""What `loop` and `loop_group` share: counting rounds, testing for the end, and asking a person."""

import copy
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec
import trio

from archond.errors import Invalid
from archond.model.pause import APPROVE_OR_REJECT
from archond.workflow.engine.context import Frame, Visit
from archond.workflow.engine.endings import Failure, Halt
from archond.workflow.engine.nodes.approval import message_of
from archond.workflow.engine.outputs import Output
from archond.workflow.language.schema import Bash, Rounds

_UNTIL_BASH_TIMEOUT_MS = 120_000


@dataclass
class Round:
    output: Output
    finished: bool
    frame: Frame
    """What `until_bash` and `gate_message` refer to."""
    carried: dict[str, Output] = field(default_factory=dict)
    """What the next round sees as `$LOOP_PREV`."""


Player = Callable[[int, dict[str, Output]], Awaitable[Round]]
"""Plays the round with this number, given what the one before carried."""


async def repeat(visit: Visit, rounds: Rounds, play: Player) -> Output:
    """All progress is in the memo, so a pause or a failure goes on from the same round."""
    memo = visit.memo
    while True:
        number = memo.get("round", 1)
        if "pause" not in memo:
            await _play(visit, rounds, play, number)
        finished = memo.get("finished", False)
        if "pause" in memo:
            finished = _hear_person(visit) and finished
        if finished or (number >= rounds.max_iterations and rounds.on_exhausted == "complete"):
            return _last_output(visit)
        if number >= rounds.max_iterations:
            memo.clear()
            visit.generation += 1
            raise Invalid(
                f"the loop did not finish in {number} rounds", hint="raise max_iterations"
            )
        memo["round"] = number + 1
        # A round may never wait for anything, and must not starve the other runs.
        await trio.lowlevel.checkpoint()
        visit.pause_if_stopping()


def take_signal(text: str, word: str | None) -> tuple[bool, str]:
    """Whether a reply gives the `until` word, and the reply without its signal tags."""
    signalled = False
    if word is not None:
        escaped = re.escape(word.strip())
        tagged = re.compile(rf"<([a-z][\w-]*+)[^<>]*+>\s*{escaped}\s*</\1>", re.IGNORECASE)
        bare = rf"^[ \t]*{escaped}[ \t\r]*$|(?<!\w){escaped}[\s.,;:!?]*\Z"
        signalled = bool(tagged.search(text) or re.search(bare, text, re.MULTILINE))
        text = tagged.sub("", text)
    return signalled, re.sub(r"(?i)<promise>[^<]*</promise>", "", text).strip()


async def _play(visit: Visit, rounds: Rounds, play: Player, number: int) -> None:
    memo = visit.memo
    visit.variables["LOOP_PREV_OUTPUT"] = _last_output(visit).read()
    visit.variables["LOOP_USER_INPUT"] = memo.get("feedback", "")
    visit.log.say("note", f"round {number} of at most {rounds.max_iterations}")
    played = await play(number, msgspec.convert(memo.get("carried", {}), dict[str, Output]))
    afterwards = copy.copy(visit)
    afterwards.frame = played.frame
    finished = played.finished or await _passes(afterwards, rounds.until_bash)
    asks = not rounds.signal_completes if finished else number < rounds.max_iterations
    message = message_of(afterwards, rounds.gate_message or "") if rounds.interactive else ""
    memo.update(finished=finished, feedback="")
    memo.update(msgspec.to_builtins({"last": played.output, "carried": played.carried}))
    if rounds.interactive and asks:
        gate = visit.new_pause(
            "gate",
            message=message,
            form="select",
            options=APPROVE_OR_REJECT,
            gate_type="interactive_loop",
            reject_cancels=True,
        )
        raise visit.pause_at(gate)


def _hear_person(visit: Visit) -> bool:
    """Whether the round is accepted as it is. Feedback asks for another."""
    assert visit.open_pause is not None
    answer = visit.answer_to(visit.open_pause)
    if answer.choices == ["reject"]:
        raise Halt(answer.text or "Rejected")
    visit.memo["feedback"] = answer.text.strip()
    return not answer.text.strip()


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


def _last_output(visit: Visit) -> Output:
    return msgspec.convert(visit.memo.get("last", {}), Output)
