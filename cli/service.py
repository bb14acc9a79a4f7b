"""`archon service`."""

import os

import asyncclick as click

from archond.errors import Invalid
from archond.operations.admin.service import InstallService, install_service, remove_service
from archond.operations.base import Nothing
from cli.support.calls import call_here
from cli.support.commands import Group, flags
from cli.support.output import note, print_facts, print_json, say

service = Group("service", "Run the daemon under systemd or launchd.")


@service.command()
@click.option("--system", is_flag=True, help="Start at boot, still as you. It calls sudo.")
@click.option("--dry-run", is_flag=True, help="Print the unit or the plist, and change nothing.")
def install(system: bool, dry_run: bool) -> None:
    """Start the daemon now and from now on. Run it again after an upgrade, to restart."""
    if os.environ.get("SUDO_USER") and not os.geteuid() and not dry_run:
        raise Invalid(
            "Under sudo, the daemon and all of its steps would run as root",
            hint="leave out sudo, which --system calls by itself; for root, unset SUDO_USER",
        )
    done = call_here(install_service, InstallService(system, dry_run))
    if flags.json:
        print_json(done)
    elif dry_run:
        note(f"# {done.file}")
        print(done.text, end="")
    else:
        copied = f" (added {', '.join(done.copied)})" if done.copied else ""
        print_facts({"started": done.file, "variables": done.env_file + copied, "log": done.logs})
        if done.stops_at_logout:
            note(f"Warning: it runs only while you are logged in. To fix: {done.stops_at_logout}.")


@service.command()
def remove() -> None:
    """Stop the daemon and delete its service. The home stays, and detached runs go on."""
    done = call_here(remove_service, Nothing())
    print_json(done) if flags.json else say(f"Removed {done.file}.")
