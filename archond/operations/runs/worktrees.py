"""Listing the worktrees that runs have left, and removing those that are done with."""

import time
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from archond import clock
from archond.clock import DAY_SECONDS
from archond.errors import ArchonError
from archond.journal import listing
from archond.model.base import View
from archond.operations.base import Context, Nothing, Runtime, operation
from archond.workflow.workspace import worktree_removal


class CleanUp(View, frozen=True):
    days: Annotated[float, Meta(ge=0)] = 7
    dry_run: bool = False


class WorktreeView(View, frozen=True):
    project: str
    branch: str
    path: str
    last_used_at: clock.Timestamp
    state: worktree_removal.Holding | Literal["in_use", "unknown"]
    run_id: str | None = None
    """The live run that works in it."""
    error: str | None = None
    removed: bool = False
    """In a dry run, whether it would be."""


@operation("worktree.list", "admin")
async def list_worktrees(context: Context, request: Nothing) -> list[WorktreeView]:
    """This home's worktrees, and what each holds."""
    return await clean_worktrees(context.runtime, older_than_days=float("inf"))


@operation("worktree.clean_up", "admin")
async def clean_up(context: Context, request: CleanUp) -> list[WorktreeView]:
    """Remove worktrees that no run uses, and whose work is all committed and merged."""
    return await clean_worktrees(
        context.runtime, older_than_days=request.days, dry_run=request.dry_run
    )


async def clean_worktrees(
    runtime: Runtime, *, older_than_days: float, dry_run: bool = False
) -> list[WorktreeView]:
    """Give every worktree, marking those that were removed."""
    home, cutoff = runtime.home, time.time() - older_than_days * DAY_SECONDS
    projects = await runtime.read(listing.projects)
    worktrees = await runtime.offload(
        lambda: {
            w.path: w for project in projects for w in worktree_removal.worktrees_of(home, project)
        }
    )
    # In this order, a run that starts later is missed here, but is seen by `remove` as a new use.
    live = await runtime.read(lambda tx: listing.live(tx, home.id))

    def visit(found: worktree_removal.Found, run_id: str | None) -> WorktreeView:
        used_at = clock.stamp(found.used_at)
        view = WorktreeView(found.project, found.branch, str(found.path), used_at, "in_use", run_id)
        if run_id:
            return view
        try:
            state = worktree_removal.holding(home, found)
            due = state == "merged" and found.used_at <= cutoff
            return replace(
                view, state=state, removed=due and (dry_run or worktree_removal.remove(home, found))
            )
        except (ArchonError, OSError) as error:
            return replace(view, state="unknown", error=str(error))

    def visit_all() -> list[WorktreeView]:
        users = {
            folder: run.id
            for run in live
            for place in {Path(run.plan.working_path), Path(run.plan.cwd)}
            for folder in (place, *place.parents)
        }
        return [visit(found, users.get(path)) for path, found in worktrees.items()]

    return await runtime.offload(visit_all)
