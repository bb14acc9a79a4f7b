"""A binding says what to run, as whom, where, and on which resource."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from archond.model.base import Name, Strict
from archond.model.duration import check_duration
from archond.model.flags import flag
from archond.model.rate import parse_rate
from archond.model.spending import parse_spend
from archond.model.values import Inputs

Overlap = Literal["skip", "queue", "coalesce", "latest"]
ROUTE_NAME = r"^[a-z0-9][a-z0-9_-]{0,63}\Z"
Capacity = Annotated[int, Meta(ge=1, le=10_000)]
KnownMounts = dict[str, list[str]]
"""For each mount point, what lies there beneath its disk, such as an automounter."""


class DefaultIsolation(Strict, frozen=True, tag_field="kind", tag="default"):
    """A worktree, unless the folder is no repository or the workflow says otherwise."""


class InPlace(Strict, frozen=True, tag_field="kind", tag="in-place"):
    pass


class Worktree(Strict, frozen=True, omit_defaults=True, tag_field="kind", tag="worktree"):
    branch: Name | None = None
    from_branch: Name | None = None
    base_override: Name | None = None


Isolation = DefaultIsolation | InPlace | Worktree


class Environment(Strict, frozen=True):
    """Replaces the owner's environment, so that steps get the same with or without a daemon."""

    path: str | None = None
    env_file: str | tuple[str, ...] | None = None
    env: dict[str, str] = {}

    @property
    def env_files(self) -> tuple[str, ...]:
        return each_of(self.env_file)


def each_of(paths: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (paths,) if isinstance(paths, str) else paths or ()


class Launch(Strict, frozen=True, omit_defaults=True):
    cwd: str
    workflow_name: Name
    inputs: Inputs
    isolation: Isolation | None = None
    """Absent means in place, unless the workflow asks for a worktree."""
    container: bool = False
    """Whatever the workflow and the settings say."""
    discovery_cwd: str | None = None
    config_source: str | None = None
    command: str | None = None
    """Run this as a one-step workflow called `workflow_name`, instead of looking one up."""
    environment: Environment | None = None
    mounts: KnownMounts = {}
    """The disks that a watch's files are on. No run starts or goes on while one is away."""

    def __post_init__(self) -> None:
        if not self.cwd.startswith("/"):
            raise ValueError(f"cwd must be an absolute path, not {self.cwd!r}")


class Controls(Strict, frozen=True, omit_defaults=True, kw_only=True):
    """The keys of a binding that govern its runs. Each run carries them, as `Run.controls`.

    A field here is all that a new key needs. It becomes a key of triggers.toml and of REST in
    snake_case, of Archon's JSON files in camelCase, and an option of `trigger set`. It must have a
    default, which is never written out, so that stored bindings decode and keep their digests.
    """

    detach: Annotated[bool, flag("", "Run in a process of its own.")] = False
    on_crash: Annotated[
        Literal["fail", "resume"],
        flag("ACTION", "fail (default), or resume a run whose process died."),
    ] = "fail"
    timeout: Annotated[
        str | None, flag("DURATION", "Stop and fail a run that takes longer, not counting pauses.")
    ] = None
    retries: Annotated[
        Annotated[int, Meta(ge=0, le=100)] | None,
        flag("N", "How often a failed run goes on from its failed steps."),
    ] = None
    """Unlike 0, None leaves the free retries of `model/retry.py` on."""
    retry_delay: Annotated[
        str, flag("DURATION", "The wait before the first retry: 30s, then doubling to an hour.")
    ] = "30s"
    finally_: Annotated[
        str | None,
        flag("COMMAND", "A bash command to run after any ending, which $ARCHON_STATUS names."),
    ] = field(default=None, name="finally")
    finally_timeout: Annotated[str, flag("DURATION", "How long that may take: 10m.")] = "10m"
    runs_values: Annotated[
        bool, flag("", "Let its `run` and `finally` run an input as code, unchecked.")
    ] = False
    rate: Annotated[
        str | None, flag("N/DURATION", "At most so many starts, such as 10/1h. The rest wait.")
    ] = None
    spend: Annotated[
        str | None,
        flag("USD/DURATION", "What its agents may cost, such as 5/1d. Further requests wait."),
    ] = None
    notify: Annotated[
        Literal["failure", "output", "always", "never"],
        flag("WHEN", "failure (default), output (also if it prints anything), always or never."),
    ] = "failure"
    routes: Annotated[
        list[str] | None, flag("NAME", "Only this route hears of it: its name, or a platform.")
    ] = None

    def __post_init__(self) -> None:
        """Raises ValueError, naming the key and the fix, for what a type can't check."""
        check_duration("timeout", self.timeout, "100ms")
        check_duration("finally_timeout", self.finally_timeout, "100ms", "7d")
        if self.finally_ is not None and (not self.finally_.strip() or "\0" in self.finally_):
            raise ValueError("`finally` must be a bash command, and is empty or has a NUL byte")
        check_duration("retry_delay", self.retry_delay, "100ms", "7d")
        if self.rate is not None:
            parse_rate(self.rate)
        if self.spend is not None:
            parse_spend(self.spend)
        if self.routes is not None:
            _check_routes(self.routes)


def audience(controls: Controls) -> list[str] | None:
    """The names of the routes that hear a binding's alerts. None means all."""
    return [] if controls.notify == "never" else controls.routes


def _check_routes(names: list[str]) -> None:
    """The mistake is not quoted: it is likely a destination, which may be a secret."""
    if not names:
        raise ValueError('routes is empty: leave it out for all routes, or set notify = "never"')
    if not all(re.match(ROUTE_NAME, name) for name in names):
        raise ValueError(
            'routes takes one lower-case word for each route: a platform such as "ntfy", or the '
            "`name` that you give a route in config.yaml. Destinations never go in this file"
        )


class Binding(Controls, frozen=True, kw_only=True):
    binding_id: Name
    host_id: Name
    run_as_user_id: Name
    resource: Name
    capacity: Capacity = 1
    overlap: Overlap
    launch: Launch
    per: str | None = None
    """Each value of this input gets its own lane of the resource."""
    defined_in: str | None = None
    """Names the live file that holds this binding. Only its reload changes the capacity."""
    events_outdate: bool = False
    """Whether each event outdates all before it whatever its inputs, as a schedule's does."""
    order_matters: bool = False
    """Whether its events may be versions of one thing, as a webhook's may."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resource.startswith(("provider:", "run:")):
            raise ValueError(f"resource {self.resource!r} has a reserved prefix")

    @property
    def key(self) -> str:
        return binding_key(self.host_id, self.binding_id)

    @property
    def controls(self) -> Controls:
        return Controls(**control_values(self))

    def needing(self, mounts: KnownMounts) -> "Binding":
        return replace(self, launch=replace(self.launch, mounts=mounts))

    def plain(self) -> "Binding":
        """Without the keys that a source's own kind of binding adds."""
        return Binding(**{name: getattr(self, name) for name in Binding.__struct_fields__})


def binding_key(host: str, binding_id: str) -> str:
    """A binding's name among those of all hosts."""
    return f"{host}/{binding_id}"


def control_values(holder: object) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in Controls.__struct_fields__}
