"""The home's config.yaml, a repository's, and a run config, and how they are layered.

Each file has a struct of its own. What only the operator may decide (confinement, programs, notice
routes) is a field of `Settings` alone, so no other file has a way to say it.
"""

import ipaddress
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Meta, field, structs

from archond.config.chat_platforms import APPRISE
from archond.config.files import from_data
from archond.config.home import Home, project_file
from archond.config.keys import Sifted, last_good, read_sifted
from archond.errors import Invalid
from archond.model.base import Name, Record, View
from archond.model.binding import ROUTE_NAME
from archond.model.container import Container
from archond.model.rate import parse_rate
from archond.model.spending import DEFAULT_EVENT_RATE, NO_EVENT_RATE

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent"]
Tier = Literal["small", "medium", "large"]
WebSearchMode = Literal["disabled", "cached", "live"]
SettingSource = Literal["user", "project", "local"]
VariableName = Annotated[str, Meta(pattern=r"^[^=\x00]+\Z")]
AbsolutePath = Annotated[str, Meta(pattern=r"^(~|(/|~/)[^\x00]*)\Z")]

_HOST = (
    r"((\*\.)?[\w-]+(\.[\w-]+)*\.?|\[[\da-fA-F:.]+\])(:[1-9]\d{0,4})?"
    r"|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*(/\d{1,3})?|[\d.]+/\d{1,2}"
)

TIERS: tuple[Tier, ...] = get_args(Tier)


class Assistant(View, frozen=True):
    """A provider's defaults."""

    model: Name | None = None
    model_reasoning_effort: Effort | None = None
    web_search_mode: WebSearchMode | None = None
    setting_sources: list[SettingSource] | None = None


class HomeAssistant(Assistant, frozen=True):
    claude_binary_path: AbsolutePath | None = None
    codex_binary_path: AbsolutePath | None = None


class Preset(View, frozen=True):
    """What a tier or an alias stands for."""

    provider: Name
    model: Name
    effort: Effort | None = None


class Worktrees(View, frozen=True):
    base_branch: Name | None = None
    remote: Name | None = None
    path: Name | None = None
    copy_files: list[Name] | None = None
    init_submodules: bool | None = None

    def __post_init__(self) -> None:
        for path in filter(None, (self.path, *(self.copy_files or ()))):
            parts = PurePosixPath(path).parts
            if not parts or path.startswith("/") or {"..", ".git"} & {p.lower() for p in parts}:
                raise ValueError(f"{path!r} must be a relative path inside the repository's files")


class Containers(View, frozen=True):
    """Archon's keys. A container is refused while any of the last three is set."""

    enabled: bool | None = None
    network: Literal["bridge", "none"] | None = None
    image: Name | None = None
    memory_mb: int | None = None
    pids_limit: int | None = None


class Docs(View, frozen=True):
    path: Name | None = None


class Commands(View, frozen=True):
    folder: Name | None = None


class Layer(View, frozen=True):
    """The keys that all three files have."""

    assistant: Name | None = None
    default_assistant: Name | None = None
    assistants: Mapping[str, Assistant] = {}
    tiers: dict[Tier, Preset] = {}
    aliases: dict[Name, Preset] = {}
    docs: Docs = Docs()
    env: dict[VariableName, str | int | bool] = {}


class RepositoryLayer(Layer, frozen=True):
    worktree: Worktrees = Worktrees()
    commands: Commands = Commands()
    container: Containers = Containers()


class NoticeRoute(View, frozen=True):
    platform: Name
    written: Name | int = field(name="destination")
    """Telegram's chat ids are numbers, which nobody thinks of quoting."""
    name: Annotated[str, Meta(pattern=ROUTE_NAME)] | None = None
    """For a binding's `routes`. Several routes may share one."""

    def __post_init__(self) -> None:
        if self.platform == APPRISE and not re.fullmatch(r"[A-Za-z_]\w*", self.destination):
            raise ValueError("an Apprise URL is a secret: give the variable that holds it, in .env")

    @property
    def destination(self) -> str:
        return str(self.written)


