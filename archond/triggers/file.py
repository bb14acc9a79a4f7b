"""triggers.toml: the host's name, its bindings and its triggers."""

import ipaddress
import re
import tomllib
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from msgspec import Meta, Raw
from msgspec.structs import fields, replace

from archond.config.binding_table import SECRET_NAME, BindingTable
from archond.config.files import from_data, read_text, until_changed, version_of
from archond.config.home import Home, cli_identity
from archond.config.variables import variable
from archond.errors import ConfigError, Invalid, NotFound
from archond.journal import paths, rates, renaming, resources, users
from archond.journal.renaming import Renaming
from archond.journal.transaction import Transaction
from archond.model.base import Name, Record
from archond.model.changes import TopicChanged
from archond.model.retention import Retention
from archond.model.signal import trigger_source
from archond.model.table import Table, Text
from archond.triggers.bound import BoundTrigger
from archond.triggers.interface import Trigger
from archond.triggers.mistakes import fix_for_key, fix_for_syntax
from archond.triggers.registry import KINDS

T = TypeVar("T", bound=Table)

RELOAD = TopicChanged("triggers.toml")
"""Asks the daemon to look at the file now."""
RELOADED = TopicChanged("triggers")


class NoHost(ConfigError):
    def __init__(self) -> None:
        super().__init__("This home has no host name", hint="run `archon init`")


class NoTrigger(NotFound):
    def __init__(self, name: str, known: list[str]) -> None:
        hint = _nearest(name, known) or "`archon trigger status` lists them"
        super().__init__(f"There is no trigger {name!r}", hint=hint)


class ListenerSettings(Table, frozen=True):
    enable: bool = False
    bind: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8787
    allow_remote: bool = False
    max_concurrent: Annotated[int, Meta(ge=1, le=100_000)] = 512

    def __post_init__(self) -> None:
        if not ipaddress.ip_address(self.bind).is_loopback and not self.allow_remote:
            raise ValueError(f"bind = {self.bind!r} is beyond loopback: add allow_remote = true")


class _Outline(Table, frozen=True):
    """The file's top level. Its tables are checked one by one, so that errors can name them."""

    host: Name | None = None
    path: Text | None = None
    webhook: dict[str, Raw] = {}
    retention: dict[str, Raw] | None = None
    bindings: list[dict[str, Raw]] = []
    triggers: list[dict[str, Raw]] = []


