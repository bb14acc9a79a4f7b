"""Applies the admission rule inside a transaction, so that any number of processes may."""

from collections.abc import Callable, Iterator
from itertools import count

from archond.errors import Conflict
from archond.journal import line, requests, resources, runs
from archond.journal.transaction import Transaction
from archond.model.admission import Blocker, Lane, Place, Skip, Start, Verdict, Wait, admit, explain
from archond.model.base import Record
from archond.model.changes import LaneChanged
from archond.model.run import Run

CRASH_TRIES = 3
"""How often a run with `on_crash = "resume"` resumes by itself."""

_LAST_RANK = 2**62
_NO_LIMIT = 1_000_000


class Starter(Record, frozen=True):
    """The process that admits, and what it will start."""

    home: str
    host: str | None
    limit: int
    owner: str | None = None
    """Set by a daemon: it claims what it admits, and also continues its home's paused runs."""

    def starts(self, place: Place) -> bool:
        if place.kind == "continuation":
            return self.owner is not None and place.host == self.home
        return place.host == self.host


class _Holder(Record, frozen=True):
    id: str
    status: str
    slot: int
    seq: int


def advance(tx: Transaction, resource: str, lane: str, starter: Starter) -> list[Run]:
    """Start and skip all that can be in one lane. Gives the runs, claimed or pending."""
    if starter.owner:
        line.join_due(tx, starter.home)
    started: list[Run] = []
    settled = False
    while not settled:
        settled = True
        for place, verdict in _judge(
            tx, resource, lane, starter.home, starter.limit, starter.starts
        ):
            match verdict:
                case Start():
                    started.append(_start(tx, place, starter))
                    settled = False
                case Skip(blocker):
                    requests.settle(tx, place.id, "skipped", blocker=blocker)
                    settled = False
                case Wait("host"):
                    if place.stalled_on == starter.home:
                        # Room is not kept for an absent host. One that is here marks it again.
                        _mark(tx, place, None)
                        tx.announce(LaneChanged(resource, lane))
                case Wait(cause):
                    _mark(tx, place, {"checkout": place.checkout, "limit": starter.home}.get(cause))
    return started


def _mark(tx: Transaction, place: Place, stalled_on: str | None) -> None:
    """Note what a place lacks that another lane will free, so that freeing it wakes this one."""
    if stalled_on != place.stalled_on:
        tx.run("line.stall", id=place.id, stalled_on=stalled_on)
        line.wake_stalled(tx, place.stalled_on)


def why_waiting(tx: Transaction, place: Place, resource: str, lane: str) -> Wait:
    verdict = _verdict_on(tx, place, resource, lane, "", lambda _: False)
    if isinstance(verdict, Skip):
        return Wait("capacity", verdict.blocker)
    assert isinstance(verdict, Wait)
    return Wait("limit") if verdict.cause == "host" and _is_over_limit(place) else verdict


def _is_over_limit(place: Place) -> bool:
    return place.stalled_on not in (None, place.checkout)


def continue_now(tx: Transaction, run: Run, owner: str | None) -> Run | Wait:
    """Let a ready paused run go on. If it can't, it keeps the place that this gives it."""
    line.join_as_continuation(tx, run)
    (place,) = tx.all(Place, "line.by_id", id=run.id)
    verdict = _verdict_on(tx, place, run.resource, run.lane, run.home, lambda p: p.id == run.id)
    return verdict if isinstance(verdict, Wait) else _continue(tx, run, owner)


def slot_for_newcomer(tx: Transaction, run: Run) -> int:
    """A slot for a manual or failed run, which yields to all that waits and takes no place."""
    checkout = line.checkout_key(run.home, run.plan.checkout)
    place = Place(run.id, _LAST_RANK, "request", run.home, checkout)
    verdict = _verdict_on(tx, place, run.resource, run.lane, run.home, lambda p: p is place)
    if isinstance(verdict, Wait):
        raise Conflict(f"The run can't start now: {explain(verdict, run.home)}")
    return _free_slot(tx, run.resource, run.lane)


