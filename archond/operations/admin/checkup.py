"""What `archon doctor` can learn from files, ports and programs. It blocks, and changes nothing."""

import errno
import shlex
import shutil
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from archond.config.chat_platforms import APPRISE, PLATFORMS
from archond.config.console import console_address
from archond.config.credentials import credential_files, sources_file
from archond.config.environment import DEFAULT_PATH, only_in_this_process
from archond.config.files import version_of
from archond.config.home import Home
from archond.config.settings import read_settings, run_settings, settings_warnings
from archond.config.variables import read_env_file, variable
from archond.errors import ArchonError
from archond.model.base import View
from archond.notices.plugins import find_plugin
from archond.sources.loading import load_sources
from archond.system.service import installed_service
from archond.triggers.file import check_triggers, host_id, read_triggers
from archond.workflow.agents.check import check_agent
from archond.workflow.language.agent_options import AgentOptions

LEAST_FREE_BYTES = 500 * 10**6


class Finding(View, frozen=True):
    level: Literal["note", "warning", "error"]
    """An error keeps something from working. A warning is a risk, or will be an error one day."""
    message: str
    fix: str


def from_error(error: ArchonError) -> Finding:
    return Finding("error", error.message, error.hint or "correct that")


def syntax(home: Home) -> Iterator[Finding]:
    """Check that the files which all other checks read can be parsed."""
    readers: list[Callable[[], object]] = [
        lambda: check_triggers(home),
        lambda: read_settings(home),
        lambda: read_env_file(home.dotenv),
    ]
    for read in readers:
        try:
            read()
        except ArchonError as error:
            yield from_error(error)


def configuration(home: Home, *, in_daemon: bool) -> Iterator[Finding]:
    if host_id(home) is None:
        yield Finding("error", f"{home.path} names no host, so it starts nothing", "archon init")
    for warning in settings_warnings(home):
        yield Finding("warning", warning, "correct it, or leave it if it is meant for Archon")
    if not in_daemon and (sources := sources_file(home)):  # A daemon creates each source once.
        load_sources(home, sources)


def secrets(home: Home, *, in_daemon: bool) -> Iterator[Finding]:
    """Check the secrets. One that an enabled trigger lacks is reported with that trigger."""
    for name in only_in_this_process(home):
        where = "the daemon's environment" if in_daemon else "this shell"
        yield Finding(
            "warning",
            f"{name} is set only in {where}, so a service or a cron job would lack it",
            f"add it to {home.dotenv}",
        )
    for trigger in read_triggers(home).triggers.values():
        for advice in trigger.advice(home):
            yield Finding("warning", advice.message, advice.fix)


def ports(home: Home, listening: Mapping[str, str]) -> Iterator[Finding]:
    triggers = read_triggers(home)
    wanted = {"console": (*console_address(home), "`console.port` in config.yaml")}
    if triggers.wants_webhook_port or sources_file(home):
        hooks = triggers.listener_in(home)
        wanted["webhooks"] = (hooks.bind, hooks.port, "`archon init --webhook-port`")
        if hooks.port and hooks.port == wanted["console"][1]:
            yield Finding("error", "The console and the webhooks have one port", "change either")
    for name, (host, port, setting) in wanted.items():
        if name not in listening and (error := _refusal_to_bind(host, port)):
            stop = "stop what uses it, or " if error.errno == errno.EADDRINUSE else ""
            message = f"The {name} listener can't open {host}:{port}: {error.strerror}"
            yield Finding("error", message, f"{stop}choose another with {setting}")


def files(home: Home) -> Iterator[Finding]:
    triggers = read_triggers(home)
    private = [
        *credential_files(home),
        *(Path(path) for each in triggers.bindings.values() for path in each.env_files),
    ]
    # A closed home guards what is in it, but runs refuse a user's file that is open by itself.
    outside = (path for path in private if not path.expanduser().is_relative_to(home.path))
    for path in _with_mode((home.path, *outside, *home.users.glob("*.env")), 0o077):
        yield Finding("warning", f"Other accounts can open {path}", _chmod("go=", path))
    for path in _with_mode(filter(None, (home.triggers, home.settings, sources_file(home))), 0o002):
        message = f"Any account can write {path}, and so run commands as you"
        yield Finding("error", message, _chmod("go-w", path))
    if home.path.exists() and (free := shutil.disk_usage(home.path).free) < LEAST_FREE_BYTES:
        message = f"The disk of {home.path} has {free // 10**6} MB left"
        yield Finding("warning", message, "free some, or set [retention] and run `archon prune`")


