"""What a dry run is given, and what it reports."""

from typing import Any, Literal

from archond.model.base import View


class Rehearsal(View, frozen=True):
    """How a dry run stands in for the world."""

    stubs: dict[str, Any] = {}
    """Outputs by step path."""
    default_stubs: bool = True
    exec_code: bool = False
    pause_at_gates: bool = False


class Traced(View, frozen=True, omit_defaults=True):
    node_id: str
    node_type: str
    state: Literal["completed", "stubbed", "skipped", "failed", "paused"]
    reason: str | None = None
    resolved_text: str | None = None
    output: str | None = None


class DryRun(View, frozen=True):
    workflow: str
    outcome: Literal["completed", "failed", "paused", "cancelled"]
    trace: list[Traced]
    missing_stubs: list[str]
    unused_stubs: list[str]
    summary: str | None
