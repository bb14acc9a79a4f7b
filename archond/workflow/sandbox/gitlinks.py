"""The folders that git's index names as submodules, and that are not checked out. Blocking.

Even `git status` runs git in such a folder once it has a `.git`, with whatever settings that has.
So the agent must not put one there while its turn lasts. It gets a stand-in for the folder, in
which it can check the submodule out, and whose files move to the real one afterwards.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from archond.errors import Invalid
from archond.model.base import new_id
from archond.system import platform
from archond.workflow.sandbox.access import Access, Loan, made
from archond.workflow.sandbox.traps import Trap, is_git, set_aside, unlock


def cover(places: Iterable[Path], access: Access, folder: Path) -> list[Loan]:
    """The stand-ins, made in the turn's own `folder`. A place that has files is only read."""
    stand_ins = []
    for number, place in enumerate(places):
        _require_folder(place)
        if platform.HAS_NAMESPACES and not any(place.iterdir()):
            stand_ins.append(Loan(made(folder / f"gitlink-{number}"), place, writable=True))
        else:
            access.readable.append(place)
    access.loans += stand_ins
    return stand_ins


def move_in(stand_in: Loan) -> list[Trap]:
    """Its `.git` is set aside first. Raises Invalid, and keeps the files, if they can't move."""
    source, place = stand_in.source, stand_in.target
    if not source.exists():
        return []  # An earlier try has kept them.
    try:
        unlock(source)
        if not (entries := list(source.iterdir())):
            return []
        _require_folder(place)
        if any(place.iterdir()):
            raise Invalid("something else has filled it")
        traps = [set_aside(entry) for entry in entries if is_git(entry.name)]
        for entry in list(source.iterdir()):
            unlock(entry)
            shutil.move(entry, place / entry.name)
    except (Invalid, OSError) as error:
        kept = source.rename(source.parent.with_name(f"submodule-{new_id()[:8]}"))
        problem = f"Can't write to {place}: {error}. The agent's files are in {kept}"
        raise Invalid(problem) from error
    return [Trap(*(place / path.relative_to(source) for path in trap)) for trap in traps]


def _require_folder(place: Path) -> None:
    """Only a folder can be covered. An empty one is what git itself leaves at such a path."""
    if Path(os.path.realpath(place)) != place or (place.exists() and not place.is_dir()):
        raise Invalid(
            f"Git's index has a submodule at {place}, and a link or a file is in its way",
            hint="stage that change, or undo it",
        )
    place.mkdir(parents=True, exist_ok=True)
