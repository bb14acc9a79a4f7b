"""Applies the admission rule inside a transaction, so that any number of processes may.

The rule (`model/admission.py`) looks at one lane and says, for each place at its front, start, skip
or wait. Nothing polls. So the hard part is here: whenever the reason for a wait goes away, some
commit must wake that lane, and it must do so without looking at every lane.

Five of the rule's reasons lie within the lane, and whatever ends them knows which lane to wake:

    capacity       a run of this lane gives up its slot      `runs.move`
    finally        the last run's `finally` has ended        `finally_commands.end`
    turn           the place ahead starts or leaves          `line.leave`, or this very pass
    preparation    the request gets its plan                 `requests.prepared`
    host           nothing: the place's own host was woken with this one, or sweeps when it starts

Two more are shared between lanes, so the run that frees one can't tell who wants it:

    checkout       a folder that one live run holds at a time, whatever its resource
    limit          room on a home, which executes at most `maxConcurrentRuns` runs

A place that waits for one of these is *stalled*, and its row says on what. Each pass of the rule
over a lane sets the mark from the verdict:

        verdict                  the place is then
        -----------------------  -----------------------
        MustWait("checkout")     stalled on its checkout
        MustWait("limit")        stalled on this home
        MustWait("host")         as it was, but see below
        any other MustWait       not stalled
        MayStart, MustSkip       out of the line

The marks of all lanes, in order of rank, make one queue for each checkout and one for each home.
Three rules keep those queues moving and fair:

1. *Freeing wakes the first.* A run that ends wakes the lane of the oldest place stalled on its
   checkout. One that stops executing does the same for its home. One lane, however many wait.
2. *The first wakes the next.* It may not take what was freed (it was withdrawn, or its own lane has
   filled meanwhile), or there may be enough for two. So a place that loses its mark, in any way,
   wakes the lane that is now first. The chain ends at a place that keeps its mark, since then there
   is nothing left to take. Each link removes a mark, so it can't go round for ever.
3. *Nobody overtakes a mark.* Between a wake-up and its pass, another lane may happen to be looked
   at. It counts the older stalled places of other lanes, its *rivals*, as already holding the
   checkout or the room. Otherwise a busy lane could starve a quiet one.

A mark has to be looked at again to be cleared, so a pass judges every stalled place of its lane,
even when the lane is full or the place is no longer at the front.

Rule 3 keeps room free, and must not keep it for a host that never comes. A process that finds a
place stalled on its own home, and may not start it, clears the mark and wakes the lane. If the
place's host is alive, it marks the place again.

A place may also wait for a time, or for a person: for its binding's rate (`rates.py`), at a limit
on agents (`spending.py`), for a retry (`line.py`), or for the end of `archon pause`
(`global_pause.py`). Each of those wakes the lanes that it lets go, and `timers.py` gives the time
at which to ask them.

A wake-up is only a message, and dies with its process. Each daemon therefore sweeps all busy lanes
when it starts and once a minute. `tests/journal/test_admission_model.py` runs without that sweep,
so a missing wake-up fails there.
"""

from collections.abc import Callable, Iterator
from itertools import count

from msgspec.structs import replace

from archond.errors import Conflict
from archond.journal import (
    finally_commands,
    lifecycle,
    line,
    order,
    requests,
    resources,
    runs,
    spending,
)
from archond.journal.settling import settle
from archond.journal.transaction import Transaction
from archond.model.admission import (
    Blocker,
    Lane,
    MayStart,
    MustSkip,
    MustWait,
    Place,
    Verdict,
    admit,
    explain,
)
from archond.model.base import Record
from archond.model.changes import LaneChanged
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.spending import DEFAULT_EVENT_RATE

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
    """Set by a daemon: it claims what it admits, and also continues its home's paused runs.

    Of those, a command continues only the retries.
    """
    event_rate: str = DEFAULT_EVENT_RATE

    def starts(self, place: Place) -> bool:
        if place.kind == "continuation":
            continues = self.owner is not None or bool(place.is_retry)
            return continues and place.home == self.home and place.owner is None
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
            tx, resource, lane, starter.home, starter.host, starter.limit, starter.starts
        ):
            match verdict:
                case MayStart() if place.kind == "request" and line.retry_ahead_of(tx, place):
                    line.stand_behind(tx, place)
                    settled = False
                    break  # The verdicts that follow took it for started.
                case MayStart():
                    settled = False
                    if (run := _start(tx, place, starter)) is None:
                        break
                    started.append(run)
                case MustSkip(blocker):
                    settle(tx, place.id, "skipped", blocker=blocker)
                    settled = False
                case MustWait("host"):
                    if place.stalled_on_home == starter.home:
                        # Room is not kept for an absent host. One that is here marks it again.
                        line.set_stall(tx, place)
                        tx.announce(LaneChanged(resource, lane))
                case MustWait("limit"):
                    line.set_stall(tx, place, on_home=starter.home)
                case MustWait(cause):
                    line.set_stall(tx, place, on_checkout=cause == "checkout")
    return started


