"""`archon plugin`."""

import gc
import logging
import sys
from pathlib import Path

import asyncclick as click

from archond.notices.plugins import SHIPPED
from archond.operations.base import Nothing
from archond.operations.notices import plugins
from cli.support.calls import call_here, call_here_on_trio
from cli.support.commands import Group
from cli.support.invocation import flags
from cli.support.output import note, print_json, print_table, say

plugin = Group("plugin", "Manage chat plugins.")


@plugin.command()
@click.argument("path", type=click.Path(path_type=Path))
def add(path: Path) -> None:
    """Install a plugin's executable, or a folder with it and its archon-plugin.json."""
    added = call_here_on_trio(plugins.add_plugin, plugins.AddPlugin(str(flags.folder / path)))
    if flags.json:
        print_json(added)
        return
    say(f"Installed {added.id} {added.version}.")
    note(added.note or f"Give it a route with `platform: {added.platform}` in attentionNotices.")


@plugin.command("list")
def list_plugins() -> None:
    """List the shipped and the installed plugins."""
    found = call_here(plugins.list_plugins, Nothing())
    if flags.json:
        print_json(found)
        return
    print_table(
        ("ID", "PLATFORM", "VERSION", "ALLOWLIST", "NOTE"),
        [(each.id, each.platform, each.version, each.allowlist, each.note) for each in found],
    )


@plugin.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove an installed plugin, by its id or its platform."""
    removed = call_here(plugins.remove_plugin, plugins.NamedPlugin(name))
    print_json(removed) if flags.json else say(f"Removed {removed.name}.")


@plugin.command(hidden=True)
@click.argument("platform", type=click.Choice(list(SHIPPED)))
def run(platform: str) -> None:
    """Be a shipped plugin, on standard input and output."""
    import trio

    from actors.notices.chat.serve import serve
    from archond.log import log_to

    gc.enable()
    log_to(sys.stderr, logging.WARNING)
    trio.run(serve, platform)
