"""Users, their roles and their identities."""

import re

from archond.errors import Invalid
from archond.journal import users
from archond.journal.transaction import Transaction
from archond.model.base import Name, View, new_id
from archond.model.user import Role, User
from archond.operations.base import Context, Nothing, operation


class Identify(View, frozen=True):
    cli_identity: Name


class Whoami(View, frozen=True):
    run_as_user_id: str
    cli_identity: str


class AddUser(View, frozen=True):
    name: Name
    id: str | None = None
    role: Role = "member"


class SetRole(View, frozen=True):
    id: str
    role: Role


class LinkUser(View, frozen=True):
    id: str
    identity: Name
    move: bool = False


class UserView(View, frozen=True):
    id: str
    role: Role
    display_name: str
    identities: list[str]


@operation("user.identify", "operator")
async def whoami(context: Context, request: Identify) -> Whoami:
    """The user behind the local command, created on first sight."""
    user = await context.runtime.commit(
        lambda tx: users.find_or_add(tx, "cli", request.cli_identity)
    )
    return Whoami(user.id, request.cli_identity)


@operation("user.add", "admin")
async def add_user(context: Context, request: AddUser) -> User:
    """Add a user, perhaps under the id that existing bindings name."""
    if request.id and not re.fullmatch(
        r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", request.id
    ):
        raise Invalid(f"{request.id!r} is not a UUID")
    user = User(request.id or new_id(), request.role, request.name)
    return await context.runtime.commit(lambda tx: users.add(tx, user))


@operation("user.list", "admin")
async def list_users(context: Context, request: Nothing) -> list[UserView]:
    """Every user, with their identities."""

    def everyone(tx: Transaction) -> list[UserView]:
        views = {u.id: UserView(u.id, u.role, u.display_name, []) for u in users.everyone(tx)}
        for user_id, identity in users.identities(tx):
            views[user_id].identities.append(identity)
        return list(views.values())

    return await context.runtime.read(everyone)


@operation("user.set_role", "admin")
async def set_role(context: Context, request: SetRole) -> User:
    """Make a user an admin or a member."""
    return await context.runtime.commit(
        lambda tx: users.set_role(tx, users.named(tx, request.id).id, request.role)
    )


@operation("user.link", "admin")
async def link_user(context: Context, request: LinkUser) -> User:
    """Let an identity on another platform act as a user."""
    platform, _, name = request.identity.partition(":")
    if not (platform and name):
        raise Invalid(f"{request.identity!r} is no identity", hint="write it like slack:U123")

    def link(tx: Transaction) -> User:
        user = users.named(tx, request.id)
        users.link(tx, user.id, platform, name, move=request.move)
        return user

    return await context.runtime.commit(link)
