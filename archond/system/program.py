"""Starting another copy of this program."""

import os
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from archond.config.home import Home
from archond.config.secrets import withheld_names
from archond.errors import Unavailable
from archond.model.run import Run
from archond.system import marks
from archond.system.locks import try_lock

_BINARY: str | None = getattr(sys, "binary", None)
"""The one file that we were unpacked from, as packaging/entry.py tells it."""


def command() -> list[str]:
    """The argv that starts this very build again, even if the binary was replaced meanwhile."""
    if getattr(sys, "frozen", False):
        return [sys.executable]
    return [sys.executable, "-P", "-m", "cli"]  # `-P`: a project's own `cli` must not shadow ours.


def installed_command() -> list[str]:
    """The argv to write into a service or a timer, which should follow upgrades."""
    return [_BINARY] if _BINARY else command()


def started_as() -> Path:
    return Path(_BINARY or sys.argv[0]).absolute()


def keeper_command() -> list[str]:
    """Not `command`, whose imports alone would double the keeper's size."""
    return _small_program("--keeper", "archond.keeper")


def warden_command() -> list[str]:
    if getattr(sys, "frozen", False):
        return [sys.executable, "--warden"]
    # It needs only the standard library, and `site` and `-m` would double its start.
    start = "from archond.workflow.sandbox.warden.process import main; main(sys.argv[2:])"
    code = f"import sys; sys.path.append(sys.argv[1]); {start}"
    return [sys.executable, "-P", "-S", "-c", code, str(Path(__file__).parents[2])]


def feed_parser_command() -> list[str]:
    return _small_program("--feed-parser", "archond.sources.feed_parser")


def _small_program(flag: str, module: str) -> list[str]:
    """The binary knows it by its flag, in `packaging/entry.py`."""
    if getattr(sys, "frozen", False):
        return [sys.executable, flag]
    return [sys.executable, "-P", "-m", module]


def start_detached(home: Home, run: Run) -> None:
    """Give a pending run an owner that outlives this process, unless one is already on its way.

    The new process inherits the lock on its log as its output, so calling twice starts it once.
    """
    log = None
    try:
        if (log := try_lock(home.detached_log(run.id), os.O_APPEND)) is not None:
            start_apart(home, [*command(), "trigger", "execute", run.id], log)
    except OSError as error:
        raise Unavailable(
            f"Can't start a process for the run {run.id}: {error}",
            hint=f"see `archon trigger inspect {run.id}`",
        ) from error
    finally:
        if log is not None:
            os.close(log)


def start_finally_runner(home: Home, host: str | None = None) -> None:
    """Have a detached process run the `finally` commands of this home, and of `host` or its own."""
    try:
        with (home.logs / "finally.log").open("ab") as log:
            argv = [*command(), "trigger", "run-finally", *(["--host", host] if host else [])]
            start_apart(home, argv, log.fileno())
    except OSError as error:
        raise Unavailable(
            f"That is done, but no process can be started for the binding's `finally`: {error}",
            hint="run `archon trigger run-finally`",
        ) from error


def start_apart(
    home: Home, argv: list[str], output: int, descriptors: Collection[int] = ()
) -> subprocess.Popen[bytes]:
    """Start what must outlive this process, its service, and any run that it is a step of."""
    withheld = (withheld_names(home) - {"DATABASE_URL"}) | {marks.RUN_MARKER}
    environment = {name: value for name, value in os.environ.items() if name not in withheld}
    process = subprocess.Popen(
        [*_outside_this_unit(), *argv],
        cwd=home.path,
        env=environment | {"ARCHON_HOME": str(home.path)},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
        pass_fds=descriptors,
    )
    marks.set_on(process.pid, None)
    return process


@cache
def _outside_this_unit() -> list[str]:
    """Under systemd, ask for a scope of our own: it kills what is left in a unit that ends."""
    if "INVOCATION_ID" not in os.environ:
        return []
    manager = "--user" if os.geteuid() else "--system"
    plain = ["systemd-run", manager, "--scope", "--quiet", "--collect"]
    # Or one step that runs out of memory would stop the scope, with the keeper and all other steps.
    # A systemd before 253 may not know this property of scopes.
    for scope in ([*plain, "--property=OOMPolicy=continue"], plain):
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run([*scope, "true"], check=True, capture_output=True, timeout=5)
            return scope
    return []
