"""How the daemons and their tasks are doing."""

from archond.clock import Timestamp
from archond.model.base import View


class ActorState(View, frozen=True):
    name: str
    running: bool
    """False while it waits to be restarted."""
    restarts: int
    last_error: str | None
    children: list["ActorState"]


class Host(View, frozen=True):
    """A host whose daemon has used a shared journal."""

    id: str
    home: str
    seen_at: Timestamp
    silent: bool = False