def _verdict_on(
    tx: Transaction,
    place: Place,
    resource: str,
    lane: str,
    home: str,
    is_ours: Callable[[Place], bool],
) -> Verdict:
    """What a person asks for is not held to the host's limit."""
    verdicts = _judge(tx, resource, lane, home, _NO_LIMIT, is_ours, also=place)
    return next(verdict for judged, verdict in verdicts if judged.id == place.id)


def _judge(
    tx: Transaction,
    resource: str,
    lane: str,
    home: str,
    limit: int,
    is_ours: Callable[[Place], bool],
    also: Place | None = None,
) -> list[tuple[Place, Verdict]]:
    key = {"resource": resource, "lane": lane}
    capacity = resources.capacity(tx, resource)
    holding = sorted(tx.all(_Holder, "line.holders", **key), key=lambda holder: holder.seq)
    watched = tx.all(Place, "line.watched", **key) + ([also] if also else [])
    if not watched and sum(holder.status != "paused" for holder in holding) >= capacity:
        return []  # Full, and with nobody to skip or explain: the usual case under load.
    by_rank = {place.rank: place for place in line.front(tx, resource, lane, capacity) + watched}
    if not (places := [by_rank[rank] for rank in sorted(by_rank)]):
        return []

    checkouts = dict(_taken_checkouts(tx, resource, lane, places))
    holders = [holder.id for holder in holding]
    room = max(0, limit - tx.value("line.executing", home=home))
    rivals = tx.all(Place, "line.rivals", **key, stalled_on=home, limit=min(room, 1000))
    state = Lane(capacity, holders, checkouts, room, [rival.rank for rival in rivals])
    return list(admit(state, places, is_ours))


def _taken_checkouts(
    tx: Transaction, resource: str, lane: str, places: list[Place]
) -> Iterator[tuple[str, Blocker]]:
    """Those that a run holds, or that an older request of another lane waits for."""
    first_ranks: dict[str, int] = {}
    for place in places:
        if place.checkout:
            first_ranks.setdefault(place.checkout, place.rank)
    for checkout, rank in first_ranks.items():
        if holder := tx.value("line.checkout_holder", checkout=checkout):
            yield checkout, Blocker("run", holder)
            continue
        key = {"resource": resource, "lane": lane, "stalled_on": checkout}
        rival = tx.one(Place, "line.rivals", **key, limit=1)
        if rival and rival.rank < rank:
            yield checkout, rival.as_blocker


def _start(tx: Transaction, place: Place, starter: Starter) -> Run:
    if place.kind == "continuation":
        run = runs.get(tx, place.id)
        return _continue(tx, run, None if run.detach else starter.owner)

    request = requests.get(tx, place.id)
    binding = request.binding
    assert request.plan is not None
    requests.settle(tx, request.id, "admitted")
    owner = None if binding.detach else starter.owner
    run = Run(
        id=request.id,
        status="running" if owner else "pending",
        user_id=binding.run_as_user_id,
        plan=request.plan,
        home=starter.home,
        resource=binding.resource,
        lane=request.lane,
        slot=_free_slot(tx, binding.resource, request.lane),
        host=request.host,
        owner=owner,
        source=request.source,
        receipt_id=request.receipt_id,
        binding_id=binding.binding_id,
        detach=int(binding.detach),
        crash_tries=CRASH_TRIES if binding.on_crash == "resume" else 0,
        started_at=tx.now,
        last_activity_at=tx.now,
    )
    return runs.insert(tx, run)


def _continue(tx: Transaction, run: Run, owner: str | None) -> Run:
    slot = _free_slot(tx, run.resource, run.lane) if run.slot is None else run.slot
    return runs.move(tx, run, "running" if owner else "pending", slot=slot, owner=owner)


def _free_slot(tx: Transaction, resource: str, lane: str) -> int:
    taken = {each.slot for each in tx.all(_Holder, "line.holders", resource=resource, lane=lane)}
    return next(slot for slot in count() if slot not in taken)
