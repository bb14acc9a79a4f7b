"""`archon import`."""

import subprocess
import sys
from pathlib import Path
from typing import get_args

import asyncclick as click

from archond.config.files import read_text
from archond.errors import ConfigError
from archond.importing.cron_machine import Dialect
from archond.operations.triggers import definitions, importing
from cli.support.calls import call_here
from cli.support.commands import Group
from cli.support.invocation import flags, machine_zone, shell_path
from cli.support.output import note, print_json, say

import_ = Group("import", "Turn a crontab or a hooks file into disabled triggers.")

_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_dry_run = click.option("--dry-run", is_flag=True, help="Report, and write nothing.")


@import_.command()
@click.argument("file", type=_FILE, required=False)
@click.option("--system", is_flag=True, help="Each job names its user, as in /etc/crontab.")
@click.option(
    "--dialect",
    type=click.Choice(get_args(Dialect)),
    help="The cron that it was written for, if not this machine's.",
)
@_dry_run
def crontab(file: Path | None, system: bool, dialect: Dialect | None, dry_run: bool) -> None:
    """Import the jobs of FILE, or of your own crontab. Exits with 2 if any is left out."""
    text = _own_crontab() if file is None else read_text(_named(file))
    system = system or (file is not None and _is_systems(file.absolute()))
    request = importing.ImportCrontab(text, machine_zone() or "UTC", system, dry_run, dialect)
    _conclude(
        call_here(importing.import_crontab, request),
        "Take each job out of the crontab as you `archon trigger enable` it, or it runs twice.",
    )


@import_.command()
@click.argument("file", type=_FILE)
@click.option("--drop-rules", is_flag=True, help="Also import hooks that lose a rule or a value.")
@_dry_run
def webhook(file: Path, drop_rules: bool, dry_run: bool) -> None:
    """Import adnanh/webhook's JSON or YAML. Exits with 2 if any hook is left out."""
    request = importing.ImportHooks(str(_named(file)), str(flags.folder), drop_rules, dry_run)
    _conclude(
        call_here(importing.import_hooks, request),
        "Next: `archon init --webhook`, then `archon trigger enable NAME` for each.",
    )


def _conclude(report: importing.Imported, advice: str) -> None:
    statuses = [entry.status for entry in report.entries]
    if has_written := "imported" in statuses and not report.dry_run:
        call_here(definitions.init, definitions.Init(shell_path()))
    if flags.json:
        print_json(report)
    else:
        for entry in report.entries:
            _print_outcome(entry)
        if "imported" in statuses:
            say("For all of them:")
            for text in report.differences:
                say(f"  note: {text}")
        verb = "Would write" if report.dry_run else "Wrote"
        say(f"{verb} {statuses.count('imported')} of {len(statuses)} to {report.file}, disabled.")
        if has_written:
            note(advice)
    sys.exit(2 if "left_out" in statuses else 0)


def _print_outcome(entry: importing.Outcome) -> None:
    became = {
        "imported": f"becomes {entry.trigger}",
        "present": f"is already {entry.trigger}",
        "left_out": "is LEFT OUT",
    }
    say(f"{entry.origin} {became[entry.status]}")
    for reason in entry.not_carried:
        say(f"  {'not carried over' if entry.status == 'left_out' else 'DROPPED'}: {reason}")
    for text in entry.notes:
        say(f"  note: {text}")


def _named(file: Path) -> Path:
    return Path("/dev/stdin") if file == Path("-") else file.absolute()


def _is_systems(file: Path) -> bool:
    return file == Path("/etc/crontab") or file.parent == Path("/etc/cron.d")


def _own_crontab() -> str:
    try:
        return subprocess.run(["crontab", "-l"], capture_output=True, text=True, check=True).stdout
    except (OSError, UnicodeError, subprocess.CalledProcessError) as error:
        why = getattr(error, "stderr", str(error)).strip()
        raise ConfigError(f"`crontab -l` failed: {why}", hint="name the file to import") from error
