"""The line: joining it, leaving it, and waking the lanes that a change lets through.

The line is one table with a row, a `Place`, for everything that waits for a slot. Each lane of each
resource reads its own rows in order of rank:

    below -BAND      paused runs that are ready to continue, and kept their slot
    -BAND to 0       those that need a slot, and failed work that a person retries
    above 0          requests, by order of arrival

A request's row lasts from its receipt until it is admitted, skipped, rejected, superseded or
withdrawn. A paused run has one only once it is ready; until then it has at most a `wake_at`.

Admission does not see a place that is over its binding's rate (`rates.py`), or that stands *aside*.
What failed before any step began stands aside until its retry, so that it holds up no other
binding. It must not be overtaken by its own, though, or an older deploy could follow a newer one.
So such a run has its row from the moment that it fails, and when a later request of its binding
would start, that one and all after it stand aside too, *behind* it, until it is due or gone.
A run whose request `keeps_order` does the same wherever it failed.
A request also stands aside at a limit on what agents spend (`spending.py`).

To wake a lane is to announce `LaneChanged`, which makes each daemon apply the rule to it again.
`admission.py` explains when that must happen, and what it means for a place to be stalled.
"""

from collections.abc import Iterator

from archond.journal.transaction import Transaction
from archond.model.admission import Place
from archond.model.binding import binding_key
from archond.model.changes import LaneChanged
from archond.model.receipt import Request
from archond.model.run import Run

_BAND = 10**15
_ROWS_AT_ONCE = 100
DUE_AT_ONCE = 200


def checkout_key(home: str, checkout: str | None) -> str:
    """A folder's name across homes: two machines' `/srv/site` never meet."""
    return f"{home}:{checkout}" if checkout else ""


def place_of(tx: Transaction, place_id: str) -> Place:
    (place,) = tx.all(Place, "line.by_id", id=place_id)
    return place


def join(tx: Transaction, request: Request, twin: str | None, *, rank: int | None) -> None:
    """With no rank, at the back."""
    tx.run(
        "line.join",
        rank=rank,
        id=request.id,
        resource=request.binding.resource,
        lane=request.lane,
        host=request.host,
        twin=twin,
        binding=request.binding.key,
        rated=int(request.binding.rate is not None),
    )


def leave(tx: Transaction, place_id: str, *, wake: bool = True) -> Place | None:
    place = tx.one(Place, "line.leave", id=place_id)
    if place is None:
        return None
    _pass_on(tx, place)
    if place.aside == "retry":
        _let_followers_back(tx, place)
    elif wake:
        tx.announce(LaneChanged(place.resource, place.lane))
    return place


def stand_aside(tx: Transaction, place_id: str, binding: str) -> None:
    """Take a place out of admission's sight until its retry."""
    place = place_of(tx, place_id)
    set_stall(tx, place)
    tx.run("line.set_aside", id=place.id, aside="retry", binding=binding)
    tx.announce(LaneChanged(place.resource, place.lane))


def come_back(tx: Transaction, place: Place) -> None:
    tx.run("line.set_aside", id=place.id, aside="", binding=place.binding)
    _let_followers_back(tx, place)


def retry_ahead_of(tx: Transaction, place: Place) -> Place | None:
    """An older place of the same binding and lane that stands aside for its retry."""
    return tx.one(Place, "line.retry_ahead", **binding_in_lane(place), rank=place.rank)


def stand_behind(tx: Transaction, place: Place) -> None:
    """Set a place aside, with all the later ones of its binding and lane."""
    unstall(tx, place.resource, place.lane, place.binding)
    tx.run("line.stand_behind", **binding_in_lane(place), rank=place.rank)


def _let_followers_back(tx: Transaction, place: Place) -> None:
    tx.run("line.step_forward", **binding_in_lane(place))
    tx.announce(LaneChanged(place.resource, place.lane))


def binding_in_lane(place: Place) -> dict[str, str]:
    return {"resource": place.resource, "lane": place.lane, "binding": place.binding}


def unstall(tx: Transaction, resource: str, lane: str, binding: str) -> None:
    """Clear the marks of places that are about to go out of sight, where no pass would."""
    for place in tx.all(Place, "line.watched", resource=resource, lane=lane):
        if place.binding == binding:
            set_stall(tx, place)
    tx.announce(LaneChanged(resource, lane))


def unstall_everywhere(tx: Transaction, resource: str, binding: str) -> None:
    """The same for all of a resource's lanes, in a few statements however many there are."""
    key = {"resource": resource, "binding": binding}
    stalls = tx.rows("line.stalls_of_binding", **key)
    tx.run("line.unstall_binding", **key)
    for checkout, home in stalls:
        wake_for_checkout(tx, checkout)
        wake_for_room(tx, home)
    for lane in lanes_of(tx, resource):
        tx.announce(lane)


