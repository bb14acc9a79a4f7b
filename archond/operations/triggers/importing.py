"""Turning a crontab, or the hooks file of adnanh/webhook, into disabled triggers."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from archond.config.binding_table import BindingTable
from archond.config.files import from_data
from archond.config.home import Home
from archond.config.variables import append_variables, read_env_file, variable
from archond.errors import ConfigError, Conflict
from archond.importing import crontab, hooks
from archond.importing.cron_machine import Dialect, this_machine
from archond.importing.entry import ImportedEntry
from archond.model.base import Strict, View
from archond.operations.base import Context, operation
from archond.triggers.editing import Draft
from archond.triggers.interface import Trigger
from archond.triggers.registry import KINDS

Table = dict[str, Any]


class ImportCrontab(Strict, frozen=True):
    text: str
    timezone: str
    has_users: bool = False
    dry_run: bool = False
    dialect: Dialect | None = None
    """By default, that of this machine's cron."""


class ImportHooks(Strict, frozen=True):
    file: str
    cwd: str
    drop_rules: bool = False
    """Import a hook even if it loses a rule or a value by that."""
    dry_run: bool = False


class Outcome(View, frozen=True):
    origin: str
    status: Literal["imported", "present", "left_out"]
    trigger: str | None
    not_carried: list[str]
    notes: list[str]


class Imported(View, frozen=True):
    file: str
    dry_run: bool
    entries: list[Outcome]
    differences: list[str] = []
    """Those that hold for every entry."""


@operation("import.crontab", "operator")
async def import_crontab(context: Context, request: ImportCrontab) -> Imported:
    """Write a disabled schedule for each job of a crontab."""

    def work() -> Imported:
        machine = this_machine(request.timezone, request.dialect)
        entries = crontab.read_crontab(request.text, machine, has_users=request.has_users)
        report = _import(context.runtime.home, entries, drop=False, dry_run=request.dry_run)
        return replace(report, differences=[*crontab.DIFFERENCES, *machine.notes])

    return await context.runtime.offload(work)


@operation("import.hooks", "operator")
async def import_hooks(context: Context, request: ImportHooks) -> Imported:
    """Write a disabled webhook trigger for each hook of adnanh/webhook's JSON or YAML file."""
    home, entries = context.runtime.home, hooks.read_hooks_file(Path(request.file), request.cwd)
    report = await context.runtime.offload(
        lambda: _import(home, entries, drop=request.drop_rules, dry_run=request.dry_run)
    )
    return replace(report, differences=list(hooks.DIFFERENCES))


def _import(home: Home, entries: Iterable[ImportedEntry], *, drop: bool, dry_run: bool) -> Imported:
    batch = _Batch(home)
    outcomes = [batch.add(entry, drop=drop) for entry in entries]
    if not dry_run:
        batch.save()
    return Imported(str(home.triggers), dry_run, outcomes)


