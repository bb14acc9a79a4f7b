"""`archon open` and `archon token`."""

import sys
from urllib.parse import urlsplit

import asyncclick as click

from archond.config.console import is_loopback
from archond.config.home import cli_identity
from archond.model.credential import Scope
from archond.operations.admin import access
from archond.operations.base import Nothing
from cli.support.calls import call
from cli.support.commands import Group, command
from cli.support.invocation import flags
from cli.support.output import ago, note, print_json, print_table, say

token = Group("token", "Manage API tokens, and the sessions of signed-in browsers.")

_USER = click.option("--user", "user_id", metavar="ID", help="For this user, and not for you.")
_READ_ONLY = click.option("--read-only", is_flag=True, help="It can look, and change nothing.")


@command("open")
@_USER
@_READ_ONLY
@click.option("--local", is_flag=True, help="Lead to this machine's port, not to publicUrl.")
@click.option(
    "--qr/--no-qr", default=None, help="Default: on a terminal, if a phone can reach the link."
)
def open_console(user_id: str | None, read_only: bool, local: bool, qr: bool | None) -> None:
    """Print a link that signs one browser in to the console, within ten minutes."""
    asked = access.MakeLink(
        cli_identity=cli_identity(), user_id=user_id, scope=_scope(read_only), local=local
    )
    link = call(access.make_link, asked)
    if flags.json:
        print_json(link)
        return
    is_local = is_loopback(urlsplit(link.url).hostname or "")
    if qr or (qr is None and sys.stdout.isatty() and not is_local):
        _print_qr_code(link.url)
    say(link.url)
    note(f"It signs one browser in as {link.user}, within {access.LINK_SECONDS // 60} minutes.")
    if is_local and not local:
        note("For a QR code that a phone can use, set publicUrl in config.yaml.")


@token.command()
@click.argument("name")
@_USER
@_READ_ONLY
@click.option("--expires", metavar="DURATION", help="Such as 90d. Default: never.")
def create(name: str, user_id: str | None, read_only: bool, expires: str | None) -> None:
    """Create a token, and print it this once."""
    asked = access.CreateToken(
        cli_identity=cli_identity(),
        user_id=user_id,
        scope=_scope(read_only),
        name=name,
        expires=expires,
    )
    issued = call(access.create_token, asked)
    if flags.json:
        print_json(issued)
        return
    say(issued.secret)
    note("Send it as `Authorization: Bearer TOKEN`. It can't be shown again.")


@token.command("list")
def list_tokens() -> None:
    """List tokens, sessions and unused sign-in links."""
    found = call(access.list_credentials, Nothing())
    if flags.json:
        print_json(found)
        return
    print_table(
        ("ID", "KIND", "NAME", "SCOPE", "USER", "LAST USED", "EXPIRES"),
        (
            (
                *(each.id[:8], each.kind, each.name, each.scope, each.user_id),
                ago(each.last_used_at) if each.last_used_at else "never",
                each.expires_at or "never",
            )
            for each in found
        ),
        empty="There are none. Create one with `archon token create NAME`.",
    )


@token.command()
@click.argument("name", metavar="NAME_OR_ID")
def revoke(name: str) -> None:
    """End a token, or sign a browser out."""
    ended = call(access.revoke, access.Revoke(name))
    print_json(ended) if flags.json else say(f"Revoked the {ended.kind} {ended.name or ended.id}.")


def _scope(read_only: bool) -> Scope:
    return "read" if read_only else "full"


def _print_qr_code(url: str) -> None:
    import segno

    # The blocks are the code's light modules, so they must be light whatever the theme.
    print("\x1b[97;40m", end="")
    segno.make(url, error="l").terminal(compact=True, border=2)
    print("\x1b[0m", end="")
