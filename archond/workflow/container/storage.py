"""Where a container keeps its layer and its notes. No step sees any of it but the lock."""

import fcntl
from pathlib import Path

import msgspec

from archond.config.files import write_atomically
from archond.errors import Invalid
from archond.model.container import FolderChanges
from archond.model.plan import Plan
from archond.workflow.container import baseline
from archond.workflow.container.baseline import Stamps, has_changed
from archond.workflow.container.changes import Change
from archond.workflow.container.choosing import pending_changes
from archond.workflow.sandbox.access import made
from archond.workflow.sandbox.walls import container_overlay

_ABSENT = baseline.Stamp(0)


class Storage:
    def __init__(self, plan: Plan) -> None:
        overlay = container_overlay(plan)
        self.folder, self.path, self.layer = overlay.target, overlay.folder, overlay.changes
        self._lock = overlay.lock
        self._baseline = self.path / "baseline.json"

    def create(self) -> None:
        made(self.path)
        # The top of the overlay shows the layer's permissions.
        made(self.layer).chmod(self.folder.stat().st_mode & 0o777 | 0o700)
        self._lock.touch()
        baseline.save(self._baseline, baseline.take(self.folder))

    def require(self) -> None:
        """With an empty layer, the run would go on as if its earlier steps had done nothing."""
        if not (self._baseline.exists() and self.layer.is_dir()):
            problem = f"The run's container is gone from {self.path}, with all that it had changed"
            raise Invalid(problem, hint="start a new run")

    def is_in_use(self) -> bool:
        with self._lock.open("r+b") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return True
        return False

    def changes(self) -> list[Change]:
        return pending_changes(self.folder, self.layer, baseline.load(self._baseline))

    def note_question(self, question: str, changes: list[Change]) -> None:
        """An answer covers the conflicts that its question showed, as they were then."""
        shown = {each.path: each.old or _ABSENT for each in changes if each.conflict}
        baseline.save(self.path / f"{question}.json", shown)

    def has_new_conflicts(self, question: str | None, changes: list[Change]) -> bool:
        shown: Stamps = baseline.load(self.path / f"{question}.json") if question else {}
        conflicts = (each for each in changes if each.conflict)
        return any(has_changed(shown.get(each.path), each.old or _ABSENT) for each in conflicts)


def save_review(file: Path, review: FolderChanges) -> None:
    made(file.parent)
    write_atomically(file, msgspec.json.encode(review).decode())
