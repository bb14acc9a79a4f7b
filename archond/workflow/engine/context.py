"""What a node can see and do: its own visit, the graph that it is in, and the run."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from archond import clock
from archond.blocking.waiting import in_thread
from archond.errors import ArchonError
from archond.model.base import new_id
from archond.model.log_row import Row
from archond.model.masking.masker import Masker
from archond.model.pause import Answer, Pause, PauseKind
from archond.model.step import Conversation, Memo, NodeProgress, Output, Step, StepState
from archond.model.values import as_text, as_value, is_string
from archond.workflow.engine.endings import Paused
from archond.workflow.engine.ledger import ClaimedRun
from archond.workflow.engine.outputs import keep
from archond.workflow.engine.purse import Purse
from archond.workflow.engine.resuming import is_taken_over, starting_memo
from archond.workflow.language.agent_options import AgentOptions
from archond.workflow.language.bundle import Bundle, Linked
from archond.workflow.language.schema import AnyNode, Node

T = TypeVar("T")
P = TypeVar("P", bound=NodeProgress)

Performer = Callable[["Visit", Any], Awaitable[Output]]
"""Does the work of one kind of node. `endings` has the ways to end without an output."""


_LONG_BYTES = 2**20
_ENDING_ROWS = {"completed": "node_complete", "skipped": "node_skipped", "failed": "node_error"}


class Value:
    def __init__(self, text: str, is_json: bool = False) -> None:
        self.text = text
        self.is_json = is_json
        """Whether the text is JSON for something other than a string."""

    @classmethod
    def of_json(cls, raw: Raw) -> "Value":
        return LongValue(raw) if len(raw) > _LONG_BYTES else cls(as_text(raw), not is_string(raw))

    @classmethod
    def of(cls, literal: object) -> "Value":
        return cls.of_json(as_value(literal))

    def as_json(self) -> Raw:
        return Raw(self.text.encode()) if self.is_json else as_value(self.text)


class LongValue(Value):
    """One that no environment could hold. It stays JSON unless something refers to its text."""

    def __init__(self, raw: Raw) -> None:
        self.raw = raw
        self.is_json = not is_string(raw)

    @property
    def text(self) -> str:  # type: ignore[override]
        return as_text(self.raw)

    def as_json(self) -> Raw:
        return self.raw


class Execution:
    """A run from its start, or from a resume, to its next ending."""

    def __init__(
        self, claimed: ClaimedRun, bundle: Bundle, performers: Mapping[type[Node], Performer]
    ) -> None:
        self.home, self.run, self.snapshot = claimed.home, claimed.run, claimed.snapshot
        self.ledger, self.stopping = claimed.ledger, claimed.stopping
        self.processes, self.finally_variables = claimed.processes, claimed.finally_variables
        self.steps = dict(claimed.steps)
        self.bundle = bundle
        self.performers = performers
        self.environment: dict[str, str] = {}
        self.variables: dict[str, str] = {}
        self.has_large_values = any(step.memo.file for step in self.steps.values()) or any(
            len(raw) > _LONG_BYTES for raw in self.run.plan.inputs.values()
        )
        self.purse: Purse | None = None
        """Set if it has a budget, or is below a run that has."""
        self.obstacle: ArchonError | OSError | None = None
        """Why nothing new can start. Steps that were taken over are still seen to their end."""

    @cached_property
    def files(self) -> Path:
        return Path(self.run.files_path)

    @property
    def masker(self) -> Masker:
        return self.processes.masker

    @property
    def cost_usd(self) -> float | None:
        costs = [step.cost_usd for step in self.steps.values() if step.cost_usd is not None]
        return sum(costs) if costs else None

    def record(self, step: Step) -> None:
        self.steps[step.path] = step
        self.has_large_values |= bool(step.memo.file)
        if self.purse:
            self.purse.note(self.run.id, step)
        self.ledger.note(step)

    def log_ending(self, step: Step, *, is_repeat: bool = False) -> None:
        memo, fields = step.memo, dict[str, Any]()
        if step.state == "completed":
            fields = {"content": step.kind, "duration_ms": step.duration_ms}
        elif step.state == "skipped":
            fields = {"content": memo.skip_reason}
        kind = _ENDING_ROWS[step.state]
        row = Row(kind, self.run.id, clock.now(), step.path, error=step.error, **fields)
        row = replace(row, cost_usd=step.cost_usd)
        self.processes.log(row, _row_key(kind, step.path, memo), is_repeat=is_repeat)

    def repeat_endings(self) -> None:
        """For an execution that is taken over. A keeper may have died before it wrote them."""
        ours = (step for step in self.steps.values() if step.memo.execution == self.run.execution)
        ended = (step for step in ours if step.state in _ENDING_ROWS)
        for step in sorted(ended, key=lambda step: step.ended_at or ""):
            self.log_ending(step, is_repeat=True)

    async def commit(self) -> None:
        """The log's rows go first: after this commit, only endings would be written again."""
        await self.processes.flush()
        await self.ledger.commit()


