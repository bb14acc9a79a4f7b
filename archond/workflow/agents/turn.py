"""One turn in, one reply out."""

import re
from collections.abc import Callable
from typing import Any, Literal

from archond.errors import ArchonError
from archond.model.base import Record
from archond.model.retry import USAGE_LIMIT
from archond.workflow.language.agent_options import AgentOptions

TurnFailure = Literal["fatal", "transient", "unknown"]
Say = Callable[[Literal["assistant", "tool", "note"], str], None]

_FATAL = re.compile(
    r"\b40[13]\b|unauthori[sz]ed|forbidden|permission denied|credit balance|quota"
    r"|not logged in|invalid.{0,8}api.key|authentication",
    re.IGNORECASE,
)
_USAGE_LIMIT = re.compile(
    r"usage limit|hit your (\S+ )?limit|(5-hour|session|weekly) limit reached", re.IGNORECASE
)
_TRANSIENT = re.compile(
    r"\b(408|429|50[0234]|529)\b|timed? ?out|rate.limit|overloaded|high demand|econn|connection"
    r"|disconnected",
    re.IGNORECASE,
)


class Turn(Record, frozen=True):
    prompt: str
    options: AgentOptions
    schema: dict[str, Any] | None = None
    session: str | None = None
    """The conversation to go on from. It is forked, so a retry starts from the same point."""
    max_cost_usd: float | None = None


class Reply(Record, frozen=True):
    text: str
    """With a schema, the JSON that the agent gave, not yet checked against it."""
    session: str | None = None
    cost_usd: float | None = None


class AgentFailed(ArchonError):
    """A turn gave no reply. Unless `kind` is given, it is read from the program's own words."""

    def __init__(
        self, message: str, kind: TurnFailure | None = None, cost_usd: float | None = None
    ) -> None:
        if kind is None and _USAGE_LIMIT.search(message):
            # It lasts for hours, so it is the run that retries, and not the step.
            message, kind = f"{USAGE_LIMIT}: {message}", "fatal"
        super().__init__(message)
        self.kind: TurnFailure = kind or _classify(message)
        self.cost_usd = cost_usd


def _classify(message: str) -> TurnFailure:
    if _FATAL.search(message):
        return "fatal"
    return "transient" if _TRANSIENT.search(message) else "unknown"
