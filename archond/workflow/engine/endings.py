"""The ways in which a node ends without an output. The scheduler records each."""

from typing import Literal

from archond.errors import Invalid
from archond.model.pause import Pause

FailureKind = Literal["fatal", "transient", "schema", "unknown"]


class Failure(Invalid):
    """A failure that knows whether trying again could help. Any other error is fatal."""

    def __init__(self, message: str, kind: FailureKind = "unknown") -> None:
        super().__init__(message)
        self.kind = kind


class Skipped(Exception):
    """The node gives no output, and that is no failure. The text says why."""


class Halt(Exception):
    """The run is to end as cancelled."""


class Paused(Exception):
    """The node can't go on until its pause ends."""

    def __init__(self, pause: Pause) -> None:
        super().__init__(pause.message)
        self.pause = pause


_URGENCY = ("shutdown", "event", "gate", "attention", "child", "time")


def foremost(pauses: list[Pause]) -> Pause:
    """The one of several pauses that the run shows. The others keep their deadlines meanwhile.

    An event comes before a question: a person can answer later, but a signal may come only once.
    Of one kind, the one that is due first comes first.
    """
    return min(pauses, key=lambda pause: (_URGENCY.index(pause.kind), pause.resume_at or ""))
