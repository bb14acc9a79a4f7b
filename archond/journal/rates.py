"""Holds each binding to its `rate`, over all of its lanes and however many requests wait.

A request of such a binding joins the line *over the rate*, where admission does not see it. The
oldest are let through for as long as

    those let through and not yet started  +  the starts within the last period  <  the rate

Those let through count already, because they may all start at any moment: when a long run ends,
say, or a pause. So no period ever has more starts than the rate, and admission need not know of it.

The sum falls when a request leaves the line without starting, and when a start grows older than
the period. The first is a commit, and the second has a `wake_at`. Nothing polls.

A binding's `spend` is put in force here too, in the same row. `spending.py` acts on it.
"""

from archond import clock
from archond.clock import Timestamp
from archond.journal import line, spending
from archond.journal.paths import is_same_file
from archond.journal.transaction import Transaction
from archond.model.admission import Place
from archond.model.binding import Binding
from archond.model.changes import LaneChanged, WakeTimeSet
from archond.model.rate import parse_rate

_ALL = 2**31 - 1


def of_binding(tx: Transaction, binding: str) -> tuple[str | None, Timestamp | None]:
    """The rate in force, and when it lets the next request through, if that is known."""
    found = tx.rows("rates.by_binding", binding=binding)
    return tuple(found[0]) if found else (None, None)


def declare(tx: Transaction, binding: Binding, *, is_replay: bool) -> None:
    """At a request's arrival. A JSON file has no reload, so there its newest request decides."""
    known = tx.rows("rates.limits", binding=binding.key)
    decides = binding.defined_in is None and not is_replay
    if not known or (decides and tuple(known[0]) != (binding.rate, binding.spend)):
        _save(tx, binding, binding.defined_in)


def reload(tx: Transaction, bindings: list[Binding], defined_in: str) -> None:
    """Put a file's rates in force, also for the requests that already wait."""
    known = {
        key: (rate, spend)
        for key, rate, spend, at in tx.rows("rates.of_files")
        if is_same_file(defined_in, at)
    }
    for binding in bindings:
        rate, spend = known.get(binding.key, (None, None))
        if (binding.rate, binding.spend) != (rate, spend):
            _save(tx, binding, defined_in)
        if binding.rate != rate:
            line.unstall_everywhere(tx, binding.resource, binding.key)
            tx.run("rates.impose", resource=binding.resource, binding=binding.key)
            let_through(tx, binding.key)


def _save(tx: Transaction, binding: Binding, defined_in: str | None) -> None:
    limits = {"rate": binding.rate, "spend": binding.spend}
    tx.run("rates.save", binding=binding.key, **limits, defined_in=defined_in)
    spending.review(tx, binding.key, was_edited=True)


def note_start(tx: Transaction, place: Place) -> None:
    tx.run("rates.note_start", binding=place.binding, now=tx.now, run_id=place.id)


def first_held_back(tx: Transaction, binding: Binding, lane: str) -> Place | None:
    key = {"resource": binding.resource, "lane": lane, "binding": binding.key}
    return tx.one(Place, "rates.first_held_back_in_lane", **key)


def let_through(tx: Transaction, binding: str) -> None:
    """Let in as many as the rate allows now, and set the time at which it allows the next."""
    text, old_wake_at = of_binding(tx, binding)
    room, frees_at = _room(tx, binding, text)
    if room > 0:
        for resource, lane in set(tx.rows("rates.let_through", binding=binding, limit=room)):
            tx.announce(LaneChanged(resource, lane))
    wake_at = frees_at if tx.value("rates.holds_any_back", binding=binding) else None
    if wake_at != old_wake_at:
        tx.run("rates.wake_at", binding=binding, wake_at=wake_at)
        tx.announce(WakeTimeSet())


def let_due_through(tx: Transaction) -> None:
    for (binding,) in tx.rows("rates.due", now=tx.now, limit=line.DUE_AT_ONCE):
        let_through(tx, binding)


def _room(tx: Transaction, binding: str, text: str | None) -> tuple[int, Timestamp | None]:
    """How many more may be let through, and when the oldest start stops counting."""
    if text is None:
        tx.run("rates.forget_starts", binding=binding, up_to=tx.now)
        return _ALL, None
    rate = parse_rate(text)
    tx.run("rates.forget_starts", binding=binding, up_to=clock.after(tx.now, -rate.seconds))
    ((used, oldest),) = tx.rows("rates.usage", binding=binding)
    return rate.starts - used, oldest and clock.after(oldest, rate.seconds)
