"""What becomes of each `.git` that a turn left in the run's folder. Blocking."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from archond.errors import Invalid
from archond.system.folders import discard
from archond.workflow.sandbox import advice
from archond.workflow.sandbox.git.pointers import reconnect
from archond.workflow.sandbox.git.rebuilding import rebuild, source_of
from archond.workflow.sandbox.git.view import GitView
from archond.workflow.sandbox.traps import Trap, hide_from_git, name_aside

_LIST = "repositories"


def of_the_run(agents_path: Path) -> list[Path]:
    """The nested ones that its agents made. They stay theirs, and are rebuilt after each turn."""
    with suppress(FileNotFoundError):
        return [*map(Path, os.fsdecode((agents_path / _LIST).read_bytes()).split("\0")[:-1])]
    return []


def keep(traps: list[Trap], views: list[GitView], working: Path, folder: Path) -> Iterator[str]:
    """Put a harmless repository in the place of each, and say what fell short.

    `folder` is the turn's own. What was set aside goes only if all that it held was kept.
    """
    moved = {view.real.common: view.files for view in views} | dict(traps)
    spent, worktrees = [], []
    for place, aside in traps:
        # The remotes of the run's own repository would open their hosts to the next turn.
        is_nested = place.parent != working
        try:
            if reconnect(place, aside, [view.real.common for view in views]):
                spent.append(aside.parent)
                continue
            source = source_of(place, aside, moved)
            if is_nested and os.path.lexists(source / "commondir"):
                worktrees.append(place.parent)
                continue
            notes = rebuild(source, place, folder, keeps_remotes=is_nested)
        except (Invalid, OSError) as error:
            yield (
                f"{place.parent} is no repository of its own any more: {error}."
                f" Its {place.name} is now {aside} ({advice.moving_back(aside, place)})"
            )
            continue
        if is_nested:
            with (folder.parent / _LIST).open("ab") as file:
                file.write(bytes(place) + b"\0")
        yield from (f"In {place.parent}: {note}" for note in notes)
        if notes or any(os.path.lexists(aside / name) for name in ("modules", "worktrees")):
            yield (
                f"The repository {place.parent} could be an agent's, and so was built anew from its"
                f" data. Its own {place.name} is now {aside}"
                f" ({advice.moving_back(aside, place, is_taken=True)})"
            )
        else:
            spent.append(aside.parent)
    for each in spent:
        discard(each)
    # Left where it is, git would take one for a part of the checkout around it.
    for each in sorted(worktrees, reverse=True):
        with suppress(FileNotFoundError):  # An agent beside this one has removed it.
            files = hide_from_git(each, name_aside(each, "ended"))
            yield f"The worktree {each} ended with the turn. Branches are kept, and so is {files}"
