"""A run and its lifecycle."""

from typing import Literal

from archond import clock
from archond.clock import Timestamp
from archond.model.base import Record
from archond.model.binding import Controls
from archond.model.pause import Pause
from archond.model.plan import Plan

RunStatus = Literal["pending", "running", "paused", "completed", "failed", "cancelled"]
RunOutcome = Literal["succeeded", "failed"]

NEXT: dict[RunStatus, set[RunStatus]] = {
    "pending": {"running", "failed", "cancelled"},
    "running": {"pending", "paused", "completed", "failed", "cancelled"},
    "paused": {"pending", "running", "failed", "cancelled"},
    "failed": {"pending", "running", "cancelled"},
    "completed": set(),
    "cancelled": set(),
}
"""`pending` is admitted but unclaimed. A running run returns to it only if it never began.

A run that waits for its retry is `paused`, and fails from there if the retry is called off.
"""

LIVE: tuple[RunStatus, ...] = ("pending", "running", "paused")

SUPERSEDED = "Superseded by the newer request"
"""How the error of a run begins that `latest` has cancelled."""


class Ending(Record, frozen=True):
    """How one execution of a run ended."""

    status: Literal["paused", "completed", "failed", "cancelled"]
    pause: Pause | None = None
    result: str | None = None
    outcome: RunOutcome | None = None
    error: str | None = None
    cost_usd: float | None = None
    printed: str = ""
    """The end of a completed run's output, if its binding's `notify` asks for that."""


class Run(Record, frozen=True, kw_only=True):
    id: str
    status: RunStatus
    user_id: str
    plan: Plan
    home: str
    """The id of the home that has its checkout, logs and artifacts."""
    resource: str
    lane: str = ""
    slot: int | None = None
    """Which of the lane's slots it holds, if any."""
    host: str | None = None
    owner: str | None = None
    source: str | None = None
    receipt_id: str | None = None
    binding_id: str | None = None
    item: str | None = None
    """As in `Signal`."""
    parent_id: str | None = None
    parent_step: str | None = None
    controls: Controls = Controls()
    """As its binding had them when it was asked for."""
    detach: int = 0
    """Whether a process of its own executes it, by its binding's wish or a command's."""
    execution: int = 1
    """The number of its present execution, or of its next if it is not running."""
    crash_tries: int = 0
    """How many more times it resumes by itself after losing its owner."""
    retries_used: int = 0
    free_retries_used: int = 0
    deadline: Timestamp | None = None
    """When its binding's `timeout` is up, if it has one and is being executed."""
    seconds_left: float | None = None
    """What was left of that time at its last pause."""
    superseded_by: str | None = None
    """Under `overlap = "latest"`, a newer request of its lane. It then asks and retries no more."""
    pause: Pause | None = None
    """While paused, the open pause. While running, the one that it continued from."""
    cancel_requested_at: Timestamp | None = None
    outcome: RunOutcome | None = None
    result: str | None = None
    error: str | None = None
    cost_usd: float | None = None
    started_at: Timestamp
    resumed_at: Timestamp | None = None
    """When it last went on from a pause or a failure."""
    worked_seconds: float | None = None
    """How long its executions that are over took, and so without its waits."""
    last_activity_at: Timestamp
    completed_at: Timestamp | None = None
    is_new: bool = False
    """Not stored. Set on the run that its insertion gives, which can't have steps yet."""

    @property
    def execution_name(self) -> str:
        """By which the keeper knows it."""
        return f"{self.id}.{self.execution}"

    @property
    def executing_since(self) -> Timestamp:
        return self.resumed_at or self.started_at

    def worked_until(self, now: Timestamp) -> float | None:
        """With the present execution. None for a run that began before this was recorded."""
        if self.resumed_at and self.worked_seconds is None:
            return None
        present = clock.seconds(now) - clock.seconds(self.executing_since)
        return round((self.worked_seconds or 0) + max(0, present), 3)

    @property
    def open_pause(self) -> Pause | None:
        return self.pause if self.status == "paused" else None

    @property
    def retry_at(self) -> Timestamp | None:
        """Set while it has failed, and waits to go on from its failed steps."""
        pause = self.open_pause
        return pause.resume_at if pause and pause.kind == "retry" else None

    @property
    def was_superseded(self) -> bool:
        return self.status == "cancelled" and (self.error or "").startswith(SUPERSEDED)

    @property
    def ending(self) -> Ending:
        assert self.status != "pending" and self.status != "running"
        return Ending(
            self.status, self.open_pause, self.result, self.outcome, self.error, self.cost_usd
        )

    def is_ready(self, now: Timestamp) -> bool:
        """Whether it is paused, with nothing left to wait for but a slot."""
        ready_at = self.open_pause.ready_at if self.open_pause else None
        return ready_at is not None and ready_at <= now

    @property
    def artifacts_path(self) -> str:
        return f"{self.plan.output_root}/artifacts/runs/{self.id}"

    @property
    def files_path(self) -> str:
        """Where it keeps long outputs and frozen scripts. Unlike artifacts, no agent sees them."""
        return f"{self.plan.output_root}/logs/{self.id}"

    @property
    def agents_path(self) -> str:
        """Where its confined agents keep their conversations."""
        return f"{self.plan.output_root}/agents/{self.id}"

    @property
    def changes_path(self) -> str:
        """What its container's write-back showed."""
        return f"{self.files_path}/changes.json"

    @property
    def transcript_path(self) -> str:
        return f"{self.files_path}.jsonl"
