"""A run's steps as people and programs are shown them."""

from collections.abc import Sequence
from typing import Literal

from archond.clock import Timestamp
from archond.model.base import View
from archond.model.run import Run
from archond.model.step import BLOCKED, STOPPED, Step, StepState

PREVIEW_LENGTH = 200

_CANCELLATIONS = (STOPPED, "Cancelled", "Abandoned")
"""The errors of a step that was at work when its run was cancelled."""


class StepView(View, frozen=True, omit_defaults=True):
    node_id: str
    kind: str
    state: StepState | Literal["cancelled"]
    started_at: Timestamp
    duration_ms: int | None = None
    output_preview: str | None = None
    error: str | None = None
    cost_usd: float | None = None
    skip_reason: str | None = None


def step_views(run: Run, steps: Sequence[Step]) -> list[StepView]:
    """A step records what it last did, which what has since become of its run may have outdated."""
    return [_view(run, step) for step in steps if not _is_still_to_come(run, step)]


def _is_still_to_come(run: Run, step: Step) -> bool:
    """It was skipped for a failure, and its run has been resumed since."""
    is_earlier = (step.ended_at or "") < (run.resumed_at or "")
    return BLOCKED in step.memo.counts_as and is_earlier


def _view(run: Run, step: Step) -> StepView:
    preview = step.output or None
    if preview and len(preview) > PREVIEW_LENGTH:
        preview = preview[:PREVIEW_LENGTH] + "…"
    was_unfinished = step.state in ("running", "paused") or step.error in _CANCELLATIONS
    is_cancelled = run.status == "cancelled" and was_unfinished
    is_blocked = BLOCKED in step.memo.counts_as
    return StepView(
        step.path,
        step.kind,
        "cancelled" if is_cancelled else step.state,
        step.started_at,
        step.duration_ms,
        preview,
        None if is_cancelled else step.error,
        step.cost_usd,
        "a step before it failed" if is_blocked else step.memo.skip_reason,
    )
