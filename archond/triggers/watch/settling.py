"""Which changed files are finished. Times are the caller's, from a monotonic clock.

Each file is judged alone: it is finished when it has been at rest for `debounce`, and nobody has it
open for writing. If that can't be known, it has to rest much longer.

Files that change together should fire together, so finished ones also wait for the end of their
burst. A file prolongs a burst only just after it first changed, so a slow one holds up no other.
"""

import math
from collections.abc import Callable, Mapping

from msgspec import Struct

from archond.model.duration import duration
from archond.triggers.watch.settings import WatchSettings
from archond.triggers.watch.tree import FileChange, Version
from archond.triggers.watch.writers import Writer

BURST_FACTOR = 10
UNKNOWN_WRITER_FACTOR = 30
"""The longest burst, and the rest of a file whose writer is unknown, in times `debounce`."""
LONGEST_SECONDS = 60
"""Of either, unless `debounce` itself is longer."""
STALLED_SECONDS = 3600
EACH_AT_ONCE = 5000
"""With `each`, so that no file's request is made long after the file was checked."""


class _File(Struct, gc=False):
    version: Version | None
    first_change: float
    last_change: float
    writer: Writer = "none"


class Settling:
    def __init__(self, watch: WatchSettings) -> None:
        self.next_look = math.inf
        """When a file may be finished, if nothing else happens. A close can come at any time."""
        self._each = watch.each
        self._quiet = duration(watch.debounce)
        self._max_wait = duration(watch.max_wait) if watch.max_wait else math.inf
        self._longest_burst = self._max_wait if watch.max_wait else self._times(BURST_FACTOR)
        self._long_rest = self._times(UNKNOWN_WRITER_FACTOR)
        self._files: dict[str, _File] = {}
        self._waiting_since = math.inf

    def finished(
        self,
        changes: Mapping[str, FileChange],
        now: float,
        writer_of: Callable[[str], Writer | None],
    ) -> list[str]:
        """The paths to fire for now, oldest first. `changes` is all that is yet to be reported."""
        self._follow(changes, now)
        due = [
            (file.first_change, path)
            for path, file in self._files.items()
            if self._due_at(file, self._quiet) <= now
        ]
        self._waiting_since = min(self._waiting_since, now) if due else math.inf
        if due and (burst_ends := self._burst_ends()) > now:
            self.next_look = burst_ends
            return []
        self._waiting_since, finished = math.inf, []
        for _, path in sorted(due):
            if self._is_finished(path, now, writer_of):
                finished.append(path)
                del self._files[path]
                if self._each and len(finished) == EACH_AT_ONCE:
                    self.next_look = now
                    return finished
        rests = {"none": self._quiet, "unknown": self._long_rest, "open": math.inf}
        times = (self._due_at(file, rests[file.writer]) for file in self._files.values())
        self.next_look = min(times, default=math.inf)
        return finished

    def awaited(self) -> dict[str, str]:
        """What each slow file is waited for to do."""
        words = {
            "open": "to be closed by its writer",
            "unknown": f"to rest for {self._long_rest:g}s, as its writer can't be seen",
            "none": "to stop changing",
        }
        return {
            path: words[file.writer]
            for path, file in self._files.items()
            if file.writer != "none" or file.last_change > file.first_change + self._quiet
        }

    def stalled(self, now: float) -> list[str]:
        """Open files that have long stood still, and that no `max_wait` will release."""
        since = now - STALLED_SECONDS if self._max_wait == math.inf else -math.inf
        files = self._files.items()
        return [path for path, file in files if file.writer == "open" and file.last_change < since]

    def _follow(self, changes: Mapping[str, FileChange], now: float) -> None:
        known, self._files = self._files, {}
        for path, change in changes.items():
            file = known.get(path) or _File(change.after, now, now)
            if file.version != change.after:
                file = _File(change.after, file.first_change, now)
            self._files[path] = file

    def _burst_ends(self) -> float:
        if self._each:
            return -math.inf
        files, quiet = self._files.values(), self._quiet
        return min(
            max(min(file.last_change, file.first_change + quiet) for file in files) + quiet,
            min(file.first_change for file in files) + self._max_wait,
            self._waiting_since - quiet + self._longest_burst,
        )

    def _is_finished(
        self, path: str, now: float, writer_of: Callable[[str], Writer | None]
    ) -> bool:
        file = self._files[path]
        if file.version is None or now >= file.first_change + self._max_wait:
            return True
        writer = writer_of(path)
        # The rest begins anew at the close, since a rename or a change of time often follows it.
        if writer is None or (file.writer == "open" and writer != "open"):
            file.last_change = now
        file.writer = writer or "none"
        rest = self._long_rest if writer == "unknown" else self._quiet
        return writer != "open" and now >= file.last_change + rest

    def _due_at(self, file: _File, rest: float) -> float:
        return min(file.last_change + rest, file.first_change + self._max_wait)

    def _times(self, factor: int) -> float:
        return max(self._quiet, min(factor * self._quiet, LONGEST_SECONDS))
