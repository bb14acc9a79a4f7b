"""`archon init`."""

import os

import asyncclick as click

from archond.operations.triggers import definitions
from cli.support.calls import call
from cli.support.commands import command
from cli.support.output import json_when_piped, note, print_facts, print_json


@command()
@click.option("--host", help="This host's name. At first, that of the machine.")
@click.option("--path", help="The PATH of the bindings' steps. At first, that of this shell.")
@click.option("--webhook/--no-webhook", default=None, help="Let webhook triggers open their port.")
@click.option("--webhook-port", type=click.IntRange(0, 65_535))
def init(
    host: str | None, path: str | None, webhook: bool | None, webhook_port: int | None
) -> None:
    """Write this machine's triggers.toml. Whatever it already says stays, unless it is named."""
    done = call(definitions.init, definitions.Init(shell_path(), host, path, webhook, webhook_port))
    if json_when_piped():
        print_json(done)
        return
    webhooks = "allowed" if done.webhook else "off"
    print_facts({"file": done.file, "host": done.host, "path": done.path, "webhooks": webhooks})
    note("\nNext: archon trigger set NAME --run COMMAND --cron '30 3 * * *' --enable")


def shell_path() -> str:
    return os.environ.get("PATH") or os.defpath


def machine_zone() -> str | None:
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name()
    except (LookupError, ValueError, OSError):
        return None
