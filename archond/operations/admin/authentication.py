"""Finding out who a caller over HTTP is: by a session, a token, or a trusted proxy's word.

These are no operations, since every operation needs to know its caller first.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from archond import clock
from archond.errors import Unauthenticated, Unavailable
from archond.journal import credentials, routes, users
from archond.journal.transaction import Transaction
from archond.model.credential import AccessCredential, Issued, Kind
from archond.model.user import Caller, User
from archond.operations.base import Runtime

SESSION_SECONDS = 30 * clock.DAY_SECONDS
"""Since its last use."""
_NOTE_USE_EVERY = 5 * 60
"""So that reading pages is not writing to the journal."""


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
