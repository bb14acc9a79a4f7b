"""Which of a container's changes are made, and in what order, so that no file is lost."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from archond.workflow.container.baseline import Stamps
from archond.workflow.container.changes import Change, compare
from archond.workflow.container.folder import folders_above
from archond.workflow.container.moves import find_sources


def pending_changes(folder: Path, layer: Path, baseline: Stamps) -> list[Change]:
    """With their sources, in the order in which to make them."""
    changes = compare(folder, layer, baseline)
    sources = find_sources(folder, layer, changes)
    moved = set(sources.values())
    return _deletions_last(
        [
            replace(
                each,
                source=sources.get(each.path),
                # However late it came, the run has moved it as it is now.
                conflict=each.conflict and not (each.path in moved and each.new is None),
            )
            for each in changes
        ]
    )


def chosen(changes: Sequence[Change], *, overwrite: bool) -> list[Change]:
    """Without what is left out, conflicts unless they are overwritten, and what depends on those.

    That is what lies below a conflict, the source of a file that is not written, and the deletion
    of a folder that holds any of these.
    """
    conflicts = set() if overwrite else {each.path for each in changes if each.conflict}
    kept = {
        each.path
        for each in changes
        if each.left_out or not conflicts.isdisjoint((each.path, *folders_above(each.path)))
    }
    sources = {each.path: each.source for each in changes if each.source}
    deleted = {each.path for each in changes if each.new is None}
    added = {each.path for each in changes if each.old is None}
    below: dict[str, list[str]] = {}
    for each in changes:
        if each.new:
            below.setdefault(each.path.rpartition("/")[0], []).append(each.path)
    waiting = list(kept)
    while waiting:
        path = waiting.pop()
        tied = deleted.intersection(folders_above(path)) if path in deleted else set()
        if path in sources:
            tied.add(sources[path])
        if path in deleted or path in added:
            tied.update(below.get(path, ()))  # Their folder will not be there.
        waiting += tied - kept
        kept |= tied
    return [each for each in changes if each.path not in kept]


def _deletions_last(changes: list[Change]) -> list[Change]:
    """If write-back stops halfway, as on a full disk, a moved file is still in one place."""
    added = {each.path for each in changes if each.old is None}

    def phase(change: Change) -> int:
        makes_way = not added.isdisjoint((change.path, *folders_above(change.path)))
        if change.kind == "changed":
            return 1
        return 0 if makes_way else 2

    return sorted(changes, key=phase)
