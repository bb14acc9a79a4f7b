"""What `archon pause` sets. It is no pause of a run: it keeps runs from starting."""

from archond.clock import Timestamp
from archond.model.base import View


class GlobalPause(View, frozen=True):
    since: Timestamp
    until: Timestamp | None

    def __str__(self) -> str:
        return f"archond is paused, and nothing starts until {self.until or '`archon unpause`'}"
