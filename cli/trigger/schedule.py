"""`trigger schedule`: having launchd or systemd fire one of Archon's JSON trigger files."""

import os
import time
from pathlib import Path

import asyncclick as click

from archond.config.files import read_json
from archond.operations.triggers import native_schedules
from archond.operations.triggers.fire_file import FireFile
from archond.system.native_schedules import take_turn
from cli.support.calls import call_here
from cli.support.commands import Group
from cli.support.options import FILE
from cli.support.output import json_when_piped, print_json, say

schedule = Group("schedule", "Have launchd or systemd repeat `trigger fire --config`.")

_config = click.option("--config", type=FILE, required=True, help="A JSON file.")


@schedule.command()
@_config
def install(config: Path) -> None:
    """Install a job that fires the file's binding at its interval."""
    done = call_here(native_schedules.install_schedule, _request(config))
    print_json(done) if json_when_piped() else say(f"Scheduled {done.binding_id}.")


@schedule.command()
@_config
def remove(config: Path) -> None:
    """Remove the file's job. Work that it has already asked for stays."""
    done = call_here(native_schedules.remove_schedule, _request(config))
    print_json(done) if json_when_piped() else say(f"{done.binding_id} is no longer scheduled.")


@schedule.command(hidden=True)
@click.argument("stamp", type=FILE)
@click.argument("seconds", type=click.IntRange(min=1))
@click.argument("argv", nargs=-1, required=True)
def tick(stamp: Path, seconds: int, argv: tuple[str, ...]) -> None:
    """Become the command, if its interval has passed."""
    if take_turn(stamp, seconds, time.time()):
        os.execv(argv[0], argv)


def _request(config: Path) -> native_schedules.NativeSchedule:
    return native_schedules.NativeSchedule(str(config.absolute()), read_json(config, FireFile))