class TriggersFile(Record, frozen=True, dict=True):
    host: str | None = None
    path: str | None = None
    """The PATH of every step that these bindings start."""
    webhook: ListenerSettings = ListenerSettings()
    retention: Retention | None = None
    bindings: dict[str, BindingTable] = {}
    triggers: dict[str, Trigger] = {}
    text: str = ""
    problem: str | None = None
    """Set when the file is broken, and this is the last good version of it."""

    def host_in(self, home: Home) -> str | None:
        return variable(home, "ARCHON_TRIGGER_HOST") or self.host

    def listener_in(self, home: Home) -> ListenerSettings:
        port = variable(home, "ARCHON_WEBHOOK_PORT")
        if port is None:
            return self.webhook
        if not (re.fullmatch(r"[0-9]{1,5}", port) and int(port) <= 65_535):
            raise ConfigError(f"ARCHON_WEBHOOK_PORT = {port!r} is not a port from 0 to 65535")
        return replace(self.webhook, port=int(port))

    def trigger(self, name: str) -> Trigger:
        if name not in self.triggers:
            raise NoTrigger(name, list(self.triggers))
        return self.triggers[name]

    def bind(self, tx: Transaction, home: Home, host: str, trigger: Trigger) -> BoundTrigger:
        """Needs a write transaction, as a fresh home has no user yet."""
        table = self.bindings[trigger.binding]
        user = (
            users.run_as(tx, table.run_as)
            if table.run_as
            else users.find_or_add(tx, "cli", cli_identity())
        )
        binding = table.as_binding(host, user.id, self.path, paths.file_of(host, home))
        if trigger.mapping and trigger.events_outdate:
            binding = replace(binding, events_outdate=True)
        if trigger.order_matters:
            binding = replace(binding, order_matters=True)
        source = trigger_source(host, trigger.name)
        if renamed := self._renaming(host, trigger):
            renaming.move_present(tx, renamed)
        return BoundTrigger(source, trigger.revision, binding, trigger.mapping, renamed)

    def renamings(self, host: str) -> list[Renaming]:
        return [found for each in self.triggers.values() if (found := self._renaming(host, each))]

    def _renaming(self, host: str, trigger: Trigger) -> Renaming | None:
        if (old := trigger.renamed_from) is None:
            return None
        with_binding = trigger.binding == trigger.name and old not in self.bindings
        return Renaming(host, old, trigger.name, with_binding)

    def put_in_force(self, tx: Transaction, home: Home, host: str, only: str | None = None) -> None:
        """Record the capacities and rates of the bindings, or of one. Nothing else changes them."""
        defined_in = paths.file_of(host, home)
        for renamed in self.renamings(host):
            renaming.move_present(tx, renamed)
        in_use = {each.binding for each in self.triggers.values() if each.enabled}
        tables = [self.bindings[only]] if only else self.bindings.values()
        bindings = [table.as_binding(host, "", self.path, defined_in) for table in tables]
        for each in bindings:
            is_in_use = each.binding_id in in_use
            resources.reload(tx, each.resource, each.capacity, defined_in, is_in_use=is_in_use)
        rates.reload(tx, bindings, defined_in)

    @cached_property
    def wants_webhook_port(self) -> bool:
        hooks = (each for each in self.triggers.values() if each.hook)
        return self.webhook.enable and any(h.enabled or h.listens_while_disabled for h in hooks)


def read_triggers(home: Home) -> TriggersFile:
    """What is in force: the file or, while it is broken, the last version that a daemon loaded."""
    try:
        return _read(home.triggers)
    except Invalid as error:
        with suppress(Invalid):
            if version_of(home.last_good_triggers):
                return replace(_read(home.last_good_triggers), problem=str(error))
        raise


def check_triggers(home: Home) -> TriggersFile:
    """The file as it is now, or the reason why it is broken."""
    config = read_triggers(home)
    if config.problem:
        raise ConfigError(config.problem)
    config.listener_in(home)
    return config


def host_id(home: Home) -> str | None:
    return read_triggers(home).host_in(home)


@until_changed
def _read(path: Path) -> TriggersFile:
    return parse_triggers(read_text(path) if path.exists() else "", str(path))


@lru_cache(maxsize=2)  # An edit is parsed to check it, and the reload that follows is then free.
def parse_triggers(text: str, where: str) -> TriggersFile:
    data = parse_toml(text, where)
    outline = _table(data, _Outline, where)
    bindings: dict[str, BindingTable] = {}
    triggers: dict[str, Trigger] = {}
    for number, table in enumerate(data.get("bindings", []), 1):
        place = f"{where}: binding {table.get('name', number)!r}"
        _add(bindings, _table(table, BindingTable, place), place)
    for number, table in enumerate(data.get("triggers", []), 1):
        place = f"{where}: trigger {table.get('name', number)!r}"
        trigger = _table(table, _trigger_type(table, place), place)
        _check_binding_of(trigger, bindings, place)
        _add(triggers, trigger, place)
    _check_capacities(bindings, where)
    _check_old_names(triggers, where)
    webhook = _table(data.get("webhook", {}), ListenerSettings, f"{where}: [webhook]")
    retention = _table(data.get("retention", {}), Retention, f"{where}: [retention]")
    return TriggersFile(
        outline.host,
        outline.path,
        webhook,
        None if retention == Retention() else retention,
        bindings,
        triggers,
        text,
    )


def parse_toml(text: str, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=_exact_float)
    except (ValueError, RecursionError) as error:
        hint = fix_for_syntax(text, str(error))
        raise ConfigError(f"{where} is not valid TOML: {error}", hint=hint) from error


