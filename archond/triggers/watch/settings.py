"""A watch's keys."""

from typing import Annotated

from msgspec.structs import force_setattr

from archond.model.duration import check_duration
from archond.model.flags import flag
from archond.model.table import Text, check_path
from archond.triggers.interface import Trigger
from archond.triggers.keys import check_event_has


class WatchSettings(Trigger, frozen=True, kw_only=True):
    path: Annotated[Text, flag("PATH", "the folder or file.", is_path=True)]
    recursive: Annotated[bool, flag("", "also the folders below (default).")] = True
    include: Annotated[list[Text], flag("PATTERN", "only these files.")] = []
    ignore: Annotated[list[Text], flag("PATTERN", "not these files or folders.")] = []
    debounce: Annotated[str, flag("DURATION", "how long the files must be at rest.")] = "2s"
    max_wait: Annotated[
        str | None, flag("DURATION", "fire after so long even for an unfinished file.")
    ] = None
    poll_every: Annotated[
        str | None, flag("DURATION", "scan this often, instead of listening to the system.")
    ] = None
    each: Annotated[bool, flag("", "one run for each file, which gets it as $INPUTS_PATH.")] = False

    def __post_init__(self) -> None:
        if self.each and not self.inputs_with_the_file():
            force_setattr(self, "inputs", {"path": "/path"} | self.inputs)
        super().__post_init__()
        lists = ("paths", "added", "modified", "removed")
        check_event_has(self.mapping, "root", *(("path",) if self.each else lists))
        if self.each and not self.inputs_with_the_file():
            raise ValueError('with `each`, one of the `inputs` must be "/path"')
        check_path("path", self.path)
        check_duration("debounce", self.debounce, "100ms", "1h")
        check_duration("max_wait", self.max_wait, self.debounce)
        check_duration("poll_every", self.poll_every, "100ms")

    def inputs_with_the_file(self) -> list[str]:
        """With `each`, they differ from file to file, so that no two files' requests coalesce."""
        return [name for name, pointer in self.inputs.items() if pointer in ("/path", "")]