def set_stall(
    tx: Transaction, place: Place, *, on_checkout: bool = False, on_home: str | None = None
) -> None:
    """Record what a place lacks that another lane may free. With neither, it is not stalled."""
    if (on_checkout, on_home) != (place.stalled_on_checkout, place.stalled_on_home):
        tx.run("line.stall", id=place.id, on_checkout=int(on_checkout), on_home=on_home)
        _pass_on(tx, place)


def _pass_on(tx: Transaction, place: Place) -> None:
    """A place has lost its mark, so the next that waits for the same thing gets a look."""
    wake_for_checkout(tx, place.checkout if place.stalled_on_checkout else None)
    wake_for_room(tx, place.stalled_on_home)


def wake_for_checkout(tx: Transaction, checkout: str | None) -> None:
    """Wake the lane of the oldest place that is stalled on a checkout."""
    if checkout:
        for resource, lane in tx.rows("line.first_stalled_on_checkout", checkout=checkout):
            tx.announce(LaneChanged(resource, lane))


def wake_for_room(tx: Transaction, home: str | None) -> None:
    """Wake the lane of the oldest place that is stalled on a home."""
    if home:
        for resource, lane in tx.rows("line.first_stalled_on_home", home=home):
            tx.announce(LaneChanged(resource, lane))


def join_as_continuation(tx: Transaction, run: Run) -> None:
    """Give a ready paused run a place, behind the runs that were refused before it."""
    tx.run("line.woken", id=run.id)
    if (place := tx.one(Place, "line.by_id", id=run.id)) is None:
        _join(tx, run)
    elif place.aside:
        come_back(tx, place)


def join_aside(tx: Transaction, run: Run) -> None:
    """For a run that will be retried, and that no later one of its binding may pass."""
    _join(tx, run)
    stand_aside(tx, run.id, _binding_of(run))


def join_as_failed(tx: Transaction, run: Run) -> bool:
    """Let a failed run wait to go on. It stays `failed` meanwhile. False if it waits already."""
    is_new = tx.one(Place, "line.by_id", id=run.id) is None
    if is_new:
        _join(tx, run)
    return is_new


def _join(tx: Transaction, run: Run) -> None:
    has_failed = run.status == "failed"  # Then it has let go of its checkout.
    tx.run(
        "line.join_as_continuation",
        rank=_next_rank_below(tx, 0 if run.slot is None else -_BAND),
        id=run.id,
        resource=run.resource,
        lane=run.lane,
        home=run.home,
        owner=run.owner,
        binding=_binding_of(run),
        checkout=checkout_key(run.home, run.plan.checkout) if has_failed else "",
        is_retry=int(has_failed or run.retry_at is not None),
    )
    tx.announce(LaneChanged(run.resource, run.lane))


def move_up(tx: Transaction, request: Request) -> None:
    """Put a request that is asked anew among the failed runs that go on, to keep their order."""
    tx.run("line.move", id=request.id, rank=_next_rank_below(tx, 0))
    tx.announce(LaneChanged(request.binding.resource, request.lane))


def _next_rank_below(tx: Transaction, top: int) -> int:
    last: int | None = tx.value("line.last_rank_below", below=top)
    return max(last or -2 * _BAND, top - _BAND) + 1


def _binding_of(run: Run) -> str:
    return binding_key(run.host, run.binding_id) if run.host and run.binding_id else ""


def join_due(tx: Transaction, home: str, *, only_retries: bool = False) -> None:
    due = {"now": tx.now, "only_retries_due_at": tx.now if only_retries else None}
    for run in tx.all(Run, "line.due", home=home, **due, limit=DUE_AT_ONCE):
        join_as_continuation(tx, run)


def continuations(tx: Transaction, home: str) -> list[Place]:
    """The places of a home's ready paused runs that no process has reserved."""
    return tx.all(Place, "line.continuations", home=home)


def lanes_of(tx: Transaction, resource: str) -> list[LaneChanged]:
    found = tx.rows("line.lanes_of_resource", resource=resource)
    return [LaneChanged(resource, lane) for (lane,) in found]


def busy_lanes(tx: Transaction) -> Iterator[LaneChanged]:
    """Each lane in which something waits, at a cost that does not grow with the lanes' length."""
    found = tx.rows("line.first_lane_of_next_resource", resource="")
    while found:
        yield from (LaneChanged(*each) for each in dict.fromkeys(found))
        resource, lane = found[-1]
        found = tx.rows(
            "line.next_lanes_of_resource", resource=resource, lane=lane, limit=_ROWS_AT_ONCE
        ) or tx.rows("line.first_lane_of_next_resource", resource=resource)


def front(tx: Transaction, resource: str, lane: str, capacity: int) -> list[Place]:
    """The only places that could start, however many wait.

    They are the first few that need no checkout, and the first for each checkout. Bindings name
    the checkouts, so there are few.
    """
    key = {"resource": resource, "lane": lane}
    places = tx.all(Place, "line.first_without_checkout", **key, limit=capacity + 1)
    after = ""
    while first := tx.one(Place, "line.first_for_next_checkout", **key, after=after):
        places.append(first)
        after = first.checkout
    return places
