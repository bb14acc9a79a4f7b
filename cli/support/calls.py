"""Calling an operation: in the daemon when one answers, and otherwise in this process.

`archond.coroutines` draws these ways side by side, and explains how they do without an event loop.
"""

from functools import cache
from typing import TYPE_CHECKING, TypeVar

import msgspec

from archond.config.files import from_json
from archond.config.home import Home, project_root
from archond.coroutines import without_loop
from archond.model.user import OPERATOR
from archond.operations.base import Context, Operation
from archond.system import control_socket
from cli.support.invocation import flags

if TYPE_CHECKING:
    from archond.operations.cold import Cold

In = TypeVar("In")
Out = TypeVar("Out")

DAEMON_ANSWERS_WITHIN = 600


@cache
def home() -> Home:
    return Home.from_environment()


@cache
def cold() -> "Cold":
    from archond.operations.cold import Cold

    return Cold(home())


def call(operation: Operation[In, Out], request: In) -> Out:
    """Call an operation in the daemon, or here if none answers.

    Once the request is sent there is no falling back, which might do the work twice.
    """
    if (connection := control_socket.connect(home())) is None:
        return call_here(operation, request)
    reply = control_socket.post(
        connection, operation.name, request, module=operation.module, timeout=DAEMON_ANSWERS_WITHIN
    )
    return msgspec.json.decode(reply, type=operation.gives)


def call_here(operation: Operation[In, Out], request: In) -> Out:
    """Call an operation in this process, so that it has the user's environment.

    The request is checked as the daemon would check it, since a struct's constructor does not.
    """
    request = from_json(msgspec.json.encode(request), operation.takes, where="The arguments")
    return without_loop(operation(Context(cold(), OPERATOR), request))


def call_as_host(host: str | None, operation: Operation[In, Out], request: In) -> Out:
    """Call an operation in the daemon if it is `host`, as it starts no other's work. Else here."""
    from archond.system.owners import daemon_of

    daemon = daemon_of(home())
    return (call if daemon and host and daemon.host == host else call_here)(operation, request)


def call_here_on_trio(operation: Operation[In, Out], request: In) -> Out:
    """Call an operation that talks to a plugin or a push service, and so needs a loop."""
    import trio

    return trio.run(operation, Context(cold(), OPERATOR), request)


def project() -> str:
    return str(project_root(flags.folder))
