"""`archon backup`, `restore`, `prune`, `store` and `home`: looking after what a home has stored.

Each imports its operation when called, since they need different and large parts of the library.
"""

import gc
from pathlib import Path

import asyncclick as click

from archond.operations.base import Nothing
from cli.support.calls import call_here, home
from cli.support.commands import Group, command
from cli.support.invocation import flags
from cli.support.options import FILE
from cli.support.output import note, print_json, say, with_local_times


@command()
@click.argument("path", type=click.Path(path_type=Path), default=".")
def backup(path: Path) -> None:
    """Copy the journal, keys and configuration to a new file, or into a folder.

    The daemon may be running. The file holds secrets, and only you can read it.
    """
    from archond.operations.admin.backup import BackUp, back_up

    made = call_here(back_up, BackUp(str(flags.folder / path)))
    print_json(made) if flags.json else say(made.path)
    for outside in made.left_out:
        note(f"Not included, as it is outside {home().path}: {outside}")
    for name in made.unreadable:
        note(f"Not included, as it can't be read: {home().path / name}", even_if_quiet=True)


@command("restore")
@click.argument("path", type=FILE)
@click.option("--replace", is_flag=True, help="Set the present journal and configuration aside.")
@click.option("--dry-run", is_flag=True, help="Only check the backup.")
def restore_backup(path: Path, replace: bool, dry_run: bool) -> None:
    """Bring a backup back. The daemon must be stopped."""
    from archond.operations.admin import restore

    asked = restore.Restore(str(flags.folder / path), replace, dry_run)
    done = call_here(restore.restore, asked)
    if flags.json:
        print_json(done)
        return
    made_at = with_local_times(done.backup.made_at)
    content = f"{done.runs:,} runs and {len(done.files):,} files, as of {made_at}"
    if dry_run:
        say(f"The backup is sound. It holds {content}.")
    elif done.journal == "kept":
        say(
            f"Restored {len(done.files):,} files. PostgreSQL still has the journal, which was kept."
        )
    else:
        say(f"Restored {content}.")
        if done.unfinished:
            say(
                f"{done.unfinished:,} requests and runs were unfinished then, and will go on. If"
                " they have run since, withdraw or cancel them before `archon serve`:"
                " see `archon resources`."
            )
    if done.backup.run_folders is None:
        say(
            f"A backup of {done.backup.version} has no artifacts, long outputs or $STATE_DIR."
            f" Unless {home().workspaces} still has them, cancel the runs that need them."
        )
    if done.url_changed:
        say(f"{home().dotenv} named another database, and now names this one.")
    if done.set_aside:
        say(f"What it replaced is in {done.set_aside}.")


@command()
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@click.option("--trust-clock", is_flag=True, help="Go by the clock even if it has jumped ahead.")
def prune(dry_run: bool, trust_clock: bool) -> None:
    """Delete what [retention] no longer keeps. A running daemon also does so by itself."""
    from archond.operations.admin import retention

    gc.enable()
    done = call_here(retention.prune, retention.Prune(dry_run, trust_clock))
    if flags.json:
        print_json(done)
    elif not done.configured:
        say(f"Nothing is deleted, as {home().triggers} has no [retention].")
    else:
        say(
            f"{'Would delete' if dry_run else 'Deleted'} {done.runs:,} runs with"
            f" {done.file_bytes / 1e6:,.1f} MB of logs and artifacts, {done.receipts:,} receipts,"
            f" {done.snapshots:,} workflow snapshots and {len(done.worktrees):,} worktrees."
        )
        for path in done.worktrees:
            say(f"  {path}")
        if done.as_of:
            note(
                f"The clock is far ahead of its last reading, so age was judged as of {done.as_of}."
                " If it is right, pass --trust-clock."
            )


store = Group("store", "Move the journal to PostgreSQL.")


@store.command()
def move() -> None:
    """Copy the SQLite journal to the empty database in DATABASE_URL, verify it, and use it."""
    from archond.operations.admin.store_move import move_store

    moved = call_here(move_store, Nothing())
    if flags.json:
        print_json(moved)
        return
    say(f"Copied and verified {sum(moved.rows.values()):,} rows in {len(moved.rows)} tables.")
    say(f"Every command now needs DATABASE_URL, so keep it in {home().dotenv}.")
    say(f"The SQLite journal is no longer used. It is kept as {moved.kept_as}.")


home_group = Group("home", "Say what a copy of a home is for.")


@home_group.command()
def adopt() -> None:
    """Make this copy the home. Its unfinished work goes on here, and the original is retired."""
    from archond.operations.admin.copies import adopt_home

    done = call_here(adopt_home, Nothing())
    print_json(done) if flags.json else say(f"{home().path} has taken over from {done.original}.")


@home_group.command()
def separate() -> None:
    """Make this copy a home of its own. Unfinished work is left to the original."""
    from archond.operations.admin.copies import separate_home

    done = call_here(separate_home, Nothing())
    if flags.json:
        print_json(done)
        return
    say(f"{home().path} is now a home of its own.")
    if done.dropped:
        say(
            f"{done.dropped:,} waiting requests and unfinished or failed runs are closed here,"
            f" and left to {done.original}."
        )
    say("Its enabled triggers fire as well as the original's, once `archon serve` runs.")
