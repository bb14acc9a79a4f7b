"""`archon prune`."""

import gc

import asyncclick as click

from archond.operations.admin import retention
from cli.support.calls import call_here, home
from cli.support.commands import command, flags
from cli.support.output import print_json, say


@command()
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
def prune(dry_run: bool) -> None:
    """Delete what [retention] no longer keeps. A running daemon also does so by itself."""
    gc.enable()
    done = call_here(retention.prune, retention.Prune(dry_run))
    if flags.json:
        print_json(done)
    elif not done.configured:
        say(f"Nothing is deleted, as {home().triggers} has no [retention].")
    else:
        say(
            f"{'Would delete' if dry_run else 'Deleted'} {done.runs:,} runs with"
            f" {done.file_bytes / 1e6:,.1f} MB of logs and artifacts, {done.receipts:,} receipts,"
            f" {done.sources:,} captured workflows and {len(done.worktrees):,} worktrees."
        )
        for path in done.worktrees:
            say(f"  {path}")
