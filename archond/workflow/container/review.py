"""A container's changes for the person who decides on them."""

import difflib
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from archond.model.container import ChangedFile, ChangeKind, FolderChanges
from archond.model.masking.masker import Masker
from archond.workflow.container.baseline import Stamp
from archond.workflow.container.changes import Change
from archond.workflow.container.folder import folders_above, open_file
from archond.workflow.container.screening import is_obeyed

MAX_LISTED = 2000
MAX_COMPARED_BYTES = 2**18
"""Of one file."""
MAX_DIFFS_LENGTH = 2**21
_DIFF_SECONDS = 10
_IN_SUMMARY = 20
_MOST_TO_LOSE_FIRST = ("deleted", "changed", "added", "moved")


def review(folder: Path, layer: Path, changes: Sequence[Change], masker: Masker) -> FolderChanges:
    deleted = {each.path for each in changes if each.new is None and not each.conflict}
    moves = {each.path: each.source for each in changes if each.source in deleted}
    moved = set(moves.values())

    def kind(change: Change) -> ChangeKind:
        """A move onto another file counts as a change, since that one is lost."""
        return "moved" if change.kind == "added" and change.path in moves else change.kind

    def urgency(change: Change) -> tuple[bool, bool, bool, int, str]:
        is_plain = not is_obeyed(change.path) and not is_obeyed(moves.get(change.path) or "")
        rank = _MOST_TO_LOSE_FIRST.index(kind(change))
        return not change.conflict, is_plain, not change.left_out, rank, change.path

    def as_shown(text: str) -> str:
        return _printable(masker.mask_text(text))

    shown = [each for each in worth_showing(changes) if each.new or each.path not in moved]
    files, room, deadline = [], MAX_DIFFS_LENGTH, time.monotonic() + _DIFF_SECONDS
    for change in sorted(shown, key=urgency)[:MAX_LISTED]:
        notes, diff, source = _notes(change, layer), "", moves.get(change.path)
        has_text = any(each and each.is_file for each in (change.old, change.new))
        if has_text and not change.left_out and (kind(change) != "moved" or is_obeyed(change.path)):
            try:
                if room <= 0 or time.monotonic() > deadline:
                    raise _NoDiff("too many changes to show them all")
                diff = _diff(folder, layer, change, masker)
            except _NoDiff as why:
                notes.append(str(why))
        room -= len(diff)
        files.append(
            ChangedFile(
                as_shown(change.path + "/" * change.is_folder),
                kind(change),
                as_shown("; ".join(notes)),
                diff,
                change.conflict,
                bool(change.left_out),
                source and as_shown(source),
            )
        )
    kinds = Counter(kind(each) for each in shown if not each.left_out)
    return FolderChanges(
        added=kinds["added"],
        changed=kinds["changed"],
        deleted=kinds["deleted"],
        moved=kinds["moved"],
        conflicts=sum(each.conflict for each in shown),
        left_out=len(shown) - kinds.total(),
        files=files,
        omitted=len(shown) - len(files),
    )


def worth_showing(changes: Sequence[Change]) -> list[Change]:
    """A folder that comes or goes with its files needs no line of its own."""
    holders = {above for each in changes for above in folders_above(each.path)}
    return [
        each
        for each in changes
        if not (each.is_folder and each.path in holders and each.kind != "changed") or each.conflict
    ]


def summary(changes: FolderChanges) -> str:
    lines = [f"{changes.counts}:", *map(str, changes.files[:_IN_SUMMARY])]
    if (more := len(changes.files) + changes.omitted - _IN_SUMMARY) > 0:
        lines.append(f"… and {more} more")
    return "\n".join(lines)


class _NoDiff(Exception):
    pass


def _notes(change: Change, layer: Path) -> list[str]:
    old, new = change.old, change.new
    if change.left_out:
        return [f"left out: {change.left_out}"]
    notes = [f"{'changed' if old else 'deleted'} in the folder meanwhile"] * change.conflict
    if new and new.is_link:
        notes.append(f"link to {(layer / change.path).readlink()}")
    elif old and new and not old.is_link and old.permissions != new.permissions:
        notes.append(f"mode {old.permissions:o} to {new.permissions:o}")
    elif new and new.is_file and new.permissions & 0o111 and not (old and old.is_file):
        notes.append("executable")
    return notes


def _diff(folder: Path, layer: Path, change: Change, masker: Masker) -> str:
    """Its hunks, in the unified format."""
    old = _lines(folder, change.path, change.old, masker)
    new = _lines(layer, change.path, change.new, masker)
    hunks = list(difflib.unified_diff(old, new))[2:]
    unended = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + unended for line in hunks)


def _lines(root: Path, path: str, stamp: Stamp | None, masker: Masker) -> list[str]:
    if stamp is None or not stamp.is_file:
        return []
    try:
        with open_file(root, path) as file:
            content = file.read(MAX_COMPARED_BYTES + 1)
    except OSError as error:
        raise _NoDiff(f"can't be compared: {error.strerror}") from error
    if b"\0" in content:
        raise _NoDiff(f"binary, {stamp.size:,} bytes")
    if len(content) > MAX_COMPARED_BYTES:
        raise _NoDiff(f"too long to compare, {stamp.size:,} bytes")
    *ended, rest = masker.mask_text(content.decode(errors="backslashreplace")).split("\n")
    return [f"{line}\n" for line in ended] + [rest] * bool(rest)


def _printable(text: str) -> str:
    """A name with a line break in it must not pass for two lines of the list."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