class _Batch:
    """What one import adds. It never changes a trigger, a binding or a secret that exists."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._draft = Draft(home)
        self._before = self._draft.config()
        self._names: set[str] = set()
        self._jobs: dict[tuple[object, ...], list[str]] = {}
        for trigger in self._draft.tables("triggers"):
            binding = self._draft.table("bindings", trigger["binding"]) or {}
            self._jobs.setdefault(_job_key(trigger, binding), []).append(trigger["name"])
        self._files: dict[tuple[tuple[str, str], ...], Path] = {}
        self._variables: dict[Path, dict[str, str]] = {}

    def add(self, entry: ImportedEntry, *, drop: bool) -> Outcome:
        obstacle = entry.obstacle or self._fault_of(entry)
        if obstacle or (entry.lost and not drop):
            reasons = [obstacle] if obstacle else entry.lost
            notes = [] if obstacle else ["--drop-rules would import it without that"]
            return Outcome(entry.origin, "left_out", None, reasons, notes)
        name = self._same_job(entry) or next(
            name for name in _names(entry.name) if self._can_name(entry, name)
        )
        self._names.add(name)
        if self._draft.table("triggers", name):
            return Outcome(entry.origin, "present", name, entry.lost, self._changes(entry, name))
        binding, trigger = self._tables(entry, name)
        if files := [str(self._file_for(block, entry, name)) for block in entry.variables]:
            binding["env_file"] = files if files[1:] else files[0]
        self._draft.set("bindings", name, binding)
        self._draft.set("triggers", name, trigger)
        notes = list(dict.fromkeys(entry.notes))
        if entry.secret:
            self._variables.setdefault(self._home.dotenv, {})[_secret_name(name)] = entry.secret
            notes.append(f"Its secret is {_secret_name(name)} in {self._home.dotenv}")
        if name != entry.name and (hook := _parsed(trigger).hook):
            notes.append(f"The name {entry.name!r} was taken, so its path is {hook.url_path}")
        return Outcome(entry.origin, "imported", name, entry.lost, notes)

    def save(self) -> None:
        """The triggers go first: once they name a secret, no step can be given it."""
        self._draft.config()
        if not self._draft.save():
            raise Conflict(f"{self._home.triggers} was edited meanwhile", hint="import again")
        for path, variables in self._variables.items():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            append_variables(path, variables)

    def _tables(self, entry: ImportedEntry, name: str) -> tuple[Table, Table]:
        binding = {"name": name, **entry.binding}
        trigger = {"name": name, "binding": name, **entry.trigger}
        if entry.secret:
            trigger["credential"] = {"type": "env", "name": _secret_name(name)}
        return binding, trigger

    def _fault_of(self, entry: ImportedEntry) -> str | None:
        binding, trigger = self._tables(entry, entry.name)
        if any("\0" in text for text in (entry.secret or "", *entry.values)):
            return "One of its values holds a NUL byte"
        try:
            from_data(binding, BindingTable, where="As a binding")
            _parsed(trigger)
        except ConfigError as error:
            return str(error)
        return None

    def _can_name(self, entry: ImportedEntry, name: str) -> bool:
        """Whether the name is free, or is what an earlier import gave this same entry."""
        if name in self._names:
            return False
        binding, trigger = self._draft.table("bindings", name), self._draft.table("triggers", name)
        if binding is None and trigger is None:
            secret = _secret_name(name)
            is_held = secret in self._variables.get(self._home.dotenv, {})
            has_secret = entry.secret and (is_held or variable(self._home, secret))
            return not has_secret
        ours = self._tables(entry, name)
        return ours[0].items() <= (binding or {}).items() and (
            ours[1].items() <= (trigger or {}).items()
        )

    def _same_job(self, entry: ImportedEntry) -> str | None:
        """The schedule that runs this command at these times, under whatever name it has now."""
        if "cron" not in entry.trigger:
            return None
        key = _job_key(entry.trigger, entry.binding)
        return next((name for name in self._jobs.get(key, ()) if name not in self._names), None)

    def _changes(self, entry: ImportedEntry, name: str) -> list[str]:
        """How an entry that is present differs from its trigger, which is left as it is."""
        trigger = self._draft.table("triggers", name) or {}
        binding = self._draft.table("bindings", trigger["binding"]) or {}
        keys = [key for key, value in entry.trigger.items() if trigger.get(key) != value]
        keys += [key for key, value in entry.binding.items() if binding.get(key) != value]
        files = self._before.bindings[trigger["binding"]].env_files
        has = {k: v for file in files for k, v in read_env_file(Path(file).expanduser()).items()}
        wanted = {k: v for block in entry.variables for k, v in block.items()}
        keys += [f"${key}" for key, value in wanted.items() if has.get(key) != value]
        fix = f"To replace it, run `archon trigger remove {name}` and import again"
        return [f"It is left as it is, and differs in {', '.join(keys)}. {fix}"] if keys else []

    def _file_for(self, block: dict[str, str], entry: ImportedEntry, name: str) -> Path:
        """The file that has these variables, or else a new one."""
        if (content := tuple(block.items())) not in self._files:
            stems = _names(entry.variables_name or name)
            paths = (self._home.path / "imported" / f"{stem}.env" for stem in stems)
            unused = (path for path in paths if path not in self._variables)
            path = next(each for each in unused if read_env_file(each) in ({}, block))
            self._files[content] = path
            self._variables[path] = {} if read_env_file(path) else block
        return self._files[content]


def _job_key(trigger: Table, binding: Table) -> tuple[object, ...]:
    return trigger.get("cron"), binding.get("cwd"), binding.get("run")


def _parsed(trigger: Table) -> Trigger:
    return from_data(trigger, KINDS[trigger["type"]], where="As a trigger")


def _names(first: str) -> Iterator[str]:
    yield first
    yield from (f"{first}-{number}" for number in count(2))


def _secret_name(trigger: str) -> str:
    return f"HOOK_{trigger.upper().replace('-', '_')}_SECRET"
