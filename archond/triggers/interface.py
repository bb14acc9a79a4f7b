"""What every kind of trigger provides. Code outside this folder knows triggers only by this.

A kind is a subclass of `Trigger`: its fields are its keys in triggers.toml, and its class name in
lower case is its `type`. Every command that reads the file imports every kind, so a kind imports
whatever is heavy, trio included, only inside the methods that need it.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Protocol

import msgspec
from msgspec import StructMeta

from archond.clock import Timestamp
from archond.config.binding_table import BindingTable
from archond.config.home import Home
from archond.journal.store import Work
from archond.journal.triggers import Progress
from archond.model.base import Record
from archond.model.duration import check_duration
from archond.model.flags import flag
from archond.model.pointer import check_mapping, check_reference
from archond.model.receipt import Accepted
from archond.model.signal import Signal
from archond.model.table import Table, check_name
from archond.model.values import MESSAGE, digest
from archond.sources.interface import Delivery, Response
from archond.triggers.bound import BoundTrigger
from archond.triggers.runtime import LoopRuntime, TriggerRuntime

HOOKS_PATH = "/hooks/"
"""On the webhook port, a trigger that takes deliveries has this path, followed by its name."""
NEXT_TIMES = 3
"""How many of its next times a trigger's status shows, at most."""

KeyChanges = dict[str, Any]
"""Keys to set in a table of triggers.toml. A value of None removes its key."""


class Clues(Record, frozen=True):
    """How `trigger set` tells that a kind is meant, when it is given no `type`."""

    keys: tuple[str, ...]
    """Any of these means this kind, and turns a trigger of another kind into it."""
    options: str
    """What to tell someone whose options imply no kind, such as "--path"."""
    shared_keys: tuple[str, ...] = ()
    """Keys that other kinds have too. They choose this kind for a new trigger with no `keys`."""


class SampleEvent(Record, frozen=True):
    """What a person gave to `trigger test` or `trigger send`."""

    body: bytes | None
    headers: dict[str, str]
    """In the form that `Delivery` has them."""
    query: str = ""


class Advice(Record, frozen=True):
    """Something unwise, which `doctor` warns of although the trigger works."""

    message: str
    fix: str


class Receiver(Protocol):
    async def look_up_secrets(self) -> None:
        """Called before each `receive`, which must not wait for a file. Raises Hung."""

    def receive(self, delivery: Delivery) -> Signal | Response:
        """A response answers the sender's test of a new address, which needs no receipt.

        Raises Unauthenticated, Invalid or TooLarge for a delivery that must leave none.
        """

    def answer(self, delivery: Delivery, accepted: Accepted) -> Response:
        """What its sender expects, once the receipt is durable."""


class Hook(Protocol):
    """The side of a trigger that takes deliveries on the webhook port."""

    @property
    def url_path(self) -> str: ...

    def receiver(self, home: Home, bound: BoundTrigger) -> Receiver:
        """Raises ConfigError if it can take none."""

    def signed(self, home: Home, event: SampleEvent, delivery_id: str, now: float) -> Delivery:
        """A delivery as its sender would make it, for `trigger send`."""


class _AbstractStruct(StructMeta, ABCMeta):
    pass


