"""How this command was called: its global flags, and what it takes from the user's shell."""

import os
from pathlib import Path

from archond.errors import Invalid


class Flags:
    json: bool = False
    quiet: bool = False
    verbose: bool = False
    cwd: Path = Path()

    @property
    def folder(self) -> Path:
        try:
            return self.cwd.resolve()
        except FileNotFoundError as error:
            raise Invalid("The current folder no longer exists") from error


flags = Flags()


def shell_path() -> str:
    return os.environ.get("PATH") or os.defpath


def machine_zone() -> str | None:
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name()
    except (LookupError, ValueError, OSError):
        return None
