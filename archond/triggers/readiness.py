"""What a trigger lacks in order to work. It is looked up each time, and never stored."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from archond.blocking.jobs import BRIEF_SECONDS, Job, Reach
from archond.blocking.waiting import look_at, look_at_each
from archond.config.binding_table import BindingTable
from archond.config.credentials import credential_files
from archond.config.files import version_of
from archond.config.home import Home
from archond.config.settings import read_settings
from archond.config.variables import read_env_file
from archond.errors import ArchonError, ConfigError, Hung
from archond.journal import routes, users
from archond.journal.transaction import Transaction
from archond.model.base import new_id
from archond.model.binding import Binding
from archond.model.notice import WEB_PUSH
from archond.triggers.file import NoHost, TriggersFile
from archond.triggers.interface import Trigger
from archond.triggers.runtime import TriggerRuntime

_TOGETHER_SECONDS = 0.2

_Checks = dict[Hashable, tuple[str, Callable[[], list[str]]]]
"""Each with what to name if it hangs."""


class HostRuntime(TriggerRuntime, Protocol):
    is_daemon: bool
    host: str | None


async def what_is_missing(
    runtime: HostRuntime, config: TriggersFile, chosen: Sequence[Trigger]
) -> dict[str, list[str]]:
    """By trigger: each thing to set up, with its fix."""
    run_as = {config.bindings[trigger.binding].run_as for trigger in chosen}

    def unknown_users(tx: Transaction) -> dict[str | None, list[str]]:
        return {name: _problems(partial(users.run_as, tx, name)) for name in run_as if name}

    about_users = await runtime.read(unknown_users)
    elsewhere = await runtime.read(partial(routes.names_elsewhere, home=runtime.home.id))
    home, host = runtime.home, config.host_in(runtime.home)
    checks: _Checks = {}
    for trigger in chosen:
        table = config.bindings[trigger.binding]
        if (key := _launch_key(table, trigger)) not in checks:
            binding = table.as_binding(host or "", "", config.path, "")
            checks[key] = table.cwd, partial(_about_launch, home, host, binding, trigger)
        what = f"What the trigger {trigger.name!r} reads"
        checks[trigger.name] = what, partial(_about_kind, home, config, trigger)
    found = await check_each(checks)
    return {
        trigger.name: [
            *_about_host(runtime, host),
            *about_users.get(config.bindings[trigger.binding].run_as, []),
            *found[_launch_key(config.bindings[trigger.binding], trigger)],
            *found[trigger.name],
            *_problems(partial(_check_routes, home, config.bindings[trigger.binding], elsewhere)),
        ]
        for trigger in chosen
    }


def needed_paths(home: Home, config: TriggersFile) -> list[Path]:
    """While these stay as they are, so does most of what the enabled triggers lack."""
    named = {
        path
        for trigger in config.triggers.values()
        if trigger.enabled and (table := config.bindings[trigger.binding])
        for path in (table.cwd, *table.env_files, *trigger.needed_paths())
        if path
    }
    paths = {home.dotenv, home.settings, *(Path(path).expanduser() for path in named)}
    return sorted(paths.union(credential_files(home)))


async def check_each(checks: _Checks) -> dict[Hashable, list[str]]:
    """One thread does them all. If it hangs, each gets its own, to show which is at fault."""

    def check_all() -> dict[Hashable, list[str]]:
        return {key: check() for key, (_, check) in checks.items()}

    with suppress(Hung):
        return await look_at(Reach("", tuple(checks)), check_all, _TOGETHER_SECONDS)
    jobs = {key: Job(check, Reach(at, key), BRIEF_SECONDS) for key, (at, check) in checks.items()}
    await look_at_each(list(jobs.values()))
    found = {}
    for key, job in jobs.items():
        try:
            found[key] = job.result()
        except ArchonError as error:
            found[key] = [str(error)]
    return found


def _about_host(runtime: HostRuntime, host: str | None) -> list[str]:
    if host is None:
        return [str(NoHost())]
    if runtime.is_daemon and runtime.host not in (None, host):
        return [f"The daemon is the host {runtime.host!r}, no longer {host!r} (restart it)"]
    return []


def _launch_key(table: BindingTable, trigger: Trigger) -> Hashable:
    """All that `_about_launch` depends on. Many bindings differ only in their command."""
    place = table.host, table.cwd, table.isolation, table.env_file, bool(table.spend)
    return place, table.workflow, tuple(table.inputs), tuple(trigger.inputs)


def _about_launch(home: Home, host: str | None, binding: Binding, trigger: Trigger) -> list[str]:
    if binding.host_id != (host or ""):
        return []  # Its folder and workflow are on the other host.
    return _problems(
        lambda: _check_workflow(home, binding, trigger), lambda: _check_env_file(binding)
    )


def _about_kind(home: Home, config: TriggersFile, trigger: Trigger) -> list[str]:
    listener = _problems(lambda: _check_listener(home, config)) if trigger.needs_port else []
    return _problems(lambda: trigger.check_ready(home)) + listener


def _check_workflow(home: Home, binding: Binding, trigger: Trigger) -> None:
    """Prepare a run and drop it. That also shows whether the workflow takes these inputs."""
    from archond.workflow.preparation import prepare, sample_inputs

    inputs = sample_inputs(home, binding.launch, trigger.inputs)
    prepare(home, binding.launch, run_id=new_id(), event_inputs=inputs, spend=binding.spend)


def _check_env_file(binding: Binding) -> None:
    for path in binding.launch.environment.env_files if binding.launch.environment else ():
        if version_of(path) is None:
            raise ConfigError(f"The env_file {path} does not exist", hint="create it")
        read_env_file(Path(path))


def _check_routes(home: Home, table: BindingTable, elsewhere: set[str]) -> None:
    if table.routes is None:
        return
    written = read_settings(home).attention_notices
    own = {word for route in written for word in (route.platform, route.name) if word}
    known = {WEB_PUSH} | own | elsewhere
    if unknown := [name for name in table.routes if name not in known]:
        raise ConfigError(
            f"There is no route {unknown[0]!r}",
            hint=f"choose from {', '.join(sorted(known))}, or give a route in {home.settings} "
            f"`name: {unknown[0]}`",
        )


def _check_listener(home: Home, config: TriggersFile) -> None:
    if not config.webhook.enable:
        raise ConfigError(
            "The webhook listener is off",
            hint=f"run `archon init --webhook`, or set [webhook] enable = true in {home.triggers}",
        )


def _problems(*checks: Callable[[], object]) -> list[str]:
    found = []
    for check in checks:
        try:
            check()
        except Hung:
            raise
        except ArchonError as error:
            found.append(str(error))
        except OSError as error:
            found.append(f"Can't read {error.filename}: {error.strerror}")
    return found
