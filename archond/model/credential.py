"""What lets a person or a script in over HTTP."""

from typing import Literal

from archond.clock import Timestamp
from archond.model.base import View

Kind = Literal["link", "session", "token"]
Scope = Literal["read", "full"]


class AccessCredential(View, frozen=True):
    id: str
    kind: Kind
    name: str
    user_id: str
    scope: Scope
    created_at: Timestamp
    expires_at: Timestamp | None = None
    last_used_at: Timestamp | None = None


class Issued(View, frozen=True):
    credential: AccessCredential
    secret: str
    """Shown this once: the journal has only its digest."""
