"""`archon backup` and `archon restore`."""

from pathlib import Path

import asyncclick as click

from cli.support.calls import call_here, home
from cli.support.commands import command, flags
from cli.support.output import note, print_json, say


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


@command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Set the present journal and configuration aside.")
@click.option("--dry-run", is_flag=True, help="Only check the backup.")
def restore(path: Path, replace: bool, dry_run: bool) -> None:
    """Bring a backup back. The daemon must be stopped."""
    from archond.operations.admin import restore as restoring

    asked = restoring.Restore(str(flags.folder / path), replace, dry_run)
    done = call_here(restoring.restore, asked)
    if flags.json:
        print_json(done)
        return
    content = f"{done.runs:,} runs and {len(done.files):,} files, as of {done.backup.made_at}"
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
    if done.set_aside:
        say(f"What it replaced is in {done.set_aside}.")