class Heartbeat(View, frozen=True):
    url: Annotated[str, Meta(pattern=r"^https?://\S+\Z")]
    every_seconds: Annotated[int, Meta(ge=1)] = 60


class Console(View, frozen=True):
    host: Name = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 3090
    allow_remote: bool = False
    proxy_header: Name | None = None
    trusted_proxies: list[str] = []

    def __post_init__(self) -> None:
        for network in self.trusted_proxies:
            ipaddress.ip_network(network, strict=False)
        if self.proxy_header and not self.trusted_proxies:
            raise ValueError("proxyHeader needs the proxy's addresses in trustedProxies")


class WebPush(View, frozen=True):
    subject: Name | None = None
    allow_private: list[Name] = []


class Provider(View, frozen=True):
    """Any command-line agent that reads a prompt on stdin and answers on stdout."""

    command: Annotated[list[str], Meta(min_length=1)]
    model_flag: Name | None = None
    state: list[AbsolutePath] = []
    """Where it has to write, outside the run's folders."""
    variables: list[VariableName] = []
    """Its key, and whatever else it needs of the home's `.env`."""
    hosts: list[str] = []
    """What it must reach, whatever `agents.network` says."""

    def __post_init__(self) -> None:
        _check_hosts(self.hosts)


class Agents(View, frozen=True):
    confine: bool = True
    event_rate: str = DEFAULT_EVENT_RATE
    """How many runs with agents events may start, over all bindings."""
    writable: list[AbsolutePath] = []
    readable: list[AbsolutePath] = []
    hidden: list[AbsolutePath] = []
    variables: list[VariableName] = []
    allow: list[Literal["gh", "ssh-agent", "namespaces"]] = []
    network: Literal["public", "open", "none"] | list[str] = "public"

    def __post_init__(self) -> None:
        if isinstance(self.network, list):
            _check_hosts(self.network)


def _check_hosts(hosts: list[str]) -> None:
    for host in hosts:
        if host.lower() in ("localhost", "127.0.0.1", "::1", "[::1]"):
            raise ValueError(f"{host} needs its port, as in localhost:5432")
        if host in ("open", "none"):
            raise ValueError(f"{host} stands alone, and not in a list of hosts")
        if not re.fullmatch(_HOST, host, re.ASCII):
            forms = "example.com, *.example.com, db.lan:5432 or 10.1.0.0/16"
            raise ValueError(f"{host!r} is no host such as {forms}")


