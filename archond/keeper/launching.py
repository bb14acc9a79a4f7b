"""Finding the home's keeper, or starting one. Only the home's daemon may. All of it blocks."""

import os
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from archond.config.home import Home
from archond.errors import Unavailable
from archond.keeper.protocol import GREETING
from archond.log import log
from archond.model.values import digest
from archond.system import program

ANSWERS_WITHIN = 20
"""Seconds."""


def find_keeper(home: Home) -> socket.socket | None:
    """Once this returns, the keeper has done all that an earlier daemon had sent it."""
    for other in home.run.glob("keeper-*.sock"):
        if other != _socket_of(home):
            other.unlink()  # Another build's, which needs no daemon to see its steps out.
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(ANSWERS_WITHIN)
    # Nothing listens on a socket that is left over, and a keeper that is just exiting hangs up.
    with suppress(OSError), home.short_path(_socket_of(home)) as path:
        connection.connect(path)
        if _is_greeted(connection):
            return connection
    connection.close()
    return None


def start_keeper(home: Home) -> socket.socket:
    """We listen and connect before it exists, so it can't be found half started."""
    connection, output = socket.socket(socket.AF_UNIX), home.logs / "keeper.log"
    try:
        home.records.mkdir(mode=0o700, exist_ok=True)
        _socket_of(home).unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, output.open("ab") as errors:
            with home.short_path(_socket_of(home)) as path:
                listener.bind(path)
                listener.listen()
                connection.connect(path)
            arguments = [str(listener.fileno()), str(home.records)]
            argv = [*program.keeper_command(), *arguments]
            program.start_apart(home, argv, errors.fileno(), [listener.fileno()]).wait()
        if _is_greeted(connection):
            return connection
    except OSError as error:
        connection.close()
        raise Unavailable(f"Can't start the keeper: {error}") from error
    connection.close()
    raise Unavailable("The keeper exited as it started", hint=f"see {output}")


def _is_greeted(connection: socket.socket) -> bool:
    connection.settimeout(ANSWERS_WITHIN)
    try:
        greeting = connection.recv(len(GREETING))
    except ConnectionError:
        return False
    except TimeoutError as error:
        connection.close()
        raise Unavailable(
            f"The keeper has not answered for {ANSWERS_WITHIN} seconds",
            hint="if it was stopped, send it SIGCONT; if you kill it, the running steps are lost",
        ) from error
    if greeting and greeting != GREETING:
        hint = "it keeps its steps to their end, and a new keeper takes the others"
        log.warning("keeper_of_another_version", says=ascii(greeting), hint=hint)
    return greeting == GREETING


def _socket_of(home: Home) -> Path:
    return home.run / f"keeper-{_build()}.sock"


@cache
def _build() -> str:
    """Changes whenever the program is installed anew."""
    code = sorted(entry.stat().st_mtime_ns for entry in Path(__file__).parent.glob("*.py*"))
    return digest([os.fsencode(sys.executable), code])[:8]
