"""What changes in the journal when a home has moved, or a copy becomes a home of its own."""

from msgspec.structs import replace

from archond.config.home import Home
from archond.journal import hosts, lifecycle, line, listing, paths, receipts, runs
from archond.journal.homes import IdAndPlan
from archond.journal.settling import settle
from archond.journal.transaction import Transaction
from archond.model.receipt import Request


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
    for request in tx.all(IdAndPlan, "homes.waiting_for_checkouts", prefix=f"{home.id}:"):
        checkout = line.checkout_key(home.id, paths.of_plan(request.plan, home).checkout)
        tx.run("homes.set_place_checkout", id=request.id, checkout=checkout)


def leave_work_to_original(tx: Transaction, new_home_id: str, reason: str) -> int:
    """Make a copy of an embedded journal another home's, and count the work that this drops.

    It keeps the history. Whatever could still execute is the original's, as are unsent notices.
    """
    waiting = [request_id for (request_id,) in tx.rows("homes.waiting_requests")]
    for request_id in waiting:
        settle(tx, request_id, "withdrawn", reason=reason)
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
