"""One look at a watch's files: what has changed, what is finished, and what is wrong."""

import math
from collections.abc import Mapping
from heapq import nsmallest
from pathlib import Path

from archond.model.base import Record
from archond.model.binding import KnownMounts
from archond.triggers.watch.file_events import FileEvents, NoEvents, open_events
from archond.triggers.watch.mounts import Mounts
from archond.triggers.watch.settings import WatchSettings
from archond.triggers.watch.settling import Settling
from archond.triggers.watch.tree import FileChange, Tree, as_shown
from archond.triggers.watch.writers import Writers

RECHECK_SECONDS = 5
"""No event need tell that a folder can be read again, or that a file's last writer is gone."""
PATHS_SHOWN = 3
LONGEST_PATH_SHOWN = 120


class Findings(Record, frozen=True):
    finished: dict[str, FileChange]
    next_look: float
    note: str | None
    problem: str | None


class Survey:
    """Everything here blocks, and raises TreeAway while the watched path itself is away."""

    def __init__(self, watch: WatchSettings, home: Path, known_mounts: KnownMounts) -> None:
        self.mounts = Mounts(watch.path, known_mounts)
        self.tree = Tree(watch, home)
        self.events: FileEvents | None = None
        self._why_polling: str | None = None
        self._settling = Settling(watch)

    def listen(self) -> None:
        try:
            self.events = open_events(self.tree)
        except NoEvents as reason:
            self._poll_instead(reason)

    def close(self) -> None:
        if self.events:
            self.events.close()
        self.events = None

    def refresh(self, *, everything: bool) -> None:
        try:
            reported = self.events.take() if self.events else set()
            self.tree.refresh(self.tree.folders() if everything else reported, self.events)
            while self.mounts.update(self.tree):
                self.tree.refresh(self.tree.folders(), self.events)
            if self.events and (kind := self.mounts.shared_type()):
                raise NoEvents(f"a {kind} mount does not report what other machines change")
        except NoEvents as reason:
            self._poll_instead(reason)
            self.refresh(everything=True)

    def look(self, now: float) -> Findings:
        """Call it right after `refresh`. What it gives stays among the tree's changes."""
        tree, settling = self.tree, self._settling
        troubles = tree.troubles()
        # What can't be seen is not gone. Such changes cancel out when it can be seen again.
        changes = tree.changes_outside({*troubles, *self.mounts.away})
        finished = settling.finished(changes, now, Writers(tree, self.mounts, self.events).of)
        awaited = settling.awaited()
        stalled = "has been open without a change for an hour; end its writer, or set `max_wait`"
        problems = {path: f"can't be read: {reason}" for path, reason in troubles.items()}
        notes = [self._why_polling, awaited and f"Waiting for {self._listed(awaited)}"]
        recheck = self.events and (awaited or troubles or self.mounts.away)
        if self.events:
            self.events.forget_all_but(tree.changes)
        return Findings(
            {path: changes[path] for path in finished},
            min(settling.next_look, now + RECHECK_SECONDS if recheck else math.inf),
            ". ".join(each for each in notes if each) or None,
            self._listed(problems | dict.fromkeys(settling.stalled(now), stalled)) or None,
        )

    def _poll_instead(self, reason: NoEvents) -> None:
        self.close()
        self._why_polling = f"Polling, because {reason}"

    def _listed(self, about: Mapping[str, str]) -> str:
        shown = [f"{self._shown(path)} {about[path]}" for path in nsmallest(PATHS_SHOWN, about)]
        more = len(about) - len(shown)
        return "; ".join([*shown, f"and {more:,} more"] if more else shown)

    def _shown(self, path: str) -> str:
        text, half = as_shown(self.tree.whole_path(path)), LONGEST_PATH_SHOWN // 2
        return repr(text if len(text) <= LONGEST_PATH_SHOWN else f"{text[:half]}…{text[-half:]}")
