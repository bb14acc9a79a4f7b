"""How the daemons and their tasks are doing."""

from collections.abc import Iterator

from archond.clock import Timestamp
from archond.model.base import View


class ActorState(View, frozen=True):
    name: str
    running: bool
    """False while it waits to be restarted."""
    restarts: int
    last_error: str | None
    children: list["ActorState"]


def each_actor(actors: list[ActorState], above: str = "") -> Iterator[tuple[str, ActorState]]:
    """All of a tree, each with its path."""
    for actor in actors:
        yield above + actor.name, actor
        yield from each_actor(actor.children, f"{above}{actor.name}/")


class Host(View, frozen=True):
    """A host whose daemon has used a shared journal."""

    id: str
    home: str
    seen_at: Timestamp
    silent: bool = False
