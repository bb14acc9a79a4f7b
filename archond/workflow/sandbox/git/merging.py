"""Merging what the agent staged with what somebody else staged meanwhile. Blocking.

Both began with the same index, so it is a merge of three, path by path and without looking into
files. A path that only one side changed gets that side's entry, as does one that both changed
alike. Any other is a conflict, and so is a file of one side where the other has a folder.

Neither side's entry will do for a conflict. The agent's would lose what was staged, and the other
would undo the agent's commit with the next one. So it is left unmerged, as git leaves a conflict of
its own: both versions are kept, and git makes no commit until a person has chosen.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from archond.text import some
from archond.workflow.sandbox import advice
from archond.workflow.sandbox.git import index
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.index import Changes, Entries, IndexEntry


def merged(
    real: GitFolders, now: bytes, ours: Changes, theirs: Changes, committed: Changes
) -> tuple[bytes, dict[str, Entries]]:
    """The index `now`, which has `theirs`, with the agent's changes too; and the conflicts.

    `committed` is how HEAD moves.
    """
    # Unstaging puts the old HEAD's version there, which would be a revert under the new HEAD.
    unstaged = {
        p for p in theirs.keys() & committed.keys() if theirs[p].after == committed[p].before
    }
    wanted = {path: theirs[path].before for path in unstaged}
    theirs = {path: change for path, change in theirs.items() if path not in unstaged}
    wanted |= {path: change.after for path, change in ours.items() if path not in theirs}
    conflicts = {path for path in ours.keys() & theirs.keys() if ours[path] != theirs[path]}
    conflicts.update(_files_on_folders(ours, theirs), _files_on_folders(theirs, ours))
    for path in conflicts:
        began = (ours.get(path) or theirs[path]).before
        sides = (side[path].after if path in side else began for side in (ours, theirs))
        wanted[path] = _unmerged(began, *sides)
    return index.edited(real, now, wanted), {path: wanted[path] for path in conflicts}


def explain(top: Path, conflicts: dict[str, Entries]) -> str:
    theirs = {path for path, entries in conflicts.items() if any(e.stage == 3 for e in entries)}
    gone = conflicts.keys() - theirs
    back = advice.git_on(top, "update-index", "--force-remove", paths=gone, is_raw=True)
    back += advice.removing(top / path for path in gone if not (top / path).is_dir())
    back += advice.git_on(top, "checkout", "--theirs", paths=theirs)
    back += advice.git_on(top, "add", paths=theirs)
    return (
        f"The agent and something else staged different changes to {some(conflicts)}, which git now"
        f" shows as unmerged ({advice.shown(*advice.git_on(top, 'add', paths=conflicts))} takes the"
        f" files as they are; {advice.shown(*back)} brings back those that are not the agent's)"
    )


def _files_on_folders(one: Changes, other: Changes) -> Iterator[str]:
    """Each path of `one` that is below a file of `other`, and that file."""
    for path in (path for path, change in one.items() if change.after):
        for above in map(str, PurePosixPath(path).parents):
            if above in other and other[above].after:
                yield from (path, above)


def _unmerged(began: Entries, ours: Entries, theirs: Entries) -> Entries:
    """Git's stages 1 to 3. The agent's is "ours", as it is the one that HEAD may have."""
    if any(entry.stage for entry in theirs):
        return theirs  # A merge of their own is under way.
    return tuple(
        IndexEntry(entry.version, stage)
        for stage, side in enumerate((began, ours, theirs), start=1)
        for entry in side
        if entry.stage in (0, 2)
    )
