"""The client of the control socket.

It speaks HTTP/1.0 by hand: importing any HTTP library takes longer than the whole exchange.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from archond.config.home import Home, cli_identity
from archond.errors import BY_STATUS, ArchonError, Unavailable
from archond.model.base import Record
from archond.model.changes import Change

if TYPE_CHECKING:
    import socket


class ErrorBody(Record, frozen=True, omit_defaults=True):
    error: str
    hint: str | None = None


def exists(home: Home) -> bool:
    """Whether a daemon may be listening. One that was killed leaves its socket behind."""
    return os.path.lexists(home.control_socket)


def connect(home: Home) -> "socket.socket | None":
    """A connection to the daemon, or None when none answers."""
    if not exists(home):
        return None
    import socket

    connection = socket.socket(socket.AF_UNIX)
    try:
        with home.short_path(home.control_socket) as path:
            connection.connect(path)
    except OSError:
        connection.close()
        return None
    return connection


def post(
    connection: "socket.socket",
    operation: str,
    request: object,
    *,
    timeout: float,
    module: str = "",
) -> bytes:
    """`module` declares the operation. It may be left out for those of the daemon itself."""
    body = msgspec.json.encode(request)
    identity = "".join(f"%{byte:02x}" for byte in os.fsencode(cli_identity()))
    head = (
        f"POST /api/operations/{operation}?module={module}&as={identity} HTTP/1.0\r\n"
        f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with connection, connection.makefile("rb") as replies:
        try:
            connection.settimeout(timeout)
            connection.sendall(head.encode() + body)
            reply_head, reply = replies.read().split(b"\r\n\r\n", 1)
        except (OSError, ValueError) as error:
            raise Unavailable(
                "The daemon did not answer, so the command may or may not have taken effect",
                hint="see `archon status`",
            ) from error
    if (status := int(reply_head.split()[1])) != 200:
        refusal = msgspec.json.decode(reply, type=ErrorBody)
        raise BY_STATUS.get(status, ArchonError)(refusal.error, hint=refusal.hint)
    return reply


def tell_daemon(home: Home, changes: Sequence[Change]) -> None:
    """Pass on what this process committed. If that fails, the daemon's sweep finds it."""
    if changes and (connection := connect(home)):
        with suppress(ArchonError):
            post(
                connection,
                "daemon.announce",
                {"changes": list(dict.fromkeys(changes))},
                timeout=2,
            )
