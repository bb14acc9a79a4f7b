"""What a person did to a run or a receipt."""

from typing import Literal

from archond.clock import Timestamp
from archond.model.base import View
from archond.model.pause import Option

ActionKind = Literal[
    "answered", "resumed", "cancelled", "abandoned", "fired", "replayed", "withdrawn"
]

_CHANNELS = {"cli": "the command", "api": "the API", "console": "the console"}
_DECISIONS = {"approve": "Approved", "reject": "Rejected"}


class Action(View, frozen=True, kw_only=True):
    kind: ActionKind
    at: Timestamp
    user: str
    """Their name at the time."""
    user_id: str
    via: str
    """As in `Caller`."""
    token: str | None = None
    """Its name."""
    comment: str = ""
    node_id: str | None = None
    occurrence: str | None = None
    """With `node_id`, the pause at which the run stood."""
    choices: list[Option] = []
    receipt_id: str | None = None
    replay_of: str | None = None
    """The receipt that it made or acted on, and the one that a replay repeated."""
    request_id: str | None = None
    """The one that was withdrawn."""

    @property
    def deed(self) -> str:
        """Such as `Approved` or `Chose Canary`."""
        named = ", ".join(choice.name for choice in self.choices)
        if not named:
            return self.kind.capitalize()
        return _DECISIONS.get(named.lower(), f"Chose {named}")

    @property
    def doer(self) -> str:
        """Such as `grace, through the API with the token ci`."""
        channel = _CHANNELS.get(self.via, self.via.capitalize())
        return f"{self.user}, through {channel}" + (
            f" with the token {self.token}" if self.token else ""
        )

    def __str__(self) -> str:
        place = f" at {self.node_id}" if self.node_id else ""
        return f"{self.deed}{place} by {self.doer}" + (f": {self.comment}" if self.comment else "")
