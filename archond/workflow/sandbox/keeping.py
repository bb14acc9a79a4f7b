"""What an agent wrote where it can't stay becomes an artifact of the run. Blocking."""

import filecmp
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from archond.model.base import new_id
from archond.text import some
from archond.workflow.sandbox import advice, private_home
from archond.workflow.sandbox.access import Access, Loan, Overlay
from archond.workflow.sandbox.git.traces import Traces
from archond.workflow.sandbox.snapshot import CopiedFile, TurnSnapshot
from archond.workflow.sandbox.traps import IGNORE_ALL, unlock


def held_back(
    overlay: Overlay, start: TurnSnapshot, traces: list[Traces], artifacts: Path
) -> Iterator[str]:
    """Keep the files that differ in a folder that is obeyed later, and say so.

    The operator may have edited it meanwhile, so what it held at the `start` is no change either.
    Nor is what git wrote there.
    """
    written = (
        Path(parent, name).relative_to(overlay.changes)
        for parent, _, names in os.walk(overlay.changes)
        for name in names
    )
    changed = [name for name in written if not _is_same(overlay, name, start)]
    if changed := _not_by_git(overlay, changed, traces):
        removed = [overlay.target / name for name in changed if _is_removal(overlay.changes / name)]
        steps = advice.removing(removed, "-rf")
        if kept := _keep(overlay.changes, changed, artifacts / f"held-{new_id()[:8]}"):
            steps.append(advice.command("cp", "-R", f"{kept}/.", overlay.target))
        way = f"{advice.shown(*steps)} accepts it; or " if steps else ""
        yield (
            f"The agent's change to {some([overlay.target / each for each in changed])} was held"
            f" back, since {overlay.target} is obeyed outside the sandbox ({way}add that folder to"
            " agents.writable)"
        )


def left_in(stand_in: Loan, access: Access, artifacts: Path) -> Iterator[str]:
    """Keep the documents in the stand-in for a hidden folder, and say so."""
    left = list(private_home.left_in(stand_in.source, stand_in.target, access))
    names = [each.relative_to(stand_in.target) for each in left]
    if left and (kept := _keep(stand_in.source, names, artifacts / f"kept-{new_id()[:8]}")):
        yield (
            f"The agent's {stand_in.target} is a private one, so {some(left)} is in {kept} instead"
            " (add its folder to agents.writable)"
        )


def _not_by_git(overlay: Overlay, names: list[Path], traces: list[Traces]) -> list[Path]:
    files = {name: _files_at(overlay, name) for name in names}
    written = {path: each for found in files.values() for path, each in found.items()}
    by_git = {path for each in traces for path in each.among(written)}
    return [name for name in names if not by_git.issuperset(files[name])]


def _files_at(overlay: Overlay, name: Path) -> dict[Path, Path | None]:
    """The real files that one change is about, each with what the agent had in its place."""
    written, original = overlay.changes / name, overlay.target / name
    if not _is_removal(written):
        return {original: written}
    below = TurnSnapshot.of([original]).entries
    return {
        path: None for path, each in below.items() if not each.is_folder or each.content is None
    }


def _is_same(overlay: Overlay, name: Path, start: TurnSnapshot) -> bool:
    written, original = overlay.changes / name, overlay.target / name
    if not (entry := CopiedFile.at(written)):
        return False
    before = start.entries.get(original)
    if _is_removal(written):
        was_empty = before and before.is_folder and _has_no_file(start, original)
        return was_empty or _has_no_file(TurnSnapshot.of([original]), original)
    if name == Path(".gitignore") and not before and entry.content == IGNORE_ALL.encode():
        return True  # Ours, in an empty folder.
    if entry.has_content_of(before) or entry.has_content_of(CopiedFile.at(original)):
        return True
    with suppress(OSError):  # It may be too large for an entry.
        return _is_plain(written) and filecmp.cmp(written, original, shallow=False)
    return False


def _has_no_file(snapshot: TurnSnapshot, top: Path) -> bool:
    entries = snapshot.below(top).values()
    return all(each.is_folder and each.content is not None for each in entries)


def _is_removal(written: Path) -> bool:
    """An overlay marks one with a device."""
    with suppress(OSError):
        return stat.S_ISCHR(written.lstat().st_mode)
    return False


def _is_plain(path: Path) -> bool:
    return stat.S_ISREG(path.lstat().st_mode)


def _keep(top: Path, names: list[Path], target: Path) -> Path | None:
    """Move the plain files among these, and give `target` if there were any.

    They are gathered beside `top`, since an agent that is still at work can write in the artifacts.
    """
    gathered = top.with_name(target.name)
    for name in names:
        unlock((top / name).parent)
        if _is_plain(top / name):
            (gathered / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).rename(gathered / name)
    return gathered.rename(target) if gathered.exists() else None
