"""Sign-in links, browser sessions and API tokens.

Only the SHA-256 of a secret is stored. The secret is 256 random bits, so it needs no slow hash.
"""

import hashlib
import secrets

from msgspec.structs import asdict

from archond import clock
from archond.errors import Conflict
from archond.journal import routes
from archond.journal.transaction import Transaction
from archond.model.base import new_id
from archond.model.changes import TopicChanged
from archond.model.credential import AccessCredential, Issued, Kind, Scope

REVOKED = TopicChanged("credentials")


def issue(
    tx: Transaction, kind: Kind, name: str, user_id: str, scope: Scope, lifetime: float | None
) -> Issued:
    tx.run("credentials.delete_expired", now=tx.now)
    credential = AccessCredential(new_id(), kind, name, user_id, scope, tx.now, _end(tx, lifetime))
    secret = f"archon_{kind}_{secrets.token_urlsafe(32)}"
    if not tx.changed("credentials.insert", digest=_digest(secret), **asdict(credential)):
        raise Conflict(f"A token is already called {name!r}", hint="revoke it, or use another name")
    return Issued(credential, secret)


def find(tx: Transaction, kind: Kind, secret: str) -> AccessCredential | None:
    return tx.one(
        AccessCredential, "credentials.by_digest", kind=kind, digest=_digest(secret), now=tx.now
    )


def current(tx: Transaction) -> list[AccessCredential]:
    return tx.all(AccessCredential, "credentials.current", now=tx.now)


def note_use(tx: Transaction, credential: AccessCredential, *, renew_for: float | None) -> None:
    expires_at = _end(tx, renew_for) or credential.expires_at
    tx.run("credentials.used", id=credential.id, now=tx.now, expires_at=expires_at)


def revoke(tx: Transaction, credential_id: str) -> None:
    """With the push subscriptions that it made."""
    tx.run("credentials.delete", id=credential_id)
    routes.remove_of_credential(tx, credential_id)
    tx.announce(REVOKED)


def _end(tx: Transaction, lifetime: float | None) -> clock.Timestamp | None:
    return None if lifetime is None else clock.stamp(clock.seconds(tx.now) + lifetime)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
