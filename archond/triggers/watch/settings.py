"""A watch's keys."""

from typing import Annotated

from archond.model.duration import check_duration, duration
from archond.model.flags import flag
from archond.model.table import Text, check_path
from archond.triggers.interface import Trigger
from archond.triggers.keys import check_event_has


class WatchSettings(Trigger, frozen=True, kw_only=True):
    path: Annotated[Text, flag("PATH", "the folder or file.", is_path=True)]
    recursive: bool = True
    include: Annotated[list[Text], flag("PATTERN", "only these files.")] = []
    ignore: Annotated[list[Text], flag("PATTERN", "not these files or folders.")] = []
    debounce: Annotated[str, flag("DURATION", "how long the files must be at rest.")] = "2s"
    max_wait: str | None = None
    poll_every: str | None = None
    """Scan this often, instead of listening to the kernel."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_event_has(self.inputs, "root", "paths", "added", "modified", "removed")
        check_path("path", self.path)
        check_duration("debounce", self.debounce, "100ms", "1h")
        check_duration("max_wait", self.max_wait, self.debounce)
        check_duration("poll_every", self.poll_every, "100ms")

    def fires_at(self, first_change: float, last_change: float) -> float:
        """When a burst of changes is over: once it is quiet, or has gone on for too long."""
        quiet = duration(self.debounce)
        longest = duration(self.max_wait) if self.max_wait else max(quiet, min(10 * quiet, 60))
        return min(last_change + quiet, first_change + longest)
