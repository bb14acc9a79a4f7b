"""What a step starts with, what it must never see, and what a daemon inherits from its shell."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from archond.blocking.jobs import Reach
from archond.config.files import version_of
from archond.config.home import Home, project_file
from archond.config.secrets import withheld_names
from archond.config.settings import read_settings, run_settings, variables
from archond.config.variables import read_env_file
from archond.errors import ConfigError
from archond.model.binding import Environment
from archond.model.plan import Plan

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"

_OUR_CREDENTIALS = re.compile(r"DATABASE_URL|PGPASSWORD|ARCHON_\w*(TOKEN|SECRET)")
_DAEMON_SETTING = re.compile(
    r"DATABASE_URL|ARCHON_(TRIGGER_HOST|WEBHOOK_PORT|WEBHOOK_SOURCES)|\w+_ALLOWED_USER_IDS"
)
_SIGNING_SECRET_PREFIX = "whsec_"


def step_environment(home: Home, plan: Plan, user_id: str) -> dict[str, str]:
    repository = read_env_file(_project_env_file(plan))
    configured = run_settings(home, plan.project, plan.run_config).env
    return _layered(home, plan, user_id, repository | configured)


def operator_environment(home: Home, plan: Plan, user_id: str | None = None) -> dict[str, str]:
    """A step's variables without those of the repository and the run config."""
    return _layered(home, plan, user_id, variables(read_settings(home)))


def given_names(home: Home, plan: Plan, user_id: str) -> set[str]:
    """The variables that are set for this run in particular, or for steps by `env`."""
    return {
        *read_env_file(_project_env_file(plan)),
        *run_settings(home, plan.project, plan.run_config).env,
        *_users_own(user_env_file(home, user_id)),
        *(_bindings_own(plan.environment, plan.cwd) if plan.environment else ()),
    }


def environment_place(plan: Plan, user_id: str) -> Reach:
    """Where a run's variables and settings are read."""
    env_file = plan.environment and plan.environment.env_file
    return Reach(plan.cwd, ("environment", plan.project, env_file, user_id))


def env_files(home: Home, plan: Plan, user_id: str) -> list[Path]:
    """The files that a run's variables come from. Any may be missing."""
    files = [home.dotenv, _project_env_file(plan), user_env_file(home, user_id)]
    named = plan.environment.env_files if plan.environment else ()
    return files + [_named_env_file(each, plan.cwd) for each in named]


def _project_env_file(plan: Plan) -> Path:
    return project_file(plan.project, ".env")


def _named_env_file(written: str, cwd: str) -> Path:
    return Path(cwd) / Path(written).expanduser()


@lru_cache(maxsize=256)
def user_env_file(home: Home, user_id: str) -> Path:
    return home.users / f"{user_id}.env"


def _layered(
    home: Home, plan: Plan, user_id: str | None, project: dict[str, str]
) -> dict[str, str]:
    binding = plan.environment
    merged = (
        (_base(binding) if binding else dict(os.environ)) | read_env_file(home.dotenv) | project
    )
    if user_id:
        merged |= _users_own(user_env_file(home, user_id))
    if binding:
        merged |= _bindings_own(binding, plan.cwd)
    merged["ARCHON_HOME"] = str(home.path)
    return without_credentials(home, merged)


def without_credentials(home: Home, env: Mapping[str, str]) -> dict[str, str]:
    """Leave out what would let a program sign deliveries, speak as a bot or open the journal."""
    secrets, dotenv = withheld_names(home), read_env_file(home.dotenv)

    def withheld(name: str, value: str) -> bool:
        if name in secrets or value.startswith(_SIGNING_SECRET_PREFIX):
            return True
        # A project may have a DATABASE_URL of its own. It is ours that it must not get.
        return bool(_OUR_CREDENTIALS.fullmatch(name)) and value in (
            os.environ.get(name),
            dotenv.get(name),
        )

    return {name: value for name, value in env.items() if not withheld(name, value)}


def _base(binding: Environment) -> dict[str, str]:
    """The same under a terminal, cron and a service manager, which each pass on other things."""
    import getpass

    return {
        "HOME": str(Path.home()),
        "USER": getpass.getuser(),
        "LANG": "C.UTF-8",
        "PATH": binding.path or DEFAULT_PATH,
    }


def _users_own(path: Path) -> dict[str, str]:
    if version_of(path) is None:
        return {}
    stat = path.stat()
    if stat.st_mode & 0o077 or stat.st_uid != os.geteuid():
        raise ConfigError(
            f"{path} holds credentials, but is open to other accounts",
            hint="own it, and run chmod 600 on it",
        )
    return read_env_file(path)


def _bindings_own(binding: Environment, cwd: str) -> dict[str, str]:
    merged: dict[str, str] = {}
    for written in binding.env_files:
        if version_of(path := _named_env_file(written, cwd)) is None:
            raise ConfigError(f"The env_file {path} does not exist")
        merged |= read_env_file(path)
    return merged | binding.env


def only_in_this_process(home: Home) -> dict[str, str]:
    """The secrets and settings in our environment that the home's `.env` does not have.

    A daemon takes them from the shell that starts it, and would lack them under a service manager.
    """
    secrets, kept = withheld_names(home), read_env_file(home.dotenv)
    return {
        name: str(Path(value).absolute()) if name == "ARCHON_WEBHOOK_SOURCES" else value
        for name, value in sorted(os.environ.items())
        if value and not kept.get(name) and (name in secrets or _DAEMON_SETTING.fullmatch(name))
    }
