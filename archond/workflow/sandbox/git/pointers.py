"""The `.git` of a submodule or a worktree: a file that names its git folder. Blocking."""

import os
from pathlib import Path

from archond.system.folders import append
from archond.workflow.workspace import git

_PREFIX = b"gitdir: "
_LONGEST = 4096


def named_by(place: Path, aside: Path) -> Path | None:
    """For the `.git` that was at `place` and is now `aside`, if it is such a file."""
    if aside.is_symlink() or not aside.is_file():
        return None
    with aside.open("rb") as file:
        named = os.fsdecode(file.read(_LONGEST).removeprefix(_PREFIX).strip())
    return Path(os.path.normpath(place.parent / named))


def reconnect(place: Path, aside: Path, commons: list[Path]) -> bool:
    """Write it anew if it was the operator who checked that out meanwhile, and say whether.

    Only theirs is named in return by a git folder within `commons`, which no agent can write.
    """
    target = named_by(place, aside)
    if not (target and any(map(target.is_relative_to, commons)) and os.path.isdir(target)):  # noqa: PTH112
        return False
    if (target / "gitdir").is_file():
        named, back = str(target), os.fsdecode((target / "gitdir").read_bytes().strip())
    else:
        named = os.path.relpath(target, place.parent)
        back = f"{git.ask(target, 'config', '--local', 'core.worktree')}/.git"
    if is_theirs := Path(os.path.normpath(target / back)) == place:
        append(place, _PREFIX + os.fsencode(named) + b"\n", is_new=True)
    return is_theirs
