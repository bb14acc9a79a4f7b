"""`archon user`, and `trigger whoami`."""

import asyncclick as click

from archond.config.home import cli_identity
from archond.model.user import Role
from archond.operations.admin import users
from archond.operations.base import Nothing
from cli.support.calls import call
from cli.support.commands import Group, command
from cli.support.invocation import flags
from cli.support.output import json_when_piped, print_facts, print_json, say

user = Group("user", "Manage users, roles and identities.")
_ROLE = click.Choice(["admin", "member"])


@user.command()
@click.argument("name")
@click.option("--id", "user_id", help="The UUID that Archon's files name as runAsUserId.")
@click.option("--role", type=_ROLE, default="member", show_default=True)
def add(name: str, user_id: str | None, role: Role) -> None:
    """Add a user, and print their id."""
    added = call(users.add_user, users.AddUser(name, user_id, role))
    print_json(added) if flags.json else say(added.id)


@user.command("list")
def list_users() -> None:
    """List users, separated by tabs."""
    found = call(users.list_users, Nothing())
    if flags.json:
        print_json(found)
        return
    say("ID\tROLE\tDISPLAY NAME\tIDENTITIES")
    for each in found:
        cells = (each.id, each.role, each.display_name, ", ".join(each.identities))
        say("\t".join(" ".join(cell.split()) for cell in cells))


@user.command()
@click.argument("user_id")
@click.argument("role", type=_ROLE)
def role(user_id: str, role: Role) -> None:
    """Make a user an admin or a member."""
    changed = call(users.set_role, users.SetRole(user_id, role))
    print_json(changed) if flags.json else say(f"{changed.display_name} is now {changed.role}.")


@user.command()
@click.argument("user_id")
@click.argument("identity", metavar="PLATFORM:ID")
@click.option("--move", is_flag=True, help="Take the identity from the user who has it.")
def link(user_id: str, identity: str, move: bool) -> None:
    """Let an identity such as slack:U123 act as a user."""
    linked = call(users.link_user, users.LinkUser(user_id, identity, move))
    print_json(linked) if flags.json else say(f"{identity} now acts as {linked.display_name}.")


@command()
def whoami() -> None:
    """Print your user id, for runAsUserId in Archon's files."""
    me = call(users.whoami, users.Identify(cli_identity()))
    if json_when_piped():
        print_json(me)
    else:
        print_facts({"runAsUserId": me.run_as_user_id, "cliIdentity": me.cli_identity})
