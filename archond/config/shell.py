"""What a daemon takes from the shell that starts it, and would lack under a service manager."""

import os
import re
from pathlib import Path

from archond.config.env_file import read_env_file
from archond.config.home import Home
from archond.config.secrets import withheld_names

_SETTING = re.compile(
    r"DATABASE_URL|ARCHON_(TRIGGER_HOST|WEBHOOK_PORT|WEBHOOK_SOURCES)|\w+_ALLOWED_USER_IDS"
)


def only_in_this_process(home: Home) -> dict[str, str]:
    """The secrets and settings in our environment that the home's `.env` does not have."""
    secrets, kept = withheld_names(home), read_env_file(home.dotenv)
    return {
        name: str(Path(value).absolute()) if name == "ARCHON_WEBHOOK_SOURCES" else value
        for name, value in sorted(os.environ.items())
        if value and not kept.get(name) and (name in secrets or _SETTING.fullmatch(name))
    }