class Frame(Struct, dict=True):
    """One pass through a list of nodes: a workflow, an included block, or a loop group's round."""

    execution: Execution
    linked: Linked
    nodes: list[AnyNode]
    inputs: dict[str, Value]
    options: AgentOptions
    prefix: str = ""
    """What its nodes' ids need in front to be paths."""
    epoch: str = ""
    """Tells this pass from earlier ones through the same paths, whose steps are not reused."""
    outer: "Frame | None" = None
    """The frame whose outputs it may also read."""
    previous: Mapping[str, Output] = {}
    variables: dict[str, str] = {}
    session: Conversation | None = None
    """The conversation that the next lone AI node continues."""
    shared_session: Conversation | None = None
    """The conversation from outside, for a node that asks for it."""
    steps: dict[str, Step] = {}
    """The nodes that have ended, by id."""

    @cached_property
    def ids(self) -> set[str]:
        return {node.id for node in self.nodes}

    def holder_of(self, node_id: str) -> "Frame | None":
        """The nearest frame that has this node."""
        return self if node_id in self.ids else self.outer and self.outer.holder_of(node_id)


class Visit:
    """One node's work in one frame, from which its step is recorded."""

    def __init__(self, frame: Frame, node: Node, basis: str, *, alone: bool) -> None:
        self.frame, self.execution, self.node = frame, frame.execution, node
        self.alone = alone
        """Whether no other node runs beside it."""
        self.path = frame.prefix + node.id
        self.earlier = earlier = frame.execution.steps.get(self.path)
        self.inputs = frame.inputs
        self.variables = dict(frame.variables)
        self.cleanup = ExitStack()
        run = frame.execution.run
        goes_on = earlier and (earlier.state == "paused" or is_taken_over(earlier, run))
        self.started_at = earlier.started_at if earlier and goes_on else clock.now()
        self.ended_at: clock.Timestamp | None = None
        """When its program ended, if that was before this process came to look."""
        self.cost_usd = earlier.cost_usd if earlier else None
        self.memo = starting_memo(earlier, basis, run)
        self._told: set[str] = set()

    def log(self, kind: str, content: str | None = None, *, key: str = "", **fields: Any) -> None:
        """Add a row to the run's log. Rows of one kind and `key` count as one, for each visit."""
        execution, memo = self.execution, self.memo
        row = Row(kind, execution.run.id, clock.now(), self.path, content=content, **fields)
        row_key = _row_key(kind, self.path, memo, key)
        execution.processes.log(row, row_key)
        if kind == "note" and content and row_key not in self._told:
            self._told.add(row_key)
            execution.ledger.tell(self.path, execution.masker.mask_text(content))

    def progress(self, kind: type[P]) -> P:
        """The part of the memo that is this kind of node's own. `record` saves its changes."""
        if not isinstance(self.memo.progress, kind):
            self.memo.progress = kind()
        return cast(P, self.memo.progress)

    def record(
        self, state: StepState, output: Output | None = None, error: str | None = None
    ) -> Step:
        self.execution.record(step := self.as_step(state, output, error))
        return step

    def as_step(
        self, state: StepState, output: Output | None = None, error: str | None = None
    ) -> Step:
        memo = self.memo.copy()
        if output:
            memo.file, memo.fields = output.file, output.fields
        return Step(
            self.path,
            self.node.kind,
            state,
            self.started_at,
            None if state in ("running", "paused") else self.ended_at or clock.now(),
            output.text if output else None,
            self.execution.masker.mask_text(error),
            self.cost_usd,
            memo,
        )

    async def commit(self) -> None:
        """Make it durable that this step runs. Nothing may be spawned before."""
        self.record("running")
        await self.execution.commit()

    def spend(self, cost_usd: float | None) -> None:
        """Add what a turn or a child run has cost. A turn thereby gives back its allowance."""
        if cost_usd is not None or self.memo.allowance_usd:
            self.cost_usd = self.cost_usd if cost_usd is None else (self.cost_usd or 0) + cost_usd
            self.memo.allowance_usd = None
            self.record("running")

    async def with_values(self, work: Callable[[], T]) -> T:
        """Do what reads or writes the run's values: in a thread, once any of them is large."""
        return await in_thread(work) if self.execution.has_large_values else work()

    async def keep(self, text: str, fields: list[str] | None = None) -> Output:
        return await keep(text, self.execution.files, self.execution.masker, fields)

    async def keep_json(self, **values: object) -> Output:
        return await self.keep(msgspec.json.encode(values).decode(), list(values))

    def new_pause(self, kind: PauseKind, **details: Any) -> Pause:
        return Pause(new_id(), kind, self.path, clock.now(), **details)

    def pause_at(self, pause: Pause) -> Paused:
        self.memo.pause = pause
        return Paused(pause)

    def answer_to(self, question: Pause) -> Answer:
        """Ask, which pauses the run, or take the answer to the question as it was asked."""
        asked = self.memo.pause or question
        if asked.answer is None:
            raise self.pause_at(asked)
        self.memo.pause = None
        return asked.answer

    def pause_if_stopping(self) -> None:
        if self.execution.stopping.is_set():
            raise Paused(self.new_pause("shutdown", resume_at=clock.now()))


def _row_key(kind: str, path: str, memo: Memo, detail: str = "") -> str:
    return f"{kind} {path} {memo.basis} {memo.generation} {detail}"
