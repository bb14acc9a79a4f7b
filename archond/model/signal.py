"""A signal is one reason to ask for runs, already authenticated and matched to bindings."""

from typing import Literal

from archond.clock import Timestamp
from archond.model.base import View
from archond.model.binding import Binding
from archond.model.values import Inputs

Outcome = Literal["matched", "unmatched", "unsupported", "malformed"]
FETCHED = "fetched"
"""The digest of a delivery that was fetched from its sender, whose bytes as sent are unknown."""


class Rule(View, frozen=True):
    """One comparison that a delivery was put to, kept to answer "why didn't it run?"."""

    subject: str
    wanted: list[str]
    seen: str | None
    """None when the delivery had no such value."""
    passed: bool

    def __str__(self) -> str:
        seen = "it was missing" if self.seen is None else f"saw {visibly(self.seen)}"
        return f"{self.subject}: wanted {' or '.join(map(visibly, self.wanted))}, {seen}"


def visibly(value: str) -> str:
    """In quotes and with escapes, if it could otherwise look the same as another value."""
    is_plain = value and value.isprintable() and value == " ".join(value.split())
    return value if is_plain else repr(value)


class Match(View, frozen=True):
    binding: Binding
    revision: str
    event_inputs: Inputs = {}
    rules: list[Rule] = []
    superseded_by: str | None = None
    """The request of a newer event, which this one was found after."""


class Miss(View, frozen=True):
    """A binding that the signal was compared with, and does not start."""

    binding_id: str
    revision: str
    host_id: str
    status: Literal["unmatched", "rejected"]
    reason: str
    rules: list[Rule] = []

    @property
    def explanation(self) -> str:
        return "; ".join(str(rule) for rule in self.rules if not rule.passed) or self.reason


class SourceActor(View, frozen=True):
    """Who caused the event at the sender. Provenance, never authority."""

    source: str
    id: str


class Signal(View, frozen=True):
    source: str
    delivery_id: str | None
    digest: str
    outcome: Outcome
    reason: str | None = None
    matches: list[Match] = []
    misses: list[Miss] = []
    occurred_at: Timestamp | None = None
    actor: SourceActor | None = None
    replay_of: str | None = None
    item: str | None = None
    """Names the one thing that it is about, such as a poll's item or a file.

    If its run fails, only a success for the same item makes up for that.
    """
    by_event: bool = True
    """False if the clock or the operator asks, so that no stranger decides how often."""
    pushed_ref: str | None = None
    """For a push, its repository and its branch or tag. A newer push of those outdates it."""

    def __post_init__(self) -> None:
        if self.item == "":
            raise ValueError("item must not be empty")


def trigger_source(host: str, name: str) -> str:
    """The source of a named trigger's signals. No source id can look like this."""
    return f"trigger:{host}/{name}"


def trigger_of(source: str) -> tuple[str, str] | None:
    """The host and the name in a named trigger's source. None for any other source."""
    host, _, name = source.removeprefix("trigger:").rpartition("/")
    return (host, name) if source.startswith("trigger:") else None
