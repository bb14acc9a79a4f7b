"""What a crontab's meaning depends on, outside its own text."""

import getpass
import re
from pathlib import Path
from typing import Literal

from archond.config.files import read_text
from archond.model.base import Record

Dialect = Literal["vixie", "cronie"]
"""Debian, Ubuntu, macOS and FreeBSD have the first. Fedora, Arch and SUSE have the second."""

_PATHS = {"vixie": "/usr/bin:/bin", "cronie": "/usr/bin:/bin:/usr/sbin:/sbin"}
_PAM_FILES = ("etc/environment", "etc/default/locale")
_START_FILES = ("lib/systemd/system/cron.service", "etc/default/cron")
_KEEPS_PATH = re.compile(r"""^(ExecStart|EXTRA_OPTS)=(.*[\s"'])?-P\b""", re.MULTILINE)
_PAM_SETTING = re.compile(r"^[ \t]*(?:export )?([A-Za-z_][A-Za-z0-9_]*)=([^#\n]*)", re.MULTILINE)


class CronMachine(Record, frozen=True):
    user: str
    """Whose crontab it is."""
    home: str
    timezone: str
    dialect: Dialect = "vixie"
    variables: dict[str, str] = {}
    """What each job has before the crontab's own settings."""
    notes: list[str] = []
    """What else the machine gives to jobs, which is not carried over."""
    trims_values: bool = False
    """Debian's cron drops the blanks at a value's end, even within quotes."""


def this_machine(timezone: str, dialect: Dialect | None, root: Path = Path("/")) -> CronMachine:
    def read(name: str) -> str:
        return read_text(root / name) if (root / name).is_file() else ""

    has_cronie = any((root / folder / "crond").exists() for folder in ("usr/sbin", "usr/bin"))
    dialect = dialect or ("cronie" if has_cronie else "vixie")
    from_pam = {name: each for name in _PAM_FILES if (each := _pam_variables(read(name)))}
    # No locale is the C locale, where a step would get C.UTF-8.
    variables = {"LANG": "C"} | {k: v for each in from_pam.values() for k, v in each.items()}
    # cron's own PATH wins over PAM's, unless it is started with -P, as on Ubuntu.
    if not any(_KEEPS_PATH.search(read(name)) for name in _START_FILES):
        variables["PATH"] = _PATHS[dialect]
    notes = [f"/{name} is copied, so a later change to it reaches no job" for name in from_pam]
    if re.search(r"^[ \t]*[^#\s]", read("etc/security/pam_env.conf"), re.MULTILINE):
        notes.append("The variables of /etc/security/pam_env.conf are not carried over")
    user, is_debians = getpass.getuser(), dialect == "vixie" and bool(read("etc/debian_version"))
    return CronMachine(user, str(Path.home()), timezone, dialect, variables, notes, is_debians)


def _pam_variables(text: str) -> dict[str, str]:
    """As pam_env reads a file: `#` ends a value even within quotes, and nothing is expanded."""
    settings = _PAM_SETTING.findall(text.replace("\\\n", ""))
    return {name: re.sub(r"""^["'](.*?)["']?$""", r"\1", value) for name, value in settings}
