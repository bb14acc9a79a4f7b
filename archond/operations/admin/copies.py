"""`archon home adopt` and `separate`: a copy replaces its original, or becomes a new home."""

import os
from contextlib import closing
from functools import partial

from archond.config.files import write_atomically
from archond.config.home import Home
from archond.errors import Conflict, Invalid
from archond.journal import homes, hosts, rehoming, store
from archond.journal.database import Database
from archond.model.base import View, new_id
from archond.operations import location
from archond.operations.base import Context, Nothing, operation
from archond.system.locks import is_locked
from archond.system.owners import living_owners
from archond.triggers.file import host_id
from archond.workflow.workspace.worktree_links import unlink_copies


class Adopted(View, frozen=True):
    original: str


class Separated(View, frozen=True):
    original: str
    dropped: int
    """The requests and runs that are left to the original."""


@operation("home.adopt", "operator")
async def adopt_home(context: Context, request: Nothing) -> Adopted:
    """Make this copy the home, in place of its original."""
    return await context.runtime.offload(partial(_adopt, context.runtime.home))


@operation("home.separate", "operator")
async def separate_home(context: Context, request: Nothing) -> Separated:
    """Give this copy an identity of its own, without its original's unfinished work."""
    return await context.runtime.offload(partial(_separate, context.runtime.home))


def _adopt(home: Home) -> Adopted:
    with closing(store.open_journal(home)) as database:
        name, original = _original_of(home, database)
        if location.is_served(home, database) or (original and _is_at_work(original)):
            raise Conflict(
                f"{name} is still at work",
                hint="run `archon stop --steps wait` there, and then copy it again",
            )
        if original:
            try:
                original.moved_to.write_bytes(os.fsencode(home.path))
            except OSError as error:
                raise Conflict(
                    f"Can't mark {name} as moved: {error.strerror}", hint="delete or rename it"
                ) from error
        location.settle(home, database)
        home.moved_to.unlink(missing_ok=True)
    return Adopted(name)


def _separate(home: Home) -> Separated:
    with closing(store.open_journal(home)) as database:
        name, _ = _original_of(home, database)
        home_id, dropped = new_id(), 0
        if database.shared:
            _require_own_host(home, database)
        else:
            reason = f"Left to {name}, which this home was copied from"
            drop = partial(rehoming.leave_work_to_original, new_home_id=home_id, reason=reason)
            dropped, _ = store.commit(database, drop)
        unlink_copies(home)
        here = location.location_of(home)
        store.commit(database, lambda tx: homes.set_location(tx, home_id, here))
        # Until these last steps it is still a copy, so the command can simply be run again.
        write_atomically(home.id_file, home_id)
        home.moved_to.unlink(missing_ok=True)
    return Separated(name, dropped)


def _original_of(home: Home, database: Database) -> tuple[str, Home | None]:
    """Its name, and the home itself if it is on this machine."""
    if home.moved_to.exists():
        successor = os.fsdecode(home.moved_to.read_bytes())
        return successor, location.local_original(home, successor)
    known = location.recorded_location(home, database)
    if known and (name := location.describe_original(home, database, known)):
        return name, location.local_original(home, known.path)
    raise Invalid(f"{home.path} is no copy of another home, and can be used as it is")


def _is_at_work(home: Home) -> bool:
    return bool(living_owners(home)) or any(map(is_locked, home.records.glob("*")))


def _require_own_host(home: Home, database: Database) -> None:
    """Or it would start the original's requests, and fire its triggers."""
    taken = {host.id for host in store.read(database, hosts.all_hosts)}
    if (host := host_id(home)) in taken:
        raise Conflict(
            f"The host {host!r} is another home's on this journal",
            hint=f"set another `host` in {home.triggers}",
        )
