"""Agents that a trigger starts get a worktree, and not the folder in which a person works."""

from functools import partial
from pathlib import Path
from typing import Any

from archond.blocking.jobs import Reach
from archond.blocking.waiting import look_at
from archond.config.home import Home
from archond.errors import ArchonError, Hung
from archond.model.base import new_id
from archond.model.binding import DefaultIsolation
from archond.operations.base import Runtime, own_host
from archond.triggers.interface import KeyChanges


async def default_isolation(runtime: Runtime, old: dict[str, Any], given: KeyChanges) -> KeyChanges:
    """What to add to the keys `given` for the binding `old`. Only a newly named workflow counts."""
    table = old | given
    workflow, cwd = given.get("workflow"), table.get("cwd")
    is_open = "isolation" not in table and table.get("host") in (None, own_host(runtime))
    is_named = isinstance(workflow, str) and workflow != old.get("workflow")
    if not (is_open and is_named and isinstance(cwd, str)):
        return {}
    wanted = await look_at(
        Reach(str(cwd), ("isolation", workflow)),
        partial(_wants_worktree, runtime.home, str(cwd), str(workflow)),
    )
    return {"isolation": {"kind": "worktree"}} if wanted else {}


def _wants_worktree(home: Home, cwd: str, name: str) -> bool:
    from archond.workflow.preparation import capture
    from archond.workflow.workspace.placement import decide_placement

    try:
        folder = str(Path(cwd).expanduser())
        captured = capture(home, folder, name)
        workflow = captured.workflow
        if not captured.uses_agents or workflow.container.enabled:
            return False
        placement = decide_placement(
            home,
            DefaultIsolation(),
            cwd=folder,
            workflow_name=workflow.name,
            run_id=new_id(),
            worktree_enabled=workflow.worktree.enabled,
            mutates_checkout=workflow.mutates_checkout,
        )
    except Hung:
        raise
    except (ArchonError, OSError, ValueError, RuntimeError):
        return False  # The check of the file, or the trigger's status, says what is wrong.
    return placement.worktree is not None
