"""`archon init`, `doctor`, `completion` and `service`: setting archond up on a machine.

Each imports its operation when called, since they need different and large parts of the library.
"""

import os
import sys

import asyncclick as click

from archond import __version__
from archond.errors import Invalid
from archond.operations.base import Nothing
from cli.support.calls import call, call_here
from cli.support.commands import Group, command
from cli.support.invocation import flags, shell_path
from cli.support.output import json_when_piped, note, print_facts, print_json, say


@command()
@click.option("--host", help="This host's name. At first, that of the machine.")
@click.option("--path", help="The PATH that jobs get. At first, that of this shell.")
@click.option("--webhook/--no-webhook", default=None, help="Let webhook triggers open their port.")
@click.option("--webhook-port", type=click.IntRange(0, 65_535))
def init(
    host: str | None, path: str | None, webhook: bool | None, webhook_port: int | None
) -> None:
    """Write this machine's triggers.toml. Whatever it already says stays, unless it is named."""
    from archond.operations.triggers import definitions

    done = call(definitions.init, definitions.Init(shell_path(), host, path, webhook, webhook_port))
    if json_when_piped():
        print_json(done)
        return
    webhooks = "allowed" if done.webhook else "off"
    print_facts({"file": done.file, "host": done.host, "path": done.path, "webhooks": webhooks})
    note("\nNext: archon trigger set NAME --run COMMAND --cron '30 3 * * *' --enable")


_MARKS = {"error": "✗", "warning": "!", "note": "-"}


@command()
def doctor() -> None:
    """Check this installation, and say how to fix it. Exits with 1 if something can't work."""
    from archond.operations.admin.doctor import Examine, examine
    from archond.system import program

    report = call(examine, Examine(__version__, str(program.started_as()), shell_path()))
    if flags.json:
        print_json(report)
    else:
        width = max(len(area.name) for area in report.areas)
        for area in report.areas:
            if not area.findings and not flags.quiet:
                say(f"✓ {area.name}")
            for finding in area.findings:
                say(f"{_MARKS[finding.level]} {area.name:{width}}  {finding.message}")
                if finding.fix:
                    say(f"  {'':{width}}  Fix: {finding.fix}")
    sys.exit(0 if report.ok else 1)


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell.

    For bash, put `eval "$(archon completion bash)"` in ~/.bashrc.
    """
    from asyncclick.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    print(completer(context.find_root().command, {}, "archon", "_ARCHON_COMPLETE").source())


service = Group("service", "Run the daemon under systemd or launchd.")


@service.command()
@click.option("--system", is_flag=True, help="Start at boot, still as you. It calls sudo.")
@click.option("--dry-run", is_flag=True, help="Print the unit or the plist, and change nothing.")
def install(system: bool, dry_run: bool) -> None:
    """Start the daemon now and from now on. Run it again after an upgrade, to restart."""
    from archond.operations.admin.service import InstallService, install_service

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
    from archond.operations.admin.service import remove_service

    done = call_here(remove_service, Nothing())
    print_json(done) if flags.json else say(f"Removed {done.file}.")
