"""Who may start. One pure rule serves daemons, cold commands and other hosts alike.

Everything that wants a slot stands in its lane's line: paused runs that are ready to continue
first, then requests in arrival order. The rule walks the line and hands out the free slots.
A place whose checkout is held is passed over. One that can't start here and now (not prepared
yet, another host's, over the host's limit) keeps its slot reserved, and nothing overtakes it.
During `archon pause`, no request starts and no retry does. Other paused runs go on.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

from archond.model.base import Record

Cause = Literal[
    "checkout",
    "capacity",
    "turn",
    "preparation",
    "host",
    "limit",
    "pause",
    "rate",
    "spending",
    "retry",
    "finally",
]


class Blocker(Record, frozen=True):
    kind: Literal["run", "request"]
    id: str


class Place(Record, frozen=True):
    """A request, or a paused run that is ready to continue, as it stands in line."""

    id: str
    rank: int
    kind: Literal["unprepared", "request", "continuation"]
    resource: str = ""
    lane: str = ""
    host: str | None = None
    """For a request, the host that starts it."""
    home: str | None = None
    """For a paused run, the home that continues it."""
    owner: str | None = None
    """The process that has reserved a paused run, which no other may then continue."""
    checkout: str = ""
    skip: int = 0
    stalled_on_checkout: int = 0
    """Set while it waits for its checkout."""
    stalled_on_home: str | None = None
    """The home whose `maxConcurrentRuns` is all that holds it back."""
    binding: str = ""
    is_retry: int = 0
    """Set for a paused run that goes on from a failure."""
    aside: Literal["", "retry", "behind", "limit"] = ""
    """Set while it or an older place of its binding waits to try again, or at a spending limit."""
    was_held: int = 0
    """Set once it has stood aside at such a limit."""
    rated: int = 0
    over_rate: int = 0
    """Set until its binding's `rate` lets it through."""

    @property
    def as_blocker(self) -> Blocker:
        return Blocker("run" if self.kind == "continuation" else "request", self.id)


class Lane(Record, frozen=True):
    capacity: int
    holders: Sequence[str]
    """The runs that hold a slot, oldest first."""
    checkouts: Mapping[str, Blocker]
    """Who holds each checkout, or waits for it ahead of this lane."""
    room: int
    """How many more runs the host may execute."""
    rivals: Sequence[int] = ()
    """The ranks of the places in other lanes that wait only for that room."""
    is_paused: bool = False
    finishing: Sequence[Blocker] = ()
    """What has ended, and holds a slot until its `finally` has been run."""


class MayStart(Record, frozen=True):
    pass


class MustSkip(Record, frozen=True):
    blocker: Blocker


class MustWait(Record, frozen=True):
    cause: Cause
    blocker: Blocker | None = None


Verdict = MayStart | MustSkip | MustWait


def admit(
    lane: Lane, line: Sequence[Place], is_ours: Callable[[Place], bool]
) -> Iterator[tuple[Place, Verdict]]:
    slots = [Blocker("run", holder) for holder in lane.holders] + list(lane.finishing)
    checkouts = dict(lane.checkouts)
    room = lane.room
    ahead: Blocker | None = None  # The oldest request that could run, and has not started.

    for place in line:
        has_slot = place.id in lane.holders
        verdict: Verdict

        if holder := checkouts.get(place.checkout):
            yield place, _refuse(place, "checkout", ahead or holder)
            continue

        if lane.is_paused and place.is_retry:  # It keeps no slot from a run that may go on.
            yield place, MustWait("pause")
            continue

        if not has_slot and len(slots) >= lane.capacity:
            blocker = ahead or slots[0]
            verdict = _refuse(
                place, "finally" if blocker in lane.finishing else "capacity", blocker
            )
        else:
            if ahead:
                verdict = MustWait("turn", ahead)
            elif place.kind == "unprepared":
                verdict = MustWait("preparation")
            elif lane.is_paused and place.kind == "request":
                verdict = MustWait("pause")
            elif not is_ours(place):
                verdict = MustWait("host")
            elif room <= sum(rank < place.rank for rank in lane.rivals):
                verdict = MustWait("limit")
            else:
                verdict = MayStart()
                room -= 1
            if not has_slot:
                slots.append(place.as_blocker)
            if place.checkout:
                checkouts[place.checkout] = place.as_blocker

        if isinstance(verdict, MustWait) and place.kind != "continuation":
            ahead = ahead or place.as_blocker
        yield place, verdict


def _refuse(place: Place, cause: Cause, blocker: Blocker) -> MustSkip | MustWait:
    return MustSkip(blocker) if place.skip else MustWait(cause, blocker)


def explain(wait: MustWait, host: str) -> str:
    blocker = f"{wait.blocker.kind} {wait.blocker.id}" if wait.blocker else ""
    return {
        "checkout": f"its checkout is taken; it waits for {blocker}",
        "capacity": f"the resource is full; it waits for {blocker}",
        "finally": f"the `finally` of {blocker} goes first",
        "turn": f"{blocker} is ahead of it",
        "preparation": f"host {host} has not prepared it yet",
        "host": f"nothing blocks it, and it starts when host {host} next drains",
        "limit": "the host is executing as many runs as maxConcurrentRuns allows",
        "pause": "archond is paused",
        "rate": "its job has started as many runs as its rate allows",
        "spending": "it is at a limit on what agents spend",
        "retry": f"{blocker} goes first, and waits to try again",
    }[wait.cause]
