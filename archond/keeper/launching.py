"""Finding the home's keeper, and starting one, which only its daemon may. All of it blocks."""

import os
import socket
import sys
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
_GLANCE_SECONDS = 4


def find_keeper(home: Home) -> socket.socket | None:
    """Once this returns, the keeper has done all that an earlier daemon had sent it."""
    for other in home.keeper_sockets():
        if other != _socket_of(home):
            other.unlink()  # Another build's, which needs no daemon to see its steps out.
    return _connect(home, _socket_of(home), ANSWERS_WITHIN)


def require_answering(home: Home, within: float = ANSWERS_WITHIN) -> None:
    """Return once the keeper, if there is one, has done all that was sent to it so far."""
    for path in home.keeper_sockets():
        if connection := _connect(home, path, within):
            connection.close()


def keeper_trouble(home: Home) -> str | None:
    """Why no step can start, stop or be heard of."""
    try:
        require_answering(home, _GLANCE_SECONDS)
    except Unavailable as error:
        return str(error)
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
        if _is_greeted(connection, ANSWERS_WITHIN):
            return connection
    except OSError as error:
        connection.close()
        if isinstance(error, TimeoutError):
            raise _silence(home) from error
        raise Unavailable(f"Can't start the keeper: {error}") from error
    connection.close()
    raise Unavailable("The keeper exited as it started", hint=f"see {output}")


def _connect(home: Home, path: Path, within: float) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(within)
    try:
        with home.short_path(path) as address:
            connection.connect(address)
        if _is_greeted(connection, within):
            return connection
    except (TimeoutError, BlockingIOError) as error:  # The latter if many are waiting already.
        connection.close()
        raise _silence(home) from error
    except OSError:
        pass  # Nothing listens on a socket that is left over.
    connection.close()
    return None


def _silence(home: Home) -> Unavailable:
    import psutil

    pids = " ".join(
        str(process.pid)
        for process in psutil.process_iter(["cmdline"])
        if (process.info["cmdline"] or [])[-1:] == [str(home.records)]
    )
    return Unavailable(
        "The keeper does not answer, so no step can start or end",
        hint=f"if it was stopped, run `kill -CONT {pids or 'PID'}`; killing it loses its steps",
    )


def _is_greeted(connection: socket.socket, within: float) -> bool:
    connection.settimeout(within)
    try:
        greeting = connection.recv(len(GREETING))
    except ConnectionError:  # It is just exiting.
        return False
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
