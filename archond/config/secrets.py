"""Secrets are named by reference and read at each use, so that they rotate without a restart."""

import re
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from archond.blocking.jobs import PATIENCE_SECONDS, once_for_this_look
from archond.blocking.waiting import look_at_file
from archond.config.chat_platforms import CHAT_TOKENS
from archond.config.credentials import credential_variables, sources_file
from archond.config.files import read_text, until_changed
from archond.config.home import Home
from archond.config.settings import read_settings
from archond.config.variables import variable
from archond.errors import ConfigError
from archond.model.secret import Credential, EnvCredential

_SECRET_ENV = re.compile(r'"\w*[sS]ecretEnv"\s*:\s*"(\w+)"')
_ALWAYS_WITHHELD = frozenset({"WEBHOOK_SECRET"}).union(*CHAT_TOKENS.values())

read_secret_file = until_changed(read_text)


def secrets_of(home: Home, credential: Credential) -> list[str]:
    """One secret a line, so that the old and the new both work during a rotation."""
    if isinstance(credential, EnvCredential):
        text = variable(home, credential.name) or ""
        problem = f"The variable {credential.name} is not set"
        hint = f"add it to {home.dotenv}"
    else:
        text = read_secret_file(_file_of(credential.path))
        problem = f"{credential.path} is empty"
        hint = "write the secret into it"
    if found := [line.strip() for line in text.split("\n") if line.strip()]:
        return found
    raise ConfigError(problem, hint=hint)


async def look_up_secrets(credential: Credential, patience: float = PATIENCE_SECONDS) -> None:
    """Bring `secrets_of` up to date for a caller on the loop, or raise Hung."""
    if not isinstance(credential, EnvCredential):
        path = _file_of(credential.path)
        with suppress(ConfigError):  # `secrets_of` raises it again.
            await look_at_file(path, partial(read_secret_file, path), patience)


@cache
def _file_of(written: str) -> Path:
    return Path(written).expanduser()


def withheld_names(home: Home) -> frozenset[str]:
    """The variables that hold the secrets of triggers, sources and chats. No step gets them."""
    return once_for_this_look("withheld names", partial(_withheld_names, home))


def _withheld_names(home: Home) -> frozenset[str]:
    names = _ALWAYS_WITHHELD.union(read_settings(home).apprise_variables)
    if sources := sources_file(home):
        names |= _secret_variables(sources)
    return names | credential_variables(home)


@until_changed
def _secret_variables(sources: Path) -> frozenset[str]:
    """Searched as text, so that a slip in the file never hands its secrets to a step."""
    return frozenset(_SECRET_ENV.findall(read_text(sources)) if sources.exists() else ())
