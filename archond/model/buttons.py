"""The ways to answer a question, each with what it will do."""

from archond.model.base import View
from archond.model.pause import LoopGate, Option, Pause

_WRITE_BACK = {
    "approve": "Changes the folder, except for any file that has changed there meanwhile.",
    "overwrite": "Changes the folder. What has changed there meanwhile in those files is lost.",
    "reject": "Leaves the folder as it is, and completes the run.",
}


class Button(View, frozen=True):
    choice: str
    """The id of an option."""
    label: str
    effect: str = ""
    """Empty where only the workflow knows."""
    takes_text: bool = True
    """Whether a person's words go with it as the answer's `text`, or only as a `comment`."""
    needs_text: bool = False


def buttons_of(pause: Pause) -> list[Button]:
    if pause.kind != "gate" or pause.decisions_authored:
        return [Button(option.id, option.name) for option in pause.options]
    if pause.gate_type == "write_back":
        return [Button(each.id, each.name, _WRITE_BACK[each.id]) for each in pause.options]
    approve, reject = pause.options
    if pause.gate_type == "interactive_loop":
        return [*_loop_buttons(pause.loop), Button(reject.id, reject.name, "Cancels the run.")]
    return [_approval(pause, approve), _rejection(pause, reject)]


def _approval(pause: Pause, option: Option) -> Button:
    steps = pause.leads_to
    named = [repr(step) for step in steps]
    if len(steps) > 2:
        named[1:] = [f"{len(steps) - 1} more"]
    to = f" to the step{'s' * (len(steps) > 1)} {' and '.join(named)}" if steps else ""
    return Button(option.id, option.name, f"Lets the run go on{to}.")


def _rejection(pause: Pause, option: Option) -> Button:
    if pause.max_attempts_reached:
        effect = "Cancels the run, as it has no attempt left."
    elif pause.reject_cancels:
        effect = "Cancels the run."
    else:
        effect = "Has the agent rework it with your comment, and asks again."
    return Button(option.id, option.name, effect)


def _loop_buttons(loop: LoopGate | None) -> list[Button]:
    """To a loop, an approval with text asks for another round, even if it is praise."""
    if loop is None:  # The release 0.1.0 asked it, and noted nothing of the round.
        return [
            Button("approve", "Approve", "Ends the loop if it has finished, or goes on.", False),
            Button("approve", "Another round", "Gives the loop your comment.", needs_text=True),
        ]
    again = f"Starts round {loop.round + 1} of at most {loop.max_rounds}, with your comment."
    if not loop.finished:
        return [Button("approve", "Another round", f"The loop has not finished. {again}")]
    accept = Button("approve", "Accept", "Ends the loop. A comment is only kept.", takes_text=False)
    if loop.round >= loop.max_rounds:
        return [accept]
    return [accept, Button("approve", "Another round", again, needs_text=True)]
