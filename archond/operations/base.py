"""What an operation is, and what it may ask of the process that it runs in."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Annotated, Any, Generic, NamedTuple, Protocol, TypeVar, get_type_hints

from msgspec import Meta

from archond.config.home import Home
from archond.errors import NotFound, Unavailable
from archond.journal.transaction import Transaction
from archond.model.actor import ActorState
from archond.model.base import View
from archond.model.changes import Change
from archond.model.lifetime import Departure, RestartDaemon, StopDaemon
from archond.model.refusals import Refusals
from archond.model.run import Run
from archond.model.user import Access, Caller

T = TypeVar("T")
In = TypeVar("In")
Out = TypeVar("Out")


class DaemonLifetime(Protocol):
    """Both return as soon as the daemon has agreed, since it can't answer once it has gone."""

    @property
    def is_stopping(self) -> bool: ...

    async def stop(self, request: StopDaemon) -> Departure: ...

    async def restart(self, request: RestartDaemon) -> Departure: ...


class Runtime(Protocol):
    """All that an operation may wait for. `Cold` implements it for a command, `Live` for actors."""

    home: Home
    host: str | None
    """The host whose work this process prepares and starts unasked."""
    is_daemon: bool
    lifetime: DaemonLifetime | None
    addresses: dict[str, str]
    refusals: Refusals

    @property
    def owner(self) -> str: ...

    @property
    def is_shared(self) -> bool:
        """Whether the journal is PostgreSQL's."""

    async def read(self, work: Callable[[Transaction], T]) -> T: ...

    async def commit(self, work: Callable[[Transaction], T]) -> T:
        """Return once `work` is durable and announced. If it raises, it is undone."""

    async def offload(self, work: Callable[[], T]) -> T:
        """Do something slow without holding up others."""

    async def sleep(self, seconds: float) -> None: ...

    async def start(self, runs: Sequence[Run]) -> None:
        """Have admitted runs executed, by an actor or by a detached process."""

    def publish(self, changes: Sequence[Change]) -> None:
        """Announce changes that no commit of this process made."""

    def actors(self) -> list[ActorState]: ...

    async def journal_trouble(self) -> Unavailable | None:
        """Why a daemon could not record a delivery now. A command finds out by trying."""

    async def examine_journal(self) -> list[str]:
        """Raise if it is damaged, which may take a while. Give any setting that puts it at risk."""


class Context(NamedTuple):
    runtime: Runtime
    caller: Caller


class Nothing(View, frozen=True):
    pass


class ById(View, frozen=True):
    id: str


Limit = Annotated[int, Meta(ge=1, le=1000)]
"""How many rows a page may have."""
SearchText = Annotated[str, Meta(max_length=512)]


class Operation(Generic[In, Out]):
    """A use case: it takes a struct and gives one, after checking the caller's access."""

    def __init__(
        self, name: str, access: Access, perform: Callable[[Context, In], Awaitable[Out]]
    ) -> None:
        self.name = name
        self.module = perform.__module__
        self.access = access
        self.summary = (perform.__doc__ or "").partition("\n")[0]
        self._perform = perform

    async def __call__(self, context: Context, request: In) -> Out:
        context.caller.require(self.access)
        return await self._perform(context, request)

    @property
    def takes(self) -> type[In]:
        return self._hints["request"]  # type: ignore[no-any-return]

    @property
    def gives(self) -> type[Out]:
        return self._hints["return"]  # type: ignore[no-any-return]

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self._perform, include_extras=True)


_DECLARED: dict[str, Operation[Any, Any]] = {}
"""The operations of the modules that this process has imported."""


def operation(
    name: str, access: Access
) -> Callable[[Callable[[Context, In], Awaitable[Out]]], Operation[In, Out]]:
    """Declare an operation. `name` is a "noun.verb", by which a command asks the daemon for it."""

    def declare(perform: Callable[[Context, In], Awaitable[Out]]) -> Operation[In, Out]:
        if name in _DECLARED:
            raise TypeError(f"{_DECLARED[name].module} already has an operation {name!r}")
        _DECLARED[name] = Operation(name, access, perform)
        return _DECLARED[name]

    return declare


def operation_named(name: str, module: str = "") -> Operation[Any, Any]:
    """The caller says which module declares it, so that a daemon imports only those it needs."""
    if name not in _DECLARED and module.startswith("archond.operations."):
        with suppress(ImportError):  # The caller, which could import it, is of another version.
            import_module(module)
    if name not in _DECLARED:
        raise NotFound(f"The daemon has no operation {name!r}", hint="restart it after an upgrade")
    return _DECLARED[name]


def own_host(runtime: Runtime) -> str | None:
    """The daemon's host, or for a command the one that its home is configured as."""
    from archond.triggers.file import host_id  # Most commands never read triggers.toml.

    return runtime.host if runtime.is_daemon else host_id(runtime.home)


def own_source(runtime: Runtime, name: str) -> str:
    """The source of this host's trigger of that name."""
    from archond.model.signal import trigger_source

    return trigger_source(own_host(runtime) or "", name)
