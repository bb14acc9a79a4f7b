"""What is done after a confined turn, by whichever daemon sees it end. Blocking."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from archond.config.settings import Agents
from archond.errors import Invalid
from archond.model.base import Record
from archond.system.folders import discard
from archond.workflow.sandbox import (
    advice,
    gitlinks,
    keeping,
    lapses,
    new_repositories,
    putting_back,
    saving,
    switches,
)
from archond.workflow.sandbox.access import Access, Loan, Overlay, within
from archond.workflow.sandbox.git.held import HeldPaths
from archond.workflow.sandbox.git.traces import Traces
from archond.workflow.sandbox.git.view import GitView
from archond.workflow.sandbox.refusals import Errors, refusals, refused_writes
from archond.workflow.sandbox.traps import TrapGuard

NOTES = "notes"
_SAVED, _LEFT = "aftermath.json", "left.json"


class TurnNotes(NamedTuple):
    notes: list[str]
    problems: list[str]
    """Why the agent's work is not all where it left it, which fails the turn."""
    lapses: Sequence[str] = ()
    """Why its guards no longer held, which fails it too. Without `problems` it may be retried."""


class Aftermath(Record, frozen=True):
    folder: Path
    """The turn's own, named after its attempt. The agent can write only in folders below it."""
    execution: str
    agents: Agents
    access: Access
    user_home: Path
    artifacts: Path
    guard: TrapGuard
    views: list[GitView]
    """Of the run's repository, and then of its submodules."""
    held: list[Overlay]
    """Over the folders of the checkout that are obeyed later."""
    archon: list[Path]
    """What later runs read in the folder, if the agent works in place."""
    gitlinks: list[Loan]
    """The stand-ins for submodules that are not checked out."""

    def save(self) -> None:
        saving.save(self, self.folder / _SAVED)

    @classmethod
    def load(cls, folder: Path) -> "Aftermath | None":
        return saving.load(cls, folder / _SAVED)

    @classmethod
    def all_in(cls, agents_path: Path) -> Iterator["Aftermath"]:
        """Of a run's turns that have begun, and have not been cleared up."""
        yield from filter(None, (cls.load(path.parent) for path in agents_path.glob(f"*/{_SAVED}")))

    def clear_up(self, errors: Errors) -> TurnNotes:
        """Whatever git would obey is set aside first, since git then runs here."""
        access, working = self.access, self.guard.working
        problems = putting_back.put_back(self.folder)
        found = TurnNotes([], problems, lapses.recorded(self.folder))
        snapshot = putting_back.snapshot_in(self.folder)
        traps = []
        for stand_in in self.gitlinks:
            try:
                traps += gitlinks.move_in(stand_in)
            except Invalid as error:
                found.problems.append(str(error))
        held = [path for path in access.trusted if path in snapshot.entries]
        traps += self.guard.set_aside_all(access, held, self._suspects())
        for trap in (each for each in traps if not each.is_repository):
            told = found.problems if trap.path in self.archon else found.notes
            told.append(
                f"{trap.path}, which would be trusted, is new since the turn began. It is now"
                f" {trap.aside}, which git ignores ({advice.moving_back(trap.aside, trap.path)})"
            )
        found.notes.extend(self.guard.remove_new_links(access))
        repositories = [trap for trap in traps if trap.is_repository]
        found.notes.extend(new_repositories.keep(repositories, self.views, working, self.folder))
        obeyed = HeldPaths(access.trusted, access.opened, self.guard.is_in_place, snapshot)
        traces: list[Traces] = []
        for view in self.views:
            carried = view.leave(self.folder.name, obeyed)
            traces += filter(None, [carried.traces])
            if carried.switched_from:
                switches.record(self.folder.parent, view.real, carried.switched_from)
            where = "" if view is self.views[0] else f"In {view.real.top}: "
            found.notes.extend(where + note for note in carried.notes)
            found.problems.extend(where + problem for problem in carried.problems)
        for overlay in self.held:
            told = found.problems if overlay.target in self.archon else found.notes
            told.extend(keeping.held_back(overlay, snapshot, traces, self.artifacts))
        found.notes.extend(refusals(errors, access, self.agents, working, self.user_home))
        for path in refused_writes(errors, access, working, self.user_home):
            told = found.problems if within(path, self.archon) else found.notes
            place = next(filter(os.path.exists, (path, *path.parents)))
            told.append(f"The sandbox refused a write to {path} (add {place} to agents.writable)")
        for loan in access.stand_ins():
            found.notes.extend(keeping.left_in(loan, access, self.artifacts))
        return found

    def _suspects(self) -> list[Path]:
        """What is new and would be trusted, unless it is known to have come after the agent."""
        new = self.guard.new(self.access)
        if (left := saving.load(list[tuple[Path, int]], self.folder / _LEFT)) is None:
            return list(new)
        # A stand-in's files have only just moved in, and the operator may have renamed a folder.
        places = [*(path for path, _ in left), *(each.target for each in self.gitlinks)]
        inodes = {inode for _, inode in left}
        return [path for path, inode in new.items() if within(path, places) or inode in inodes]


def list_what_is_left(folder: Path) -> None:
    """For the warden, once the agent can no longer write, if clearing up may be long in coming."""
    if (aftermath := Aftermath.load(folder)) and aftermath.guard.working.is_dir():
        saving.save(list(aftermath.guard.new(aftermath.access).items()), folder / _LEFT)


def clear_up(folder: Path, errors: Errors) -> TurnNotes:
    """After the turn that had this folder, which then goes."""
    aftermath = Aftermath.load(folder)
    found = aftermath.clear_up(errors) if aftermath else TurnNotes([], [])
    with suppress(FileNotFoundError):
        found.notes[:0] = (folder / NOTES).read_text(errors="replace").splitlines()
    discard(folder)
    return found


def clear_up_lost(agents_path: Path, but_of: str | None = None) -> list[str]:
    """After each turn of a run whose end nobody saw, other than those of this execution."""
    lost = [each for each in Aftermath.all_in(agents_path) if each.execution != but_of]
    # While a folder's disk is away, all in it would seem to be in order.
    there = (each for each in lost if each.guard.working.is_dir())
    return [note for each in there for note in chain(*clear_up(each.folder, Errors()))]


def note_for_later(folder: Path, notes: Iterable[str]) -> None:
    """For the log, once the turn has ended: a daemon that takes it over numbers rows anew."""
    with (folder / NOTES).open("a", errors="replace") as file:
        file.writelines(f"{note}\n" for note in notes)
