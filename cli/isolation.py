"""`archon isolation`."""

import math
import sys

import asyncclick as click

from archond.errors import Invalid
from archond.operations.base import Nothing
from archond.operations.runs.worktrees import CleanUp, WorktreeView, clean_up, list_worktrees
from cli.support.calls import call
from cli.support.commands import Group
from cli.support.invocation import flags
from cli.support.output import ago, note, print_json, print_table, say

isolation = Group("isolation", "List and clean up worktrees.")


@isolation.command("list")
def list_all() -> None:
    """List the worktrees that runs have left, and what each holds."""
    worktrees = call(list_worktrees, Nothing())
    if flags.json:
        print_json({"worktrees": worktrees})
        return
    rows = [(each.branch, each.state, ago(each.last_used_at), each.path) for each in worktrees]
    print_table(("BRANCH", "STATE", "USED", "PATH"), rows, empty="No run has left a worktree.")
    _explain(worktrees)


@isolation.command()
@click.argument("days", type=click.FloatRange(min=0), required=False)
@click.option("--merged", is_flag=True, help="However recently they were used.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def cleanup(days: float | None, merged: bool, dry_run: bool) -> None:
    """Remove merged worktrees that no run has opened for DAYS (7).

    One with uncommitted or unmerged work, or that a live run uses, always stays.
    """
    if days is None:
        days = 0 if merged else CleanUp().days
    if not math.isfinite(days):
        raise Invalid(f"{days} is not a number of days")
    worktrees = call(clean_up, CleanUp(days, dry_run))
    failed = any(each.error for each in worktrees)
    if flags.json:
        print_json({"ok": not failed, "dryRun": dry_run, "worktrees": worktrees})
    else:
        for each in worktrees:
            why = f"used {ago(each.last_used_at)}" if each.state == "merged" else each.state
            removed = "Would remove" if dry_run else "Removed"
            say(f"{removed} {each.path}" if each.removed else f"Kept {each.path} ({why})")
        if not worktrees:
            note("No run has left a worktree.")
        _explain(worktrees)
    if failed:
        sys.exit(1)


def _explain(worktrees: list[WorktreeView]) -> None:
    for each in worktrees:
        if each.error:
            note(each.error)
