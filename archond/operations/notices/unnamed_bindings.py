"""Finding what is stuck among the bindings of Archon's JSON files, which have no trigger.

They are judged by the triggers' rule. Nothing keeps their pace, so it is read from their last runs.
"""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from archond import clock
from archond.journal import line, listing, requests, resources
from archond.journal.health import FactReader
from archond.journal.paging import read_in_pages
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model import alert_wording
from archond.model.binding import audience
from archond.model.changes import LaneChanged
from archond.model.health import Facts, judge
from archond.model.notice import Alert
from archond.model.pace import Pace, learn_from
from archond.model.receipt import Request
from archond.model.signal import trigger_of
from archond.operations.base import Runtime

AT_ONCE = 20
RUNS_LEARNED_FROM = 50

Stuck = tuple[Alert, list[str] | None]
"""With the routes that hear of it."""


async def stuck_bindings(runtime: Runtime) -> list[Stuck]:
    """Those of this host."""
    lanes = await runtime.read(lambda tx: list(line.busy_lanes(tx)))
    at_work = await runtime.read(partial(_executing, home=runtime.home.id))
    at_work += await read_in_pages(runtime, lanes, AT_ONCE, _first_in)
    unnamed = {
        (each.source, each.binding.binding_id): each
        for each in reversed(at_work)  # So that a binding's oldest run stands for it.
        if each.host == runtime.host and not trigger_of(each.source)
    }
    return await read_in_pages(runtime, [*unnamed.values()], 1, lambda tx, one: _judged(tx, *one))


def _executing(tx: Transaction, home: str) -> list[Request]:
    return [requests.get(tx, run_id) for run_id in FactReader(tx).triggered_runs(home)]


def _first_in(tx: Transaction, lanes: Sequence[LaneChanged]) -> list[Request]:
    return [
        requests.get(tx, place.id)
        for each in lanes
        for place in line.front(tx, each.resource, each.lane, resources.capacity(tx, each.resource))
        if place.kind != "continuation"
    ]


def _judged(tx: Transaction, request: Request) -> list[Stuck]:
    reader, binding, pace = FactReader(tx), request.binding, _pace(tx, request)
    waiting = reader.waiting(Progress(request.source), binding.key)
    if waiting and waiting.blocker and waiting.blocker.is_own:
        waiting = replace(waiting, blocker=replace(waiting.blocker, pace=pace))
    facts = Facts(
        name=binding.binding_id, running=reader.run(request.id), waiting=waiting, pace=pace
    )
    if not (concerns := judge(facts, clock.seconds(tx.now)).concerns):
        return []
    alert = alert_wording.binding_stuck(request.source, binding.binding_id, concerns)
    return [(alert, audience(binding))]


def _pace(tx: Transaction, request: Request) -> Pace | None:
    pace = None
    for run_id, _, _ in reversed(listing.of_source(tx, request.source, limit=RUNS_LEARNED_FROM)):
        run = listing.find(tx, run_id)
        if run and run.status == "completed" and run.binding_id == request.binding.binding_id:
            pace = learn_from(pace, run, clock.seconds(run.last_activity_at))
    return pace
