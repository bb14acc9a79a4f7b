"""The messages of `archon-chat/1`, which a daemon and a chat plugin exchange."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta

from archond.model.base import Name, View
from archond.model.notice import Attention, FollowUp, Gate

P = TypeVar("P")
R = TypeVar("R")

Platform = Annotated[str, Meta(max_length=32, pattern=r"^[a-z][a-z0-9]*(-[a-z0-9]+)*\Z")]
RESERVED_PLATFORMS = frozenset({"web", "web-push", "cli", "api", "github", "gitea", "gitlab"})


class _Message(View, frozen=True, omit_defaults=True):
    """The base of all messages. An unset field is left out, as the protocol has no nulls."""


class Empty(_Message, frozen=True):
    pass


class Allowlist(_Message, frozen=True):
    env_var: Name


class Descriptor(_Message, frozen=True):
    protocol: Literal["archon-chat/1"]
    id: Platform
    display_name: Name
    version: Name
    capabilities: dict[str, Any]
    policy: dict[str, Any]
    workflow_command: dict[str, Any] | None = None
    allowlist: Allowlist | None = None

    def __post_init__(self) -> None:
        if self.id in RESERVED_PLATFORMS:
            raise ValueError(f"the platform id {self.id!r} is reserved")

    @property
    def takes_notices(self) -> bool:
        return self.capabilities.get("attentionNotices") is True

    @property
    def checks_destinations(self) -> bool:
        return self.capabilities.get("checkDestinations") is True

    @property
    def takes_long_reports(self) -> bool:
        return self.capabilities.get("longReports") is True

    @property
    def allowlist_variable(self) -> str:
        """The variable that lists who may answer. A plugin that names none gets a default."""
        usual = f"{self.id.upper().replace('-', '_')}_ALLOWED_USER_IDS"
        return self.allowlist.env_var if self.allowlist else usual


class Check(_Message, frozen=True):
    destination: str


class Hearing(_Message, frozen=True):
    problem: str | None = None
    """Why presses don't reach the plugin, if they don't."""


class Post(_Message, frozen=True):
    destination: str
    notice: Gate | Attention | FollowUp
    conversation_id: str | None = None


class Posted(_Message, frozen=True):
    conversation_id: Name | None = None


class Text(_Message, frozen=True):
    conversation_id: str
    text: str
    metadata: dict[str, Any] = {}


class Sender(_Message, frozen=True):
    platform_user_id: Name
    display_name: str | None = None


class ActionResponse(_Message, frozen=True):
    node_id: str | None = None
    pause_id: str | None = None
    decision: str | None = None
    choose: list[str] = []
    """Option ids, or places in the list (`#0`) where a button has no room for an id."""
    text: str = ""


class RunAction(_Message, frozen=True):
    run_id: Name
    sender: Sender
    action: Literal["approve", "reject", "respond", "answer", "resume", "cancel"]
    response: ActionResponse = ActionResponse()
    home: str | None = None
    """The home that posted the button, where a press can reach another."""


class ActionResult(_Message, frozen=True):
    """The daemon's reply to a `RunAction`."""

    status: Literal["done", "rejected", "forbidden", "refused"]
    result: dict[str, Any] | None = None
    reason: Literal["not_allowed", "other_home"] | None = None
    message: str | None = None


NOT_ALLOWED = ActionResult("rejected", reason="not_allowed")


def admits(allowlist: str | None, sender: Sender) -> bool:
    """Whether a comma-separated list names the sender. An empty list admits nobody."""
    return sender.platform_user_id in {entry.strip() for entry in (allowlist or "").split(",")}


@dataclass(frozen=True)
class Method(Generic[P, R]):
    name: str
    params: type[P]
    result: type[R]


INITIALIZE = Method("initialize", Empty, Descriptor)
START = Method("chat/start", Empty, Empty)
CHECK = Method("chat/check", Check, Empty)
POST = Method("chat/attention_notice", Post, Posted)
SEND = Method("chat/send", Text, Empty)
RUN_ACTION = Method("chat/run_action", RunAction, ActionResult)
HEARING = Method("chat/hearing", Hearing, Empty)
INBOUND = Method("chat/inbound", Empty, ActionResult)
PING = Method("ping", Empty, Empty)
"""No plugin has this method. To say so, it has to be alive."""
