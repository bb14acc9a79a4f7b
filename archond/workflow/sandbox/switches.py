"""Keeping a run off the branch that its checkout was switched to during a turn. Blocking.

That turn fails. Resumed as things are, the run would commit to the other branch, and push it.
"""

from pathlib import Path

from archond.errors import Invalid
from archond.workflow.sandbox import advice, saving
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.refs import spoken, switching_to

_SAVED = "switched.json"


def record(agents_path: Path, real: GitFolders, head: str) -> None:
    """`head` is the one that the run was on. The first stands."""
    saving.save({real.own: head} | _heads(agents_path), agents_path / _SAVED)


def require_undone(agents_path: Path, repositories: list[GitFolders]) -> None:
    if not (heads := _heads(agents_path)):
        return
    for real in repositories:
        if real.own in heads and (now := real.head()) != (then := heads[real.own]):
            raise Invalid(
                f"This run was on {spoken(then)}, and {real.top} has been switched to"
                f" {spoken(now)}",
                hint=f"go back with {advice.shown(switching_to(real, then))}, or start a new run",
            )
    (agents_path / _SAVED).unlink(missing_ok=True)


def _heads(agents_path: Path) -> dict[Path, str]:
    return saving.load(dict[Path, str], agents_path / _SAVED) or {}
