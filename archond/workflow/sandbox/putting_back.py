"""Putting back what was held, if it was replaced during a turn. Blocking.

Nobody can tell who wrote the new one: the operator, or the agent once its guard had lapsed. So it
is neither trusted nor lost. It moves to where git ignores it, and the old one returns from a
snapshot. That is done once for each turn, when its agent can no longer write: by its warden, or
else by whoever finds the warden gone.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archond.system.folders import locked
from archond.text import some
from archond.workflow.sandbox import advice, lapses, presence, saving
from archond.workflow.sandbox.access import made, within
from archond.workflow.sandbox.lapses import Premises
from archond.workflow.sandbox.snapshot import TurnSnapshot
from archond.workflow.sandbox.traps import name_aside, set_aside

_SNAPSHOT, _PROBLEMS, _DONE = "snapshot", "put-back.json", "put-back.done"
_Problems = list[tuple[Path, str]]


def take_snapshot(folder: Path, premises: Premises) -> None:
    """As the turn that has this folder begins."""
    if not premises.held:
        return
    with _unsettled(folder) as others:
        snapshot = TurnSnapshot.of(premises.held)
        # Where another turn's guard has lapsed, its agent may have written what was just read.
        for other in others:
            theirs = Premises.load(other)
            for path in theirs.unguarded() if theirs else ():
                inner = [each for each in premises.held if each.is_relative_to(path)]
                for top in [path] if within(path, premises.held) else inner:
                    snapshot.take_from(snapshot_in(other), top)
        snapshot.save(folder / _SNAPSHOT)
        _link(folder).unlink(missing_ok=True)
        _link(folder).symlink_to(os.path.relpath(folder.resolve(), _link(folder).parent))


def snapshot_in(folder: Path) -> TurnSnapshot:
    return TurnSnapshot.load(folder / _SNAPSHOT)


def put_back(folder: Path) -> list[str]:
    """After the turn that had this folder. Say what was put back, now or earlier."""
    if not (folder / _SNAPSHOT).exists():
        return []
    with _unsettled(folder):
        return _settle(folder)


def put_back_for_others(folder: Path) -> list[str]:
    """For the project's turns whose wardens died first, before this one reads what they left."""
    with _unsettled(folder) as others:
        return [
            f"After an earlier turn that was cut off: {problem}"
            for other in filter(presence.has_left, others)
            for problem in _settle(other)
        ]


@contextmanager
def _unsettled(folder: Path) -> Iterator[list[Path]]:
    """The folders of the project's turns that have yet to put back. None does so meanwhile."""
    with locked(links := made(_link(folder).parent)):
        for link in links.iterdir():
            if not link.exists():  # Its run was pruned.
                link.unlink()
        yield [link.resolve() for link in links.iterdir()]


def _link(folder: Path) -> Path:
    """In the project's output root, since its runs' folders may be too many to look through."""
    return folder.resolve().parents[2] / "turns" / folder.name


def _settle(folder: Path) -> list[str]:
    if not (folder / _DONE).exists() and (premises := Premises.load(folder)):
        if not premises.working.is_dir():
            return []  # While its disk is away, all in it would seem to be in order.
        # A crash may have come between moving the new one and writing the old one.
        cut_short = [path for path, _ in _problems(folder) if not os.path.lexists(path)]
        if suspects := [p for p in premises.held if p in cut_short or premises.was_replaced(p)]:
            snapshot = snapshot_in(folder)
            for path in suspects:
                _put_back_one(path, snapshot, premises.working, folder)
        (folder / _DONE).touch()
    _link(folder).unlink(missing_ok=True)
    return [problem for _, problem in _problems(folder)]


def _put_back_one(path: Path, snapshot: TurnSnapshot, working: Path, folder: Path) -> None:
    # If a folder above it was replaced too, the agent may have put a link there.
    above = [up for up in reversed(path.parents) if working in up.parents]
    new = next(filter(Path.is_symlink, above), path)
    if new == path and snapshot.matches(path):
        return
    try:
        if os.path.lexists(new):
            aside = name_aside(new)
            try:
                _record(folder, path, _explain(path, new, aside, snapshot))
            finally:
                set_aside(new, aside)
        path.parent.mkdir(parents=True, exist_ok=True)
        snapshot.write_back(path)
    except OSError as error:
        _record(
            folder, path, f"Putting {path} back failed: {error} (look it over before it is used)"
        )


def _explain(path: Path, new: Path, aside: Path, snapshot: TurnSnapshot) -> str:
    lacking = snapshot.left_out(path)
    if has_copy := path in snapshot.entries and path not in lacking:
        old = "The old one is back" + (f", without {some(lacking)}" if lacking else "")
    else:
        old = "No copy of the old one could be kept"
    return (
        f"The agent could have written to the new {new}. {old}. The new one is now {aside}, which"
        f" git ignores ({advice.moving_back(aside, new, is_taken=has_copy or new != path)})"
    )


def _record(folder: Path, path: Path, problem: str) -> None:
    lapses.record(folder, lapses.replaced(path))
    saving.save([*_problems(folder), (path, problem)], folder / _PROBLEMS)


def _problems(folder: Path) -> _Problems:
    return saving.load(_Problems, folder / _PROBLEMS) or []
