"""A run in a container, and what it has changed there."""

from typing import Literal

from archond.model.base import Record, View

WriteBackMode = Literal["approve", "auto"]
ChangeKind = Literal["added", "changed", "deleted", "moved"]

WRITE_BACK = "write_back"
"""The kind of the step that ends such a run."""

_SIGNS = {"added": "+", "changed": "~", "deleted": "-", "moved": ">"}


class Container(Record, frozen=True):
    run_id: str
    """The run at the top. Its children work in the same container."""
    write_back: WriteBackMode = "approve"
    has_network: bool = True


class ChangedFile(View, frozen=True):
    """All of its text is a step's, and so perhaps a stranger's."""

    path: str
    """Within the folder, as it is shown. That of a folder ends in a slash."""
    kind: ChangeKind
    note: str = ""
    diff: str = ""
    conflict: bool = False
    """It has changed in the folder too, since the run began."""
    left_out: bool = False
    """It is never written back, for the reason in `note`."""
    moved_from: str | None = None

    def __str__(self) -> str:
        sign = "!" if self.left_out else _SIGNS[self.kind]
        source = f"{self.moved_from} → " if self.moved_from else ""
        return f"{sign} {source}{self.path}" + (f" ({self.note})" if self.note else "")


class FolderChanges(View, frozen=True):
    added: int
    changed: int
    deleted: int
    conflicts: int
    left_out: int
    files: list[ChangedFile]
    """Those that need a look come first: conflicts, what is left out, and deletions."""
    omitted: int
    """How many more there are than `files` lists."""
    moved: int = 0

    @property
    def counts(self) -> str:
        counts = {
            "added": self.added,
            "changed": self.changed,
            "deleted": self.deleted,
            "moved": self.moved,
            "left out": self.left_out,
        }
        return ", ".join(f"{count} {word}" for word, count in counts.items() if count)
