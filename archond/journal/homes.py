"""What the journal knows of each home: where it is, and how far its clock can be trusted."""

from archond import clock
from archond.clock import Timestamp
from archond.journal import paths
from archond.journal.transaction import Transaction
from archond.model.base import Record
from archond.model.plan import Plan
from archond.model.run import Run

JUMP_SECONDS = 86_400
"""A clock that is further than this ahead of its last reading may be wrong."""
CONFIRMED_AFTER_SECONDS = 7 * 86_400


class Location(Record, frozen=True):
    path: str
    machine: str | None = None
    inode: str | None = None


class IdAndPlan(Record, frozen=True):
    id: str
    plan: Plan


def location_of(tx: Transaction, home_id: str) -> Location | None:
    """A journal of the first release has no record, but its runs show where their home was."""
    if found := tx.one(Location, "homes.by_id", id=home_id):
        return found
    run = tx.one(IdAndPlan, "homes.latest_run", home=home_id)
    return Location(path) if run and (path := paths.home_of(run.plan)) else None


def set_location(tx: Transaction, home_id: str, at: Location) -> None:
    latest = tx.one(Run, "homes.latest_run", home=home_id)
    trusted_at = latest.last_activity_at if latest else tx.now
    where = {"path": at.path, "machine": at.machine, "inode": at.inode}
    tx.run("homes.save", id=home_id, **where, trusted_at=trusted_at)


def forget_machine(tx: Transaction, home_id: str) -> None:
    tx.run("homes.forget_machine", id=home_id)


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
