"""Settings that come by variable."""

import os

from archond.config.env_file import read_env_file
from archond.config.home import Home


def variable(home: Home, name: str) -> str | None:
    """From the process, else from the home's `.env` as it is now. An empty value is unset."""
    return os.environ.get(name) or read_env_file(home.dotenv).get(name) or None
