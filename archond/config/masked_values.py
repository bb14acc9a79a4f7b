"""The values that a run's log, errors, outputs and questions must not show."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from archond.blocking.jobs import BRIEF_SECONDS, Reach
from archond.blocking.waiting import look_at
from archond.config.credentials import credential_files
from archond.config.environment import env_files, environment_place
from archond.config.home import Home
from archond.config.secrets import read_secret_file, withheld_names
from archond.config.variables import read_env_file
from archond.errors import ConfigError, Hung
from archond.model.masking.forms import (
    LONG_ENOUGH,
    Secret,
    can_be_masked,
    credentials_in,
    is_secret_name,
)
from archond.model.plan import Plan

_NEVER_SECRET = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|NO_PROXY|no_proxy|TZ|LANG|LANGUAGE|LC_[A-Z]+|XDG_[A-Z_]+"
    r"|ARCHON_(HOME|TRIGGER_HOST|WEBHOOK_(HOST|SOURCES))"
)


async def read_with_secrets(
    home: Home, plan: Plan, user_id: str, environment: Callable[[], dict[str, str]]
) -> tuple[dict[str, str], list[Secret]]:
    """Call `environment` in a thread, and give its variables with the secrets that go with them."""

    def read() -> tuple[dict[str, str], list[Secret], list[Path]]:
        variables = environment()
        return variables, _in_variables(home, plan, user_id, variables), credential_files(home)

    variables, secrets, files = await look_at(environment_place(plan, user_id), read)
    # A credential that hangs is its own trigger's trouble. The next look passes over it at once.
    for _ in files:
        with suppress(Hung):
            place = Reach(home.triggers, "credential files")
            return variables, await look_at(
                place, partial(_in_files, files), BRIEF_SECONDS
            ) + secrets
    return variables, secrets


def _in_variables(
    home: Home, plan: Plan, user_id: str, environment: Mapping[str, str]
) -> list[Secret]:
    """All that the env files hold, and what looks secret in `environment` or in our own.

    That includes what the run's steps are not given, since a step may read the files.
    """
    credentials = withheld_names(home)
    secrets = secrets_among(os.environ, credentials) + secrets_among(environment)
    # Every run shows these in its record, and in its paths.
    folders = [f"{each}/" for each in (plan.cwd, plan.project, home.path)]
    for path in env_files(home, plan, user_id):
        variables = read_env_file(path)
        secrets += [
            (name, os.fsencode(value))
            for name, value in variables.items()
            if len(value.strip()) >= LONG_ENOUGH
            and not _NEVER_SECRET.fullmatch(name)
            and not any(folder.startswith(f"{value.rstrip('/')}/") for folder in folders)
        ]
        secrets += secrets_among(variables, credentials)
    return [*dict.fromkeys(secrets)]


def secrets_among(
    variables: Mapping[str, str], credentials: frozenset[str] = frozenset()
) -> list[Secret]:
    """Those that are credentials, have a name that says so, or are a URL with a password."""
    likely = (
        (name, os.fsencode(value), name in credentials or is_secret_name(name))
        for name, value in variables.items()
    )
    return [
        (name, value)
        for name, value, is_secret in likely
        if (can_be_masked(value) if is_secret else credentials_in(value))
    ]


def _in_files(paths: list[Path]) -> list[Secret]:
    """Each goes by its file's name. One that we can't read, no step can either."""
    secrets = []
    for path in paths:
        with suppress(ConfigError, Hung):
            name = re.sub(r"\W+", "_", path.name).strip("_").upper()
            lines = read_secret_file(path).encode().splitlines()
            secrets += [(name, line.strip()) for line in lines if can_be_masked(line)]
    return secrets