class Trigger(
    Table, metaclass=_AbstractStruct, frozen=True, kw_only=True, tag_field="type", tag=str.lower
):
    name: str
    binding: Annotated[
        str, flag("NAME", "The binding to use, if not one of the trigger's own name.")
    ]
    enabled: bool = False
    expect_every: Annotated[
        str | None, flag("DURATION", "Send a notice when no run has completed for so long.")
    ] = None
    inputs: dict[str, str] = {}
    """Which part of the event each input gets. Without this, no event data reaches the run."""
    message: Annotated[
        str | None, flag("POINTER", "The part of the event that the run gets as $ARGUMENTS.")
    ] = None

    renamed_from: str | None = None
    """The journal's records of that name become this trigger's."""

    def __post_init__(self) -> None:
        check_name(self.name)
        check_name(self.renamed_from or self.name)
        check_duration("expect_every", self.expect_every, "1s")
        check_mapping("inputs", self.inputs, headers=self.has_deliveries)
        if self.message is not None:
            check_reference("message", self.message, headers=self.has_deliveries)

    @property
    def mapping(self) -> dict[str, str]:
        """All that a run gets from the event: its inputs, and its message."""
        return self.inputs if self.message is None else self.inputs | {MESSAGE: self.message}

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def revision(self) -> str:
        """Stored with the trigger's progress, which is dropped when this no longer equals it."""
        return digest((self.type, self.revision_settings()))

    # Every kind must have these.

    @classmethod
    @abstractmethod
    def clues(cls) -> Clues: ...

    @abstractmethod
    def in_words(self) -> str:
        """When it fires, in a line that holds no secret."""

    @abstractmethod
    def revision_settings(self) -> object:
        """The settings whose change makes the trigger start afresh.

        Journals hold a digest of this. If a release gives another value for the same settings,
        every such trigger loses its progress on upgrading.
        """

    @abstractmethod
    def check_ready(self, home: Home) -> None:
        """Raise ArchonError or OSError if something must be set up before it can work."""

    @abstractmethod
    def sample_signals(
        self, home: Home, bound: BoundTrigger, event: SampleEvent, now: float
    ) -> list[Signal]:
        """What this event, or else a typical one, would ask for. For `trigger test`."""

    @abstractmethod
    async def run(self, runtime: LoopRuntime, bound: BoundTrigger) -> None:
        """Fire for as long as the trigger is enabled. If this raises, it is called again."""

    @abstractmethod
    def has_started(self, progress: Progress) -> bool:
        """Whether `run` has come far enough to miss nothing. `trigger enable` waits for that."""

    # The rest have defaults.

    @classmethod
    def complete_changes(
        cls, given: KeyChanges, old: Mapping[str, Any], local_zone: str | None
    ) -> KeyChanges:
        """What `trigger set` writes into the table `old`, when it was given these keys."""
        return given

    @classmethod
    def default_binding(cls, keys: KeyChanges) -> KeyChanges:
        """For a new trigger with these keys that is given nothing to run, if that makes sense."""
        return {}

    @property
    def hook(self) -> Hook | None:
        """None unless it takes deliveries on the webhook port."""
        return None

    @property
    def takes_samples(self) -> bool:
        """Whether `sample_signals` reads a body."""
        return self.has_deliveries

    @property
    def events_outdate(self) -> bool:
        """Whether each event outdates all before it, so that its success closes their failures."""
        return False

    @property
    def order_matters(self) -> bool:
        """Whether its events may be versions of one thing, so that an old one must not run last."""
        return False

    def last_look(self, progress: Progress) -> Timestamp | None:
        """When it last went to see whether there is anything new, if it does that."""
        return None

    @property
    def has_deliveries(self) -> bool:
        """Whether its events are HTTP requests, and so have headers and a query."""
        return self.hook is not None

    @property
    def fetches_missed(self) -> bool:
        """Whether `run` fetches the deliveries that did not arrive. It then needs no port."""
        return False

    @property
    def listens_while_disabled(self) -> bool:
        """Whether its sender would stop sending for good if the port were closed."""
        return False

    @property
    def needs_port(self) -> bool:
        return self.hook is not None and not self.fetches_missed

    def next_times(
        self, progress: Progress, now: float, count: int = NEXT_TIMES
    ) -> list[Timestamp]:
        """`progress` has only its source, unless `run` stored it under these settings."""
        return [progress.due_at] if progress.due_at else []

    def check_binding(self, binding: BindingTable) -> None:
        """Raise ValueError, naming the fix, if the two can't work together."""

    def check_fired_by_hand(self, given: Collection[str]) -> None:
        """Raise Invalid if a run with only these inputs, and no event, would make no sense."""

    def period(self, now: float) -> float | None:
        """Seconds between its next firings, if it keeps to times. Waits are measured by it."""
        return None

    def needed_paths(self) -> list[str]:
        """Files and folders that `check_ready` depends on. Credentials need not be named."""
        return []

    def lacks(self, progress: Progress) -> list[str]:
        """What `run` has found missing, and waits for. This makes the trigger unavailable."""
        return []

    def shown_settings(self) -> dict[str, Any]:
        """Its own keys for its status, without any that may hold a secret."""
        settings: dict[str, Any] = msgspec.to_builtins(self)
        shown_apart = ("name", "type", "binding", "enabled")
        return {key: value for key, value in settings.items() if key not in shown_apart}

    def advice(self, home: Home) -> list[Advice]:
        return []

    async def start_without_daemon(self, runtime: TriggerRuntime, bind: Work[BoundTrigger]) -> None:
        """Note how things stand, when the trigger is enabled while no daemon runs."""