class Settings(RepositoryLayer, frozen=True):
    assistants: Mapping[str, HomeAssistant] = {}
    providers: dict[Name, Provider] = {}
    agents: Agents = field(default_factory=Agents)
    attention_notices: list[NoticeRoute] = []
    written_url: Annotated[str, Meta(pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?\Z")] | None = field(
        default=None, name="publicUrl"
    )
    max_concurrent_runs: Annotated[int, Meta(ge=1)] = 32
    console: Console = field(default_factory=Console)
    web_push: WebPush = field(default_factory=WebPush)
    heartbeat: Heartbeat | None = None

    def __post_init__(self) -> None:
        routes = [(route.platform, route.destination) for route in self.attention_notices]
        for position, route in enumerate(routes):
            if route in routes[:position]:
                raise ValueError(f"attentionNotices[{position}] repeats an earlier route")
        if self.agents.event_rate != NO_EVENT_RATE:
            parse_rate(self.agents.event_rate, "agents.eventRate")
        if taken := self.providers.keys() & {"claude", "codex"}:
            raise ValueError(f"providers.{min(taken)} is built in: give yours another name")

    @property
    def apprise_variables(self) -> tuple[str, ...]:
        return tuple(
            each.destination for each in self.attention_notices if each.platform == APPRISE
        )

    def within(self, container: Container | None) -> "Settings":
        """As they hold in a run's container, where nothing is unconfined."""
        if container is None:
            return self
        network = self.agents.network if container.has_network else "none"
        agents = structs.replace(self.agents, confine=True, network=network)
        return structs.replace(self, agents=agents)

    @property
    def public_url(self) -> str | None:
        return self.written_url and self.written_url.rstrip("/")


class RunSettings(Record, frozen=True):
    """What holds for one run: the home's file, then the repository's, then the run config."""

    operator: Settings
    assistant: str
    assistants: dict[str, Assistant]
    tiers: dict[str, Preset]
    aliases: dict[str, Preset]
    worktree: Worktrees
    container: Containers
    docs_path: str
    commands_folder: str | None
    env: dict[str, str]


def read_settings(home: Home) -> Settings:
    return _home_file(home.settings).value


def settings_problem(home: Home) -> str | None:
    """Why the home's file is broken, while its last good version is in force."""
    return _home_file(home.settings).problem


def read_run_config(path: Path) -> dict[str, Any]:
    """A run config's keys that we use, as plain data for a `Plan`."""
    return read_sifted(path, Layer).data


def rebind_models(run_config: Mapping[str, Any], specs: Mapping[str, str]) -> dict[str, Any]:
    """A run config in which each tier or `@alias` stands for a `provider/model`."""
    rebound = dict(run_config)
    for name, spec in specs.items():
        provider, _, model = spec.partition("/")
        if not (provider and model and (name in TIERS or name.startswith("@"))):
            raise Invalid(
                f"--model {name}={spec} is not understood",
                hint="name a tier or an @alias, as in large=claude/opus",
            )
        key = "tiers" if name in TIERS else "aliases"
        rebound[key] = {**rebound.get(key, {}), name: {"provider": provider, "model": model}}
    from_data(rebound, Layer, where="--model")
    return rebound


def run_settings(
    home: Home, project: str, run_config: Mapping[str, Any] | None = None
) -> RunSettings:
    operator = read_settings(home)
    repository = _repository_layer(home, project).value
    layers: list[Layer] = [operator, repository]
    if run_config:
        layers.append(msgspec.convert(run_config, Layer))
    assistant, docs_path = "claude", "docs/"
    assistants: dict[str, Assistant] = {}
    for layer in layers:
        assistant = layer.assistant or layer.default_assistant or assistant
        docs_path = layer.docs.path or docs_path
        for name, defaults in layer.assistants.items():
            assistants[name] = overlay(assistants.get(name, Assistant()), defaults)
    return RunSettings(
        operator=operator,
        assistant=assistant,
        assistants=assistants,
        tiers={name: preset for layer in layers for name, preset in layer.tiers.items()},
        aliases={
            name.removeprefix("@"): preset
            for layer in layers
            for name, preset in layer.aliases.items()
        },
        worktree=overlay(operator.worktree, repository.worktree),
        container=overlay(operator.container, repository.container),
        docs_path=docs_path,
        commands_folder=repository.commands.folder or operator.commands.folder,
        env={name: value for layer in layers for name, value in variables(layer).items()},
    )


def settings_warnings(home: Home, project: str | None = None) -> list[str]:
    """Unused keys, and why a broken file's last good version is in force."""
    repository = _repository_layer(home, project).warnings if project else []
    return _home_file(home.settings).warnings + repository


def variables(layer: Layer) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else str(value).lower()
        for name, value in layer.env.items()
    }


S = TypeVar("S", bound=msgspec.Struct)


def overlay(under: S, over: S) -> S:
    """`under`, with each of its fields that `over` sets."""
    values = ((name, getattr(over, name)) for name in under.__struct_fields__)
    return structs.replace(under, **{name: value for name, value in values if value is not None})


def _repository_layer(home: Home, project: str) -> Sifted[RepositoryLayer]:
    path = project_file(project, "config.yaml")
    # For a run in the user's own home folder, the two files are one.
    return Sifted(RepositoryLayer(), {}, []) if path == home.settings else _repository_file(path)


_home_file = last_good(Settings)
_repository_file = last_good(RepositoryLayer)
