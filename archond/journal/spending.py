"""Holds agent runs to their binding's `spend`, and those that events start to their home's rate.

Admission asks at the last moment, when it would start a request whose plan has agents. So other
work pays nothing for this, and a binding that is stuck uses up none of the home's rate.

A request that may not start is *held*: it stands aside (see `line.py`), with the later ones of its
binding and lane, and the binding gets a row in `holds`. `review` looks at the binding's oldest held
request, and lets go of as many as there is room for. That promises them nothing, since admission
asks again. A review follows whatever can make room, or leave room unused:

    time passes                                   the row's `wake_at`
    a run ends, or stops at a question            `runs.move`
    a limit is edited                             `rates.py`, and `follow_event_rate`
    one that was let go starts, or leaves         `admission.py`, and `settling.py`

The alert opens when a limit is reached, and ends when nothing is held any more.
"""

from collections.abc import Iterable

from archond import clock
from archond.clock import Timestamp
from archond.journal import alerts, line
from archond.journal.transaction import Transaction
from archond.model import alert_wording
from archond.model.admission import Place
from archond.model.base import Record
from archond.model.binding import Binding, audience, binding_key
from archond.model.changes import LaneChanged, WakeTimeSet
from archond.model.duration import duration
from archond.model.plan import Plan
from archond.model.rate import parse_rate
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.spending import (
    NO_EVENT_RATE,
    SHOWN_PERIOD,
    Hold,
    Limit,
    Spent,
    parse_spend,
    room_under,
    run_budget,
)
from archond.model.step import Step

_KEPT_SECONDS = 31 * 86400
"""Of costs and starts, so that a limit whose period is lengthened finds what came before."""
_ALL = 2**31 - 1


class Held(Record, frozen=True):
    """A binding that has requests aside."""

    binding: str
    home: str
    event_rate: str
    hold: Hold | None
    reached: Limit | None


class _UnderWay(Record, frozen=True):
    id: str
    plan: Plan
    usd: float


def held(tx: Transaction, binding: str) -> Held | None:
    return tx.one(Held, "spending.hold_of", binding=binding)


def in_force(tx: Transaction, binding: Binding) -> str | None:
    """Its `spend` as it is now. A JSON file's request that has none is under none."""
    has_one = binding.defined_in or binding.spend
    return tx.value("spending.in_force", binding=binding.key) if has_one else None


def spent(tx: Transaction, binding: str, text: str | None) -> Spent | None:
    """None if there is no limit, and nothing was spent."""
    spend = parse_spend(text) if text else None
    period = spend.period if spend else SHOWN_PERIOD
    usd = tx.value("spending.total", binding=binding, since=_ago(tx, duration(period)))
    return Spent(round(usd or 0, 6), period, spend.usd if spend else None) if usd or spend else None


def note_costs(tx: Transaction, top: Run, run_id: str, steps: Iterable[Step]) -> None:
    """Call it before the steps are saved. They are those of `top`, or of a run below it."""

    def recorded(step: Step) -> float:
        return tx.value("spending.recorded_cost", run_id=run_id, path=step.path) or 0

    usd = sum(
        (step.cost_usd or 0) - recorded(step)
        for step in steps
        if step.own_cost_usd or step.memo.attempt  # One that is taken over counts its turn anew.
    )
    if usd and top.host and top.binding_id:
        binding = binding_key(top.host, top.binding_id)
        tx.run("spending.add_cost", binding=binding, now=tx.now, run_id=top.id, usd=usd)


def has_room(tx: Transaction, request: Request, home: str, event_rate: str) -> bool:
    return not isinstance(_room(tx, request, home, event_rate), Hold)


def held_ahead_of(tx: Transaction, place: Place) -> Place | None:
    """An older request of the same binding and lane that is held."""
    return tx.one(Place, "spending.held_ahead", **line.binding_in_lane(place), rank=place.rank)


def hold_back(tx: Transaction, place: Place, home: str, event_rate: str) -> None:
    line.unstall(tx, place.resource, place.lane, place.binding)
    tx.run("spending.hold", **line.binding_in_lane(place), rank=place.rank)
    tx.run("spending.open_hold", binding=place.binding, home=home, event_rate=event_rate)
    review(tx, place.binding)


def note_start(tx: Transaction, request: Request, run: Run, event_rate: str) -> None:
    binding, spend = request.binding.key, run.controls.spend
    kept = max(_KEPT_SECONDS, parse_spend(spend).seconds if spend else 0)
    tx.run("spending.forget_costs", binding=binding, up_to=_ago(tx, kept))
    if request.by_event and event_rate != NO_EVENT_RATE:
        kept = max(_KEPT_SECONDS, parse_rate(event_rate).seconds)
        tx.run("spending.forget_starts", home=run.home, up_to=_ago(tx, kept))
        tx.run("spending.note_start", home=run.home, now=tx.now, run_id=run.id)


