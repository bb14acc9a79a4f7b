"""A resource as people see it: who holds it, and who waits."""

from archond.model.base import View


class Holder(View, frozen=True):
    id: str
    lane: str
    status: str
    workflow_name: str


class Waiter(View, frozen=True):
    id: str
    lane: str
    kind: str
    host: str
    """For a paused run, its home or the process that has reserved it."""
    rank: int


class Load(View, frozen=True):
    name: str
    capacity: int
    holders: int
    waiting: int
