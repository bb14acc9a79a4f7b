"""Why a run stands still, and the answers that let it go on."""

from typing import Literal

from msgspec import Raw
from msgspec.structs import replace

from archond.clock import Timestamp
from archond.errors import Conflict, Invalid
from archond.model.base import Record, View

PauseKind = Literal["gate", "attention", "time", "event", "child", "shutdown", "retry"]
Form = Literal["message", "approval", "select", "multi_select"]

STALE = "That question is no longer open: the run has asked a newer one"


class Option(View, frozen=True, omit_defaults=True):
    id: str
    label: str | None = None

    @property
    def name(self) -> str:
        """What a person is shown. An id may be the name of a thing, so it stays as it is."""
        return self.label or {"approve": "Approve", "reject": "Reject"}.get(self.id, self.id)


APPROVE_OR_REJECT = [Option("approve", "Approve"), Option("reject", "Reject")]


class Answer(Record, frozen=True):
    """A person's choice, or the signal that an event wait was waiting for."""

    at: Timestamp
    via: str
    choices: list[str] = []
    text: str = ""
    payload: Raw = Raw(b"null")


class LoopGate(Record, frozen=True):
    """Where an interactive loop stands as it asks."""

    round: int
    max_rounds: int
    finished: bool
    """Whether this round met the loop's end test."""
    fails_if_exhausted: bool


class Pause(Record, frozen=True, omit_defaults=True):
    id: str
    """The occurrence: new each time a question is asked."""
    kind: PauseKind
    node_id: str
    """The path of the step that paused. A retry has none."""
    since: Timestamp
    message: str = ""
    form: Form = "message"
    """Gates have the form `select`."""
    options: list[Option] = []
    """Everything that may be chosen: empty only for the form `message`."""
    labels: dict[str, str] = {}
    gate_type: Literal["approval", "interactive_loop", "write_back"] = "approval"
    decisions_authored: bool = False
    reject_cancels: bool = False
    """Whether `reject`, given now, ends the run."""
    max_attempts_reached: bool = False
    leads_to: list[str] = []
    """The nodes that depend on an approval."""
    loop: LoopGate | None = None
    resume_at: Timestamp | None = None
    """When the run goes on unanswered: a timer, a deadline, or that of a paused child."""
    event: str | None = None
    answer: Answer | None = None

    @property
    def needs_person(self) -> bool:
        return self.kind in ("gate", "attention") and self.answer is None

    @property
    def keeps_slot(self) -> bool:
        return self.kind in ("child", "shutdown")

    @property
    def ready_at(self) -> Timestamp | None:
        return self.answer.at if self.answer else self.resume_at

    def answered(self, answer: Answer, occurrence: str | None) -> "Pause":
        if occurrence not in (None, self.id):
            raise Conflict(STALE)
        if self.answer is not None:
            raise Conflict("That question has already been answered")
        if not self.needs_person:
            raise Invalid(f"The run waits for {_AWAITED[self.kind]}, not for an answer")
        self._check(answer.choices)
        self._check_feedback(answer)
        return replace(self, answer=answer)

    def _check(self, choices: list[str]) -> None:
        offered = [option.id for option in self.options]
        hint = f"choose from: {', '.join(offered)}" if offered else "it takes only text"
        if unknown := [choice for choice in choices if choice not in offered]:
            raise Invalid(f"This question has no option {unknown[0]!r}", hint=hint)
        if len(set(choices)) < len(choices):
            raise Invalid("An option was chosen twice")
        if offered and not choices:
            raise Invalid("This question needs a choice", hint=hint)
        if len(choices) > 1 and self.form != "multi_select":
            raise Invalid("This question takes one choice", hint=hint)

    def _check_feedback(self, answer: Answer) -> None:
        loop, asks_for_round = self.loop, answer.choices == ["approve"] and answer.text.strip()
        if asks_for_round and loop and loop.fails_if_exhausted and loop.round >= loop.max_rounds:
            raise Invalid(
                "Text with an approval asks for another round, and the loop has none left",
                hint="approve without text, or reject",
            )

    def signalled(
        self, event: str, answer: Answer, occurrence: str | None, resume_at: Timestamp | None
    ) -> "Pause":
        if self.event != event:
            raise Invalid(f"The run is not waiting for the event {event!r}")
        if occurrence not in (None, self.id) or resume_at not in (None, self.resume_at):
            raise Invalid("The signal is for another occurrence of this wait")
        if self.answer is not None:
            raise Invalid("This wait has already been signalled")
        if self.resume_at is not None and self.resume_at <= answer.at:
            raise Invalid(f"This wait expired at {self.resume_at}")
        return replace(self, answer=answer)


_AWAITED = {
    "time": "a time",
    "event": "an event",
    "child": "a child run",
    "shutdown": "its host",
    "retry": "its retry",
}
