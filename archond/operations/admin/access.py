"""Handing out and revoking sign-in links and tokens, which only the operator does."""

from archond.clock import Timestamp
from archond.config.console import console_url
from archond.errors import Invalid, NotFound, Unavailable
from archond.journal import credentials, users
from archond.journal.transaction import Transaction
from archond.model.base import Name, View
from archond.model.credential import AccessCredential, Issued, Scope
from archond.model.duration import asked_seconds
from archond.model.user import Role, User
from archond.operations.base import Context, Nothing, operation

LINK_SECONDS = 10 * 60


class Grant(View, frozen=True, kw_only=True):
    cli_identity: Name
    user_id: str | None = None
    """Who it is for, if not the user of the local command."""
    scope: Scope = "full"


class MakeLink(Grant, frozen=True, kw_only=True):
    local: bool = False
    """Lead to the listener itself, even if there is a public URL."""


class SignInLink(View, frozen=True):
    url: str
    user: str
    expires_at: Timestamp | None


class CreateToken(Grant, frozen=True, kw_only=True):
    name: Name
    expires: str | None = None


class Revoke(View, frozen=True):
    name: Name
    """A token's name, or the id of any credential, or the start of one."""


class Me(View, frozen=True):
    user_id: str | None
    name: str
    role: Role
    read_only: bool


@operation("access.make_link", "operator")
async def make_link(context: Context, request: MakeLink) -> SignInLink:
    """A link that signs one browser in."""
    runtime = context.runtime
    if (address := runtime.addresses.get("console")) is None:
        hint = "see `archon status`" if runtime.is_daemon else "start it with `archon serve`"
        raise Unavailable("The console is not running", hint=hint)
    base = console_url(runtime.home, address, local=request.local)

    def issue(tx: Transaction) -> SignInLink:
        user = _grantee(tx, request)
        link = credentials.issue(tx, "link", "", user.id, request.scope, LINK_SECONDS)
        # Browsers send no fragment, so no proxy logs the secret and no link preview spends it.
        return SignInLink(
            f"{base}/sign-in#{link.secret}", user.display_name, link.credential.expires_at
        )

    return await runtime.commit(issue)


@operation("access.create_token", "operator")
async def create_token(context: Context, request: CreateToken) -> Issued:
    """A token for a script, with its user's rights or only the right to read."""
    lifetime = asked_seconds("--expires", request.expires)
    return await context.runtime.commit(
        lambda tx: credentials.issue(
            tx, "token", request.name, _grantee(tx, request).id, request.scope, lifetime
        )
    )


@operation("access.list", "operator")
async def list_credentials(context: Context, request: Nothing) -> list[AccessCredential]:
    """The tokens, sessions and unused links that are still good."""
    return await context.runtime.read(credentials.current)


@operation("access.revoke", "operator")
async def revoke(context: Context, request: Revoke) -> AccessCredential:
    """End a token, session or link at once, with the pushes that it subscribed to."""

    def end(tx: Transaction) -> AccessCredential:
        current = credentials.current(tx)
        named = [each for each in current if each.kind == "token" and each.name == request.name]
        found = named or [each for each in current if each.id.startswith(request.name)]
        if not found:
            raise NotFound(f"No token is called {request.name!r}", hint="see `archon token list`")
        if len(found) > 1:
            raise Invalid(f"Several ids start with {request.name!r}", hint="give more of the id")
        credentials.revoke(tx, found[0].id)
        return found[0]

    return await context.runtime.commit(end)


@operation("access.me", "read")
async def me(context: Context, request: Nothing) -> Me:
    """Who the caller is."""
    caller, name = context.caller, "operator"
    if user_id := caller.user_id:
        name = (await context.runtime.read(lambda tx: users.get(tx, user_id))).display_name
    return Me(caller.user_id, name, caller.role, caller.read_only)


def _grantee(tx: Transaction, grant: Grant) -> User:
    if grant.user_id:
        return users.named(tx, grant.user_id)
    return users.find_or_add(tx, "cli", grant.cli_identity)
