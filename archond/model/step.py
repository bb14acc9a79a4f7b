"""A step: one node's work in one run, with all that the engine needs to go on from it.

`archond/workflow/engine/resuming.py` explains how these fields are used.
"""

from copy import copy
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from archond.clock import Timestamp, seconds
from archond.model.base import Record
from archond.model.pause import Pause

StepState = Literal["running", "paused", "completed", "failed", "skipped"]

BLOCKED = "blocked"
"""How a dependency counts when it was skipped because something before it failed."""
STOPPED = "stopped"
"""The error of a step that was stopped from outside."""


class Output(Record, frozen=True, omit_defaults=True):
    text: str = ""
    """The whole output, or with `file` its beginning and a marker."""
    file: str | None = None
    fields: list[str] | None = None
    """Set when the output is known to be JSON: the fields declared for it, if any are."""


class Conversation(Record, frozen=True, array_like=True):
    """An agent's session, which a later turn can continue."""

    provider: str
    id: str


class FailedItem(Record, frozen=True):
    """Takes the place of an item's result in a fan-out's output. Its keys are Archon's."""

    archon_failed: bool
    error: str
    status: str


class Attempt(Record, frozen=True, array_like=True):
    """One start of a step's program. The keeper starts each id once, however often it is asked."""

    id: str
    number: int
    """How many tries of the node's `retry` came before it."""
    cost_before: float | None


class _Progress(Struct, omit_defaults=True, forbid_unknown_fields=True, tag_field="of"):
    """How far a node has come. Replace a list or a dict whole: recorded steps share it."""


class ApprovalProgress(_Progress, tag="approval"):
    rejections: int = 0
    rejection: str | None = None
    """The reason for a rejection that `on_reject` has yet to work on."""


class WaitProgress(_Progress, tag="wait"):
    asked_again: bool = False
    """Whether an answer was set aside because the question had changed."""


class LoopProgress(_Progress, tag="loop"):
    """Of a `loop` or a `loop_group`."""

    round: int = 1
    """The round that is under way, or whose gate is open."""
    finished: bool = False
    """Whether the last round met the loop's end test."""
    feedback: str = ""
    """What a person said to the last round, for the next one."""
    last: Output = Output()
    carried: dict[str, Output] = {}
    """The last round's outputs by node, which the next one sees as `$LOOP_PREV`."""
    reply: Output | None = None
    """What the agent said in this round, kept while `until_bash` tests it."""
    body_session: Conversation | None = None
    """The conversation in which a group's last round ended."""


class FanOutProgress(_Progress):
    items: Output | None = None
    """The list as it first was. Work is known by its item's index, so the list must not change."""
    failed: dict[int, FailedItem] = {}
    """Items that failed before a pause. Only resuming a failed run tries them again."""


class IncludeProgress(FanOutProgress, tag="include"):
    epoch: str = ""


class ChildProgress(FanOutProgress, tag="workflow"):
    costs: dict[str, float] = {}
    """What each child run had cost at its last ending, by `[index]`, or by "" without items."""


class WriteBackProgress(_Progress, tag="write_back"):
    result: str | None = None
    outcome: Literal["succeeded", "failed"] | None = None
    """With `result`, what the run's nodes ended with."""
    has_begun: bool = False
    """Whether anything may have been written."""
    report: str | None = None
    """Set once it is done, and only the container is left to remove."""


NodeProgress = (
    ApprovalProgress
    | WaitProgress
    | LoopProgress
    | IncludeProgress
    | ChildProgress
    | WriteBackProgress
)


class Memo(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The engine's notes on a step. A node changes its own while it runs, and records copies."""

    basis: str = ""
    """A fingerprint of what the step was made from."""
    generation: int = 0
    """How often the node has begun anew, as opposed to going on."""
    execution: int = 0
    """The number of the run's execution that recorded it."""
    attempt: Attempt | None = None
    """With `checkout` and `folder`, what a daemon that takes over a running step needs."""
    allowance_usd: float | None = None
    """What its agent's turn has taken out of the run's budget, while that turn is under way."""
    checkout: str | None = None
    """The checkout's digest before a step that must not change it."""
    folder: str | None = None
    """The name of the step's scratch folder, among the artifacts."""
    run_again: bool = False
    """Set on a failed step that the next execution is to try again."""
    pause: Pause | None = None
    """The pause that the step stands at, with its answer if one has come."""
    progress: NodeProgress | None = None
    session: Conversation | None = None
    counts_as: list[str] = []
    """The states that dependants see, where that is not just the step's own."""
    skip_reason: str | None = None
    timed_out: bool = False
    """Whether it ran, and was skipped by `on_timeout`."""
    output_type: str | None = None
    file: str | None = None
    """With `fields`, the rest of the step's `Output`."""
    fields: list[str] | None = None

    def copy(self) -> "Memo":
        return replace(self, progress=self.progress and copy(self.progress))


class Step(Record, frozen=True):
    """The latest state of one node in one run."""

    path: str
    """The node's id, as `group.node` inside a loop group."""
    kind: str
    state: StepState
    started_at: Timestamp
    ended_at: Timestamp | None = None
    output: str | None = None
    error: str | None = None
    cost_usd: float | None = None
    memo: Memo = field(default_factory=Memo)

    @property
    def result(self) -> Output:
        return Output(self.output or "", self.memo.file, self.memo.fields)

    @property
    def own_cost_usd(self) -> float | None:
        """Without what a child run has cost, which that run's own steps have."""
        return None if self.kind == "workflow" else self.cost_usd

    @property
    def duration_ms(self) -> int | None:
        if self.ended_at is None:
            return None
        return round((seconds(self.ended_at) - seconds(self.started_at)) * 1000)
