"""What the journal knows of each home: where it is, and how far its clock can be trusted."""

from msgspec.structs import replace

from archond import clock
from archond.clock import Timestamp
from archond.config.home import Home
from archond.journal import hosts, lifecycle, line, listing, paths, receipts, requests, runs
from archond.journal.transaction import Transaction
from archond.model.base import Record
from archond.model.plan import Plan
from archond.model.receipt import Request
from archond.model.run import Run

JUMP_SECONDS = 86_400
"""A clock that is further than this ahead of its last reading may be wrong."""
CONFIRMED_AFTER_SECONDS = 7 * 86_400


class Location(Record, frozen=True):
    path: str
    machine: str | None = None
    inode: str | None = None


class _Planned(Record, frozen=True):
    id: str
    plan: Plan


def location_of(tx: Transaction, home_id: str) -> Location | None:
    """A journal of the first release has no record, but its runs show where their home was."""
    if found := tx.one(Location, "homes.by_id", id=home_id):
        return found
    run = tx.one(_Planned, "homes.latest_run", home=home_id)
    return Location(path) if run and (path := paths.home_of(run.plan)) else None


def set_location(tx: Transaction, home_id: str, at: Location) -> None:
    latest = tx.one(Run, "homes.latest_run", home=home_id)
    trusted_at = latest.last_activity_at if latest else tx.now
    where = {"path": at.path, "machine": at.machine, "inode": at.inode}
    tx.run("homes.save", id=home_id, **where, trusted_at=trusted_at)


def forget_machine(tx: Transaction, home_id: str) -> None:
    tx.run("homes.forget_machine", id=home_id)


def note_move(tx: Transaction, home: Home) -> None:
    """Renew the two kinds of key that are made from a home's path."""
    _move_checkouts(tx, home)
    _move_twins(tx, home)


def _move_twins(tx: Transaction, home: Home) -> None:
    """Requests coalesce only if their bindings are equal, and a binding names its file."""
    ours = {host.id for host in hosts.all_hosts(tx) if host.home == home.id}
    for request in tx.all(Request, "homes.waiting_with_twins"):
        host = paths.host_of_file(request.binding.defined_in or "")
        if (
            host
            and request.binding.overlap == "coalesce"
            and (host in ours or not tx.database.shared)
        ):
            binding = replace(request.binding, defined_in=paths.file_of(host, home))
            twin = receipts.twin_of(replace(request, binding=binding))
            tx.run("homes.set_twin", id=request.id, twin=twin)


def _move_checkouts(tx: Transaction, home: Home) -> None:
    for run in listing.live(tx, home.id):
        checkout = line.checkout_key(home.id, run.plan.checkout)
        tx.run("homes.set_run_checkout", id=run.id, checkout=checkout)
    for request in tx.all(_Planned, "homes.waiting_for_checkouts", prefix=f"{home.id}:"):
        checkout = line.checkout_key(home.id, paths.of_plan(request.plan, home).checkout)
        tx.run("homes.set_place_checkout", id=request.id, checkout=checkout)


def leave_work_to_original(tx: Transaction, new_home_id: str, reason: str) -> int:
    """Make a copy of an embedded journal another home's, and count the work that this drops.

    It keeps the history. Whatever could still execute is the original's, as are unsent notices.
    """
    waiting = [request_id for (request_id,) in tx.rows("homes.waiting_requests")]
    for request_id in waiting:
        requests.settle(tx, request_id, "withdrawn", reason=reason)
    unfinished = [run_id for (run_id,) in tx.rows("homes.unfinished_runs")]
    for run_id in unfinished:
        if (run := runs.get(tx, run_id)).status != "cancelled":  # Along with its parent.
            lifecycle.cancel(tx, run, run.error or reason)
    tx.run("homes.take_runs", home=new_home_id)
    tx.run("homes.take_discarded_runs", home=new_home_id)
    tx.run("homes.drop_routes")
    tx.run("homes.drop_alerts")
    tx.run("homes.drop_failures")
    return len(waiting) + len(unfinished)


def trusted_time(tx: Transaction, home_id: str, *, trust_clock: bool = False) -> Timestamp:
    """The time by which to judge what is old enough to delete. This notes the clock's reading.

    A clock that has jumped ahead looks just like a machine that was off for that long. Deleting
    late costs nothing, so time stands still until the clock has gone on from there for a week. If
    it is set back before that, the jump has had no effect.
    """
    if not (rows := tx.rows("homes.clock", id=home_id)):
        return tx.now
    trusted, doubted = rows[0]
    if doubted and tx.now >= (confirmed := clock.after(doubted, CONFIRMED_AFTER_SECONDS)):
        trusted, doubted = confirmed, None
    if trust_clock or tx.now <= clock.after(trusted, JUMP_SECONDS):
        trusted, doubted = tx.now, None
    else:
        doubted = min(doubted or tx.now, tx.now)
    tx.run("homes.set_clock", id=home_id, trusted_at=trusted, doubted_at=doubted)
    return str(trusted)
