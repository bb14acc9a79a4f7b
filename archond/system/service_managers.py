"""Speaking to systemd and launchd: what the daemon's service and the native schedules share."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from archond.errors import ConfigError

START_SECONDS = 900
"""A start may have to migrate a large journal, and would begin that anew each time it is killed."""


def user_units() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user")


def launch_agent(label: str) -> Path:
    return Path.home() / "Library" / "LaunchAgents" / f"{label}.plist"


def login_domain() -> str:
    return f"gui/{os.getuid()}"


def exec_start(argv: Sequence[str]) -> str:
    """A unit's ExecStart. Its leading colon turns off the expansion of `$`."""
    return f"ExecStart={' '.join(map(_word, [f':{argv[0]}', *argv[1:]]))}"


def environment(name: str, value: str) -> str:
    return f"Environment={_word(f'{name}={value}')}"


def working_directory(path: str) -> str:
    """A unit's WorkingDirectory, which takes no quotes.

    The added slash keeps a final space or backslash from being read as syntax.
    """
    return f"WorkingDirectory={path.replace('%', '%%')}/"


def check_printable(texts: Iterable[str]) -> None:
    if bad := [text for text in texts if not text.isprintable()]:
        raise ConfigError(f"{bad[0]!a} has control characters, which a unit or a plist can't hold")


def call(*argv: str, hint: str, stdin: str = "") -> str:
    """What a manager's command prints. Raises ConfigError if it fails."""
    try:
        patience = START_SECONDS + 120  # A restart is a stop and a start.
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=patience)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConfigError(f"Can't run {argv[0]}: {error}", hint=hint) from error
    if done.returncode:
        raise ConfigError(f"`{' '.join(argv)}` failed: {done.stderr.strip()}", hint=hint)
    return done.stdout


def answer(*argv: str) -> str | None:
    """What a question to a manager prints, or None if it fails."""
    try:
        return call(*argv, hint="").strip()
    except ConfigError:
        return None


def is_loaded(domain: str, label: str) -> bool:
    return answer("launchctl", "print", f"{domain}/{label}") is not None


def _word(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
