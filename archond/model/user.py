"""Who acts, and what they may do."""

from typing import Literal

from archond.errors import Forbidden
from archond.model.base import Record

Role = Literal["admin", "member"]
Access = Literal["read", "act", "admin", "operator"]


class User(Record, frozen=True):
    id: str
    role: Role
    display_name: str


class Caller(Record, frozen=True):
    via: str
    """`cli`, `api`, `console`, or a chat platform's id."""
    role: Role
    user_id: str | None = None
    read_only: bool = False
    operator: bool = False
    token: str | None = None
    """The name of the token that was sent."""
    cli_identity: str | None = None
    """Who is at a command that calls the daemon."""
    credential_id: str | None = None
    """The session or token that was sent."""

    @property
    def may_see_secrets(self) -> bool:
        """Whoever may start any command could read them anyway."""
        return self.role == "admin" and not self.read_only

    def require(self, access: Access) -> None:
        if access != "read" and self.read_only:
            raise Forbidden("This token is read-only")
        if access == "admin" and self.role != "admin":
            raise Forbidden("Only an admin may do this")
        if access == "operator" and not self.operator:
            raise Forbidden("Only the local `archon` command may do this")

    def require_starter(self, starter_id: str) -> None:
        if self.role != "admin" and self.user_id != starter_id:
            raise Forbidden("Only the run's starter or an admin may act on it")


OPERATOR = Caller(via="cli", role="admin", operator=True)
"""The uid that owns the home: the local CLI, and the daemon's own actors."""