def why_waiting(tx: Transaction, place: Place, resource: str, lane: str) -> MustWait:
    if place.over_rate:
        return MustWait("rate")
    if place.aside == "limit":
        held = spending.held(tx, place.binding)
        run_id = held and held.hold and held.hold.run_id
        return MustWait("spending", Blocker("run", run_id) if run_id else None)
    if place.aside:
        ahead = line.retry_ahead_of(tx, place) if place.aside == "behind" else None
        return MustWait("retry", ahead.as_blocker if ahead else None)
    verdict = _verdict_on(tx, place, resource, lane, "", lambda _: False)
    if isinstance(verdict, MustSkip):
        return MustWait("capacity", verdict.blocker)
    assert isinstance(verdict, MustWait)
    return MustWait("limit") if verdict.cause == "host" and place.stalled_on_home else verdict


def continue_now(tx: Transaction, run: Run, owner: str | None) -> Run | MustWait:
    """Let a ready paused run go on. If it can't, it keeps the place that this gives it."""
    line.join_as_continuation(tx, run)
    place = line.place_of(tx, run.id)
    verdict = _verdict_on(tx, place, run.resource, run.lane, run.home, lambda p: p.id == run.id)
    return verdict if isinstance(verdict, MustWait) else _continue(tx, run, owner)


def slot_for_newcomer(tx: Transaction, run: Run) -> int:
    """A slot for a manual or failed run, which yields to all that waits and takes no place."""
    checkout = line.checkout_key(run.home, run.plan.checkout)
    place = Place(run.id, _LAST_RANK, "request", host=run.host, checkout=checkout)
    verdict = _verdict_on(tx, place, run.resource, run.lane, run.home, lambda p: p is place)
    if isinstance(verdict, MustWait) and verdict.cause != "pause":  # That is for unattended work.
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
    verdicts = _judge(tx, resource, lane, home, place.host, _NO_LIMIT, is_ours, also=place)
    return next(verdict for judged, verdict in verdicts if judged.id == place.id)


def _judge(
    tx: Transaction,
    resource: str,
    lane: str,
    home: str,
    host: str | None,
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
    ((executing, is_paused, owes_finally),) = tx.rows("line.state_of_home", home=home, now=tx.now)
    finishing = []
    if owes_finally:
        owed = finally_commands.in_lane(tx, resource, lane, home, host, capacity)
        finishing = [each.as_blocker for each in owed]
        checkouts |= finally_commands.holding(tx, {place.checkout for place in places})
    room = max(0, limit - executing)
    rivals = tx.rows("line.rivals_for_room", **key, home=home, limit=min(room, 1000))
    ranks = [rank for (rank,) in rivals]
    state = Lane(capacity, holders, checkouts, room, ranks, bool(is_paused), finishing)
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
        key = {"resource": resource, "lane": lane, "checkout": checkout}
        rival = tx.one(Place, "line.rival_for_checkout", **key)
        if rival and rival.rank < rank:
            yield checkout, rival.as_blocker


def _start(tx: Transaction, place: Place, starter: Starter) -> Run | None:
    """None if a limit on agents keeps it back, or if it is a retry that comes too late."""
    if place.kind == "continuation":
        run = runs.get(tx, place.id)
        if lifecycle.fail_if_passed(tx, run):
            return None
        return _continue(tx, run, None if run.detach else starter.owner)

    request = requests.get(tx, place.id)
    was_out_of_sight = place.rated or place.was_held or request.failing_since
    if place.rank < 0 and was_out_of_sight and (later := order.passed_while_waiting(tx, place.id)):
        settle(tx, place.id, "withdrawn", reason=f"the later request {later} has passed it")
        return None
    binding = request.binding
    assert request.plan is not None
    if request.plan.uses_agents:
        if not _is_within_limits(tx, place, request, starter):
            return None
        binding = replace(binding, spend=spending.in_force(tx, binding))  # It also caps the run.
    settle(tx, request.id, "admitted")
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
        item=request.item,
        controls=binding.controls,
        detach=int(binding.detach),
        crash_tries=CRASH_TRIES if binding.on_crash == "resume" else 0,
        started_at=tx.now,
        last_activity_at=tx.now,
    )
    run = runs.insert(tx, run)
    if run.plan.uses_agents:
        spending.note_start(tx, request, run, starter.event_rate)
    if run.plan.uses_agents or place.was_held:
        spending.review(tx, place.binding)
    return run


def _is_within_limits(tx: Transaction, place: Place, request: Request, starter: Starter) -> bool:
    """If not, the request is held. Under `skip`, one of a lane is, or they would pile up."""
    ahead = spending.held_ahead_of(tx, place)
    if ahead and place.skip:
        settle(tx, place.id, "skipped", blocker=ahead.as_blocker)
    elif ahead or not spending.has_room(tx, request, starter.home, starter.event_rate):
        spending.hold_back(tx, place, starter.home, starter.event_rate)
    else:
        return True
    return False


def _continue(tx: Transaction, run: Run, owner: str | None) -> Run:
    slot = _free_slot(tx, run.resource, run.lane) if run.slot is None else run.slot
    # A retry leaves its pause behind, so that the engine takes it for a failed run that resumes.
    afresh = {"pause": None, "error": None} if run.retry_at or run.status == "failed" else {}
    return runs.move(tx, run, "running" if owner else "pending", slot=slot, owner=owner, **afresh)


def _free_slot(tx: Transaction, resource: str, lane: str) -> int:
    taken = {each.slot for each in tx.all(_Holder, "line.holders", resource=resource, lane=lane)}
    return next(slot for slot in count() if slot not in taken)