def _exact_float(text: str) -> Raw:
    if text.endswith(("inf", "nan")):
        raise ValueError(f"{text} is not a number that JSON can hold")
    return Raw(text.replace("_", "").removeprefix("+"))


def _trigger_type(table: dict[str, Any], where: str) -> type[Trigger]:
    if (kind := KINDS.get(str(table.get("type")))) is None:
        raise ConfigError(f"{where}: `type` must be one of {', '.join(KINDS)}")
    return kind


def _table(table: dict[str, Any], kind: type[T], where: str) -> T:
    known = list(kind.__struct_encode_fields__)
    for key, value in table.items():
        is_unknown = key not in known and key != kind.__struct_config__.tag_field
        if (is_unknown and SECRET_NAME.search(key)) or _is_bare_credential(key, value):
            raise ConfigError(
                f"{where}: `{key}` holds a secret, and secrets never go in this file",
                hint='name it: credential = { type = "env", name = "VARIABLE" }, '
                'or { type = "file", path = "/…" }',
            )
        if is_unknown:
            hint = fix_for_key(key, known) or _nearest(key, known)
            hint = hint or f"the keys are {', '.join(sorted(known))}"
            raise ConfigError(f"{where}: unknown key {key!r}", hint=hint)
        if (choices := _choices(kind).get(key)) and value not in choices:
            raise ConfigError(f"{where}: `{key}` must be one of {', '.join(choices)}")
    return from_data(table, kind, where=where)


@cache
def _choices(kind: type[Table]) -> dict[str, tuple[str, ...]]:
    # A field with an option of `trigger set` is `Annotated`, and `__origin__` is then its type.
    types = {
        each.encode_name: each.type.__origin__ if get_origin(each.type) is Annotated else each.type
        for each in fields(kind)
    }
    return {key: get_args(each) for key, each in types.items() if get_origin(each) is Literal}


def _is_bare_credential(key: str, value: object) -> bool:
    return key == "credential" and (not isinstance(value, dict) or "value" in value)


def _nearest(word: str, known: list[str]) -> str | None:
    import difflib

    nearest = difflib.get_close_matches(word, known, 1)
    return f"did you mean {nearest[0]!r}?" if nearest else None


def _add(named: dict[str, Any], table: BindingTable | Trigger, where: str) -> None:
    if named.setdefault(table.name, table) is not table:
        raise ConfigError(f"{where} is defined twice", hint="rename one")


def _check_binding_of(trigger: Trigger, bindings: dict[str, BindingTable], where: str) -> None:
    binding = bindings.get(trigger.binding)
    if binding is None:
        hint = _nearest(trigger.binding, list(bindings)) or "add it under [[bindings]]"
        raise ConfigError(f"{where}: there is no binding {trigger.binding!r}", hint=hint)
    if binding.per is not None and binding.per not in {*binding.inputs, *trigger.inputs}:
        raise ConfigError(
            f"{where}: its binding has per = {binding.per!r}, but nothing gives that input",
            hint="add it to the `inputs` of the trigger or of the binding",
        )
    try:
        trigger.check_binding(binding)
    except ValueError as error:
        raise ConfigError(f"{where}: {error}") from error


def _check_old_names(triggers: dict[str, Trigger], where: str) -> None:
    taken = set(triggers)
    for trigger in triggers.values():
        if (old := trigger.renamed_from) in taken:
            raise ConfigError(
                f"{where}: trigger {trigger.name!r} has renamed_from = {old!r}, which is in use",
                hint="remove that key once the rename has been in force",
            )
        taken |= {old} if old else set()


def _check_capacities(bindings: dict[str, BindingTable], where: str) -> None:
    first: dict[str, BindingTable] = {}
    for binding in bindings.values():
        other = first.setdefault(binding.resource, binding) if binding.resource else binding
        if other.capacity != binding.capacity:
            raise ConfigError(
                f"{where}: the bindings {other.name!r} and {binding.name!r} give the resource "
                f"{binding.resource!r} different capacities",
                hint="make them agree",
            )