def programs(home: Home) -> Iterator[Finding]:
    path = read_env_file(home.dotenv).get("PATH") or read_triggers(home).path or DEFAULT_PATH
    fix = 'install it, or record a PATH that has it with `archon init --path "$PATH"`'
    if not shutil.which("bash", path=path):
        yield Finding("error", "bash is not on the steps' PATH", fix)
    if not shutil.which("git"):
        yield Finding("note", "git is not installed, so no run can have a worktree", "install it")
    chosen = run_settings(home, str(home.path))
    operator = chosen.operator
    presets = (each.provider for each in (*chosen.tiers.values(), *chosen.aliases.values()))
    named = {*operator.providers, *operator.assistants, *presets}
    named |= {name for name in (operator.assistant, operator.default_assistant) if name}
    for provider in sorted({chosen.assistant, *named}):
        for found in check_agent(AgentOptions(provider=provider), chosen, path=path):
            # Nobody has asked for the default provider, and commands don't need it.
            level: Literal["note", "warning"] = "warning" if provider in named else "note"
            yield Finding(level, f"For AI nodes: {found.message}", found.hint or fix)
    if not operator.agents.confine:
        message = "AI agents can do all that your account can"
        yield Finding("warning", message, f"remove `agents.confine: false` from {home.settings}")


def service(home: Home, *, in_daemon: bool) -> Iterator[Finding]:
    installed = installed_service(home)
    if installed and not in_daemon:
        fix = f"see `{installed.logs}`, then `archon service install`"
        yield Finding("error", f"{installed.path} is installed, but its daemon is not running", fix)
    elif not in_daemon:
        message = "No daemon is running, so no trigger fires"
        yield Finding("warning", message, "`archon serve`, or `archon service install`")
    if installed and (remedy := installed.stops_at_logout()):
        yield Finding("warning", "The service runs only while you are logged in", remedy)


def neighbours(home: Home, shell_path: str, ours: str) -> Iterator[Finding]:
    """Look for Archon, which has the same command, home and console port. It is never run."""
    found = (shutil.which("archon", path=folder) for folder in shell_path.split(":") if folder)
    commands = dict.fromkeys(Path(path).resolve() for path in found if path)
    for position, other in enumerate(commands):
        if other == Path(ours).resolve():
            continue
        if position == 0:
            message = f"`archon` on your PATH is {other}, and not this program"
            yield Finding("warning", message, f"put {Path(ours).parent} first, or rename one")
        else:
            message = f"Another archon, {other}, is later on your PATH"
            yield Finding("note", message, "call it by that path, or rename it")
    if (database := home.path / "archon.db").exists():
        yield Finding(
            "note",
            f"Archon also uses this home. Its runs in {database} are neither shown nor changed, "
            "and don't hold our resources",
            "finish them with Archon, and while both serve, give one another console port",
        )


def plugins(home: Home) -> Iterator[Finding]:
    settings = read_settings(home)
    for platform in dict.fromkeys(each.platform for each in settings.attention_notices):
        try:
            is_shipped = find_plugin(home, platform).receipt is None
        except ArchonError as error:
            yield from_error(error)
            continue
        if not is_shipped:
            continue
        for name in (
            settings.apprise_variables if platform == APPRISE else PLATFORMS[platform].tokens
        ):
            if not variable(home, name):
                yield Finding("error", f"{platform} needs {name}", f"add it to {home.dotenv}")


def _refusal_to_bind(host: str, port: int) -> OSError | None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # As the daemon does.
            trial.bind((host, port))
    except OSError as error:
        return error
    return None


def _with_mode(paths: Iterable[Path], bits: int) -> Iterator[Path]:
    for path in dict.fromkeys(each.expanduser() for each in paths):
        if version_of(path) and path.stat().st_mode & bits:
            yield path


def _chmod(change: str, path: Path) -> str:
    return f"chmod {change} {shlex.quote(str(path))}"