def review(tx: Transaction, binding: str, *, was_edited: bool = False) -> None:
    """Let go of the held requests that there is room for, and record why the rest wait."""
    if (before := held(tx, binding)) is None:
        return
    first = tx.one(Request, "spending.first_held", binding=binding)
    room = _room(tx, first, before.home, before.event_rate) if first else 0
    if not isinstance(room, Hold):
        let_go = sorted(map(tuple, tx.rows("spending.let_go", binding=binding, limit=room)))
        for _, resource, lane in let_go:
            tx.announce(LaneChanged(resource, lane))
        if not tx.rows("spending.first_held", binding=binding):
            tx.run("spending.close_hold", binding=binding)
            _end_alert(tx, before)
            return
    assert first is not None
    hold = room if isinstance(room, Hold) else None
    reached = hold.limit if hold and hold.is_reached else None if was_edited else before.reached
    if (hold, reached) == (before.hold, before.reached):
        return
    wake_at = hold.until if hold else None
    tx.run("spending.save_hold", binding=binding, hold=hold, wake_at=wake_at, reached=reached)
    tx.announce(WakeTimeSet())
    if reached != before.reached:
        _end_alert(tx, before)
    if hold and hold.is_reached:
        _raise_alert(tx, first, hold, before.home)


def review_due(tx: Transaction) -> None:
    for (binding,) in tx.rows("spending.due", now=tx.now, limit=line.DUE_AT_ONCE):
        review(tx, binding)


def review_all(tx: Transaction) -> None:
    for (binding,) in tx.rows("spending.all_held"):
        review(tx, binding)


def event_rates_reached(tx: Transaction, home: str) -> dict[str, str]:
    """The bindings that have met a home's rate for events, each with that rate as it was."""
    return dict(tx.rows("spending.at_event_rate", home=home))


def follow_event_rate(tx: Transaction, home: str, event_rate: str) -> None:
    for binding in event_rates_reached(tx, home):
        tx.run("spending.open_hold", binding=binding, home=home, event_rate=event_rate)
        review(tx, binding, was_edited=True)


def _room(tx: Transaction, request: Request, home: str, event_rate: str) -> int | Hold:
    """How many requests like this one may start. Never 0: then it gives the reason."""
    assert request.plan is not None
    if not request.plan.uses_agents:
        return _ALL
    room = _room_under_spend(tx, request.binding, request.plan)
    if isinstance(room, Hold) or not request.by_event or event_rate == NO_EVENT_RATE:
        return room
    rate = parse_rate(event_rate)
    since = _ago(tx, rate.seconds)
    ((used, oldest),) = tx.rows("spending.newest_starts", home=home, since=since, limit=rate.starts)
    if used < rate.starts:
        return min(room, rate.starts - int(used))
    return Hold("event_rate", event_rate, clock.after(oldest, rate.seconds))


def _room_under_spend(tx: Transaction, binding: Binding, plan: Plan) -> int | Hold:
    if (text := in_force(tx, binding)) is None:
        return _ALL

    def budget(of: Plan) -> float:
        return run_budget(of.budget_usd, text) or 0

    since = _ago(tx, parse_spend(text).seconds)
    costs = tx.rows("spending.costs", binding=binding.key, since=since)
    runs = tx.all(
        _UnderWay, "spending.under_way", host=binding.host_id, binding_id=binding.binding_id
    )
    promised = [(run.id, max(0.0, budget(run.plan) - run.usd)) for run in runs]
    room = room_under(text, costs, promised, budget(plan))
    return room if isinstance(room, Hold) else min(room, _ALL)


def _raise_alert(tx: Transaction, first: Request, hold: Hold, home: str) -> None:
    if hold.limit == "spend":
        alert = alert_wording.spend_reached(first, hold)
        alerts.raise_alert(tx, alert, audience=audience(first.binding))
    else:
        alerts.raise_alert(tx, alert_wording.event_rate_reached(home, hold))


def _end_alert(tx: Transaction, before: Held) -> None:
    if before.reached == "spend":
        alerts.clear_alert(tx, alert_wording.spend_subject(before.binding))
    elif before.reached and not event_rates_reached(tx, before.home):
        alerts.clear_alert(tx, alert_wording.event_rate_subject(before.home))


def _ago(tx: Transaction, seconds: float) -> Timestamp:
    return clock.after(tx.now, -seconds)
