"""The resources that are in use, lane by lane: what holds them, what waits, and for what."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated

from msgspec import Meta

from archond.clock import Timestamp
from archond.journal import occupancy, receipts, requests, resources, runs
from archond.journal.receipt_views import explain_request
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.values import Inputs, beginning
from archond.operations.base import Context, Limit, operation
from archond.operations.runs.masked_inputs import as_shown, masking_of

LANES_SHOWN = 6
SHOWN_IN_A_LANE = 5
CHECKOUTS_SHOWN = 20
MOST_COUNTED = 1000
_INPUTS_SHOWN, _INPUT_LENGTH = 4, 60


class AskOccupancy(View, frozen=True):
    start: Annotated[int, Meta(ge=0, le=100_000)] = 0
    limit: Limit = 12


class Occupant(View, frozen=True):
    """A run, or a request that has none yet."""

    id: str
    is_run: bool
    status: str
    workflow_name: str
    source: str | None
    inputs: dict[str, str]
    """The starts of the first few."""
    since: Timestamp
    explanation: str
    checkout: str | None = None


class LaneInUse(View, frozen=True):
    name: str
    holders: list[Occupant]
    holding: int
    waiters: list[Occupant]
    waiting: int
    """Counted up to `MOST_COUNTED`. Each list has only the first few."""


class ResourceInUse(View, frozen=True):
    name: str
    capacity: int
    lanes: list[LaneInUse]
    more_lanes: bool


class Occupancy(View, frozen=True):
    resources: list[ResourceInUse]
    """First those for which something waits."""
    more: bool
    checkouts: list[Occupant]
    """Runs that hold a folder, first those that are paused."""


@operation("resource.occupancy", "read")
async def list_occupancy(context: Context, request: AskOccupancy) -> Occupancy:
    """The resources that are held or waited for, and the checkouts that are held."""
    # Masking inputs reads files, so the rows are read first, and made into occupants afterwards.
    found = await context.runtime.read(lambda tx: _Survey(tx, request))
    shown_runs = found.runs
    asked = list(found.requests)
    if not context.caller.may_see_secrets:
        shown_runs = await as_shown(context, shown_runs)
        asked = list(map(await masking_of(context, asked), asked))
    occupants = {each.id: _of_run(each) for each in shown_runs}
    occupants |= {each.id: _of_request(each, *found.waits[each.id]) for each in asked}

    def among(ids: list[str]) -> list[Occupant]:
        return [occupants[each] for each in ids[:SHOWN_IN_A_LANE]]

    in_use = [
        ResourceInUse(
            name,
            capacity,
            [
                LaneInUse(lane, among(holders), len(holders), among(waiters), waiting)
                for lane, holders, waiters, waiting in lanes[:LANES_SHOWN]
            ],
            more_lanes=len(lanes) > LANES_SHOWN,
        )
        for name, capacity, lanes in found.resources
    ]
    return Occupancy(in_use, found.more, [occupants[each] for each in found.checkouts])


_Lane = tuple[str, list[str], list[str], int]
"""Its name, the ids of its holders and of its first waiters, and how many wait."""


class _Survey:
    def __init__(self, tx: Transaction, asked: AskOccupancy) -> None:
        self.runs: list[Run] = occupancy.holding_checkouts(tx, CHECKOUTS_SHOWN)
        self.checkouts = [run.id for run in self.runs]
        self.requests: list[Request] = []
        self.waits: dict[str, tuple[Timestamp, str]] = {}
        every = _without_repeats(chain(occupancy.waited_for(tx), occupancy.held(tx)))
        names = list(islice(every, asked.start, asked.start + asked.limit + 1))
        self.more = len(names) > asked.limit
        self.resources = [
            (name, resources.capacity(tx, name), self._lanes(tx, name))
            for name in names[: asked.limit]
        ]

    def _lanes(self, tx: Transaction, resource: str) -> list[_Lane]:
        every = chain(occupancy.lanes_waited_for(tx, resource), occupancy.lanes_held(tx, resource))
        names = islice(_without_repeats(every), LANES_SHOWN + 1)
        return [self._lane(tx, resource, name) for name in names]

    def _lane(self, tx: Transaction, resource: str, lane: str) -> _Lane:
        holders = occupancy.holders(tx, resource, lane)
        self.runs += [runs.get(tx, each) for each in holders[:SHOWN_IN_A_LANE]]
        front = occupancy.front(tx, resource, lane)[:SHOWN_IN_A_LANE]
        for place in front:
            if place.kind == "continuation":
                self.runs.append(runs.get(tx, place.id))
                continue
            self.requests.append(request := requests.get(tx, place.id))
            since = receipts.get(tx, request.receipt_id).received_at
            self.waits[place.id] = since, explain_request(tx, place.id)
        waiting = occupancy.count_waiting(tx, resource, lane, MOST_COUNTED) if front else 0
        return lane, holders, [place.id for place in front], waiting


def _without_repeats(names: Iterator[str]) -> Iterator[str]:
    seen = set()
    for name in names:
        if name not in seen:
            seen.add(name)
            yield name


def _of_run(run: Run) -> Occupant:
    pause = run.open_pause
    if pause and pause.needs_person:
        doing = "it waits for an answer"
    elif run.retry_at:
        doing = f"it is retried at {run.retry_at}"
    elif run.status == "failed" or (pause and pause.answer):
        doing = "it goes on as soon as there is room"
    else:
        doing = f"it is {run.status}"
    plan, since = run.plan, pause.since if pause else run.executing_since
    about = run.status, plan.workflow_name, run.source, _brief(plan.inputs)
    return Occupant(run.id, True, *about, since, doing, plan.checkout)


def _of_request(request: Request, since: Timestamp, why: str) -> Occupant:
    launch = request.binding.launch
    inputs = _brief(request.event_inputs or launch.inputs)
    about = request.status, launch.workflow_name, request.source, inputs
    return Occupant(request.id, False, *about, since, why)


def _brief(inputs: Inputs) -> dict[str, str]:
    first = islice(inputs.items(), _INPUTS_SHOWN)
    return {name: beginning(value, _INPUT_LENGTH) for name, value in first}
