"""Whether this folder is the home that its journal knows, that home moved, or a copy of it.

A home and its copy have one id, and so do their runs. Each would take the other's owners for dead
and stop its steps, start the same requests, and commit through the same worktrees. So the journal
records where the home is, and whatever opens it compares:

    Nothing differs                                         It is the home.
    The recorded folder is another, and still has the id    A copy.
    A shared journal, and its daemon runs elsewhere         A copy.
    A shared journal, another machine and another inode     A copy, for all that can be seen here.
    Anything else                                           Moved or restored: it is the home.

A copy is refused until the operator says what it is for. It may be the first half of a move, when
its unfinished work must go on, or a second home, when that work must not. A guess would either lose
acknowledged work or repeat it.
"""

import os
from pathlib import Path

from archond.config.home import Home
from archond.errors import Conflict
from archond.journal import homes, listing, store
from archond.journal.database import Database
from archond.journal.homes import Location
from archond.system.owners import living_owners


def open_journal(home: Home) -> Database:
    """The journal of a home that is no copy. One that has moved is first brought up to date."""
    if home.moved_to.exists():
        raise Conflict(
            f"{home.path} has handed its work to {os.fsdecode(home.moved_to.read_bytes())}",
            hint="set ARCHON_HOME to that, or use `archon home separate` here",
        )
    database = store.open_journal(home)
    known = recorded_location(home, database)
    if known is None:
        settle(home, database)
    elif known != location_of(home):
        if original := describe_original(home, database, known):
            raise Conflict(
                f"{home.path} is a copy of {original}, and would do its work a second time",
                hint="to move the home here, run `archon home adopt`;"
                " to use both, `archon home separate`",
            )
        # With a live owner it has not moved, but is seen by two paths, as from a container.
        if known.inode is None or not living_owners(home):
            settle(home, database)
    return database


def location_of(home: Home) -> Location:
    return Location(str(home.path.resolve()), os.uname().nodename, str(home.path.stat().st_ino))


def recorded_location(home: Home, database: Database) -> Location | None:
    return store.read(database, lambda tx: homes.location_of(tx, home.id))


def describe_original(home: Home, database: Database, known: Location) -> str | None:
    """Names the home that this one is a copy of, if it is one."""
    if local_original(home, known.path):
        return known.path
    if not database.shared or living_owners(home):
        return None
    here = location_of(home)
    is_elsewhere = known.machine not in (None, here.machine) and known.inode != here.inode
    if is_elsewhere or is_served(home, database):
        return f"{known.path} on {known.machine or 'another machine'}"
    return None


def local_original(home: Home, path: str) -> Home | None:
    """The home at `path`, if that is another folder with this one's id."""
    other = Home(Path(path))
    try:
        is_twin = other.id_file.read_text().strip() == home.id and not other.moved_to.exists()
        return other if is_twin and not other.path.samefile(home.path) else None
    except PermissionError:
        return other  # It is there, and can't be shown to be anything else.
    except OSError:
        return None


def is_served(home: Home, database: Database) -> bool:
    """Whether a daemon with this home's id is connected to a shared journal."""
    return store.read(database, lambda tx: tx.database.serves_daemons(home.id))


def settle(home: Home, database: Database) -> None:
    """Record that the home is here. The record comes last, so a crash only repeats this."""
    here, known = location_of(home), recorded_location(home, database)
    if known and known.path != here.path:
        from archond.journal import rehoming
        from archond.workflow.workspace.worktree_links import relink

        for project in store.read(database, listing.projects):
            relink(home, project, known.path)
        store.commit(database, lambda tx: rehoming.note_move(tx, home))
    store.commit(database, lambda tx: homes.set_location(tx, home.id, here))
