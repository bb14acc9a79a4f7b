"""Authenticating over HTTP: sign-in links, sessions, tokens, and users named by a trusted proxy.

Only the operator hands out credentials. The plain functions at the end are not operations: they
find out who the caller is, which every operation needs to know first.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from archond import clock
from archond.clock import Timestamp
from archond.config.console import console_url
from archond.errors import Invalid, NotFound, Unauthenticated, Unavailable
from archond.journal import credentials, routes, users
from archond.journal.transaction import Transaction
from archond.model.base import Name, View
from archond.model.credential import AccessCredential, Issued, Kind, Scope
from archond.model.duration import check_duration, duration
from archond.model.user import Caller, Role, User
from archond.operations.base import Context, Nothing, Runtime, operation

LINK_SECONDS = 10 * 60
SESSION_SECONDS = 30 * 86400
"""Since its last use."""
_NOTE_USE_EVERY = 5 * 60
"""So that reading pages is not writing to the journal."""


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
    try:
        check_duration("--expires", request.expires, "1s")
    except ValueError as error:
        raise Invalid(str(error)) from error
    lifetime = duration(request.expires) if request.expires else None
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


async def sign_in(
    runtime: Runtime, link_secret: str, browser: str, earlier: Sequence[str]
) -> Issued:
    """Exchange a sign-in link, which then stops working, for a session.

    `earlier` are the secrets of the sessions that this browser has. They end, and without a link
    the first of them is what is exchanged.
    """

    def usable(tx: Transaction) -> list[AccessCredential]:
        link, sessions = credentials.find(tx, "link", link_secret), _sessions(tx, earlier)
        if link or (sessions and not link_secret):
            return [link, *sessions] if link else sessions
        raise Unauthenticated(
            "That link has been used, or has expired", hint="run `archon open` for a new one"
        )

    def spend(tx: Transaction) -> Issued:
        spent = usable(tx)
        user_id, scope = spent[0].user_id, spent[0].scope
        session = credentials.issue(tx, "session", browser, user_id, scope, SESSION_SECONDS)
        for each in spent:
            if each.user_id == user_id and scope == "full":  # Its notices go on.
                for route_id in routes.of_credential(tx, each.id):
                    routes.tie(tx, route_id, session.credential.id)
            credentials.revoke(tx, each.id)
        return session

    await runtime.read(usable)  # A stranger's guesses never take the journal's write lock.
    return await runtime.commit(spend)


async def sign_out(runtime: Runtime, secrets: Sequence[str]) -> None:
    for session in await runtime.read(partial(_sessions, secrets=secrets)):
        await runtime.commit(partial(credentials.revoke, credential_id=session.id))


def _sessions(tx: Transaction, secrets: Sequence[str]) -> list[AccessCredential]:
    return [found for each in secrets if (found := credentials.find(tx, "session", each))]


async def holder_of(runtime: Runtime, kind: Kind, secret: str) -> Caller | None:
    """The caller that a secret stands for. The role is read each time, so a change acts at once."""

    def look(tx: Transaction) -> tuple[AccessCredential, User] | None:
        credential = credentials.find(tx, kind, secret)
        return (credential, users.get(tx, credential.user_id)) if credential else None

    if (found := await runtime.read(look)) is None:
        return None
    credential, user = found
    if (credential.last_used_at or "") < clock.stamp(time.time() - _NOTE_USE_EVERY):
        renew_for = SESSION_SECONDS if kind == "session" else None
        with suppress(Unavailable):  # A full disk is when one most needs to look.
            await runtime.commit(
                lambda tx: credentials.note_use(tx, credential, renew_for=renew_for)
            )
    via, token = ("api", credential.name) if kind == "token" else ("console", None)
    read_only = credential.scope == "read"
    return Caller(via, user.role, user.id, read_only, token=token, credential_id=credential.id)


async def vouched_for(runtime: Runtime, name: str) -> Caller:
    """The user behind the identity `web:NAME`, a member when first seen."""
    user = await runtime.read(lambda tx: users.find(tx, "web", name))
    user = user or await runtime.commit(lambda tx: users.find_or_add(tx, "web", name))
    return Caller("console", user.role, user.id)


def _grantee(tx: Transaction, grant: Grant) -> User:
    if grant.user_id:
        return users.named(tx, grant.user_id)
    return users.find_or_add(tx, "cli", grant.cli_identity)
