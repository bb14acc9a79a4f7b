"""What a person is told: that a run asks something, how it ended, or that something is wrong."""

from typing import Annotated, Literal

from msgspec import Meta

from archond.clock import Timestamp
from archond.model.base import Record, View
from archond.model.pause import Form, Option, Pause
from archond.model.run import Run, RunOutcome, RunStatus
from archond.model.values import digest

WEB_PUSH = "web-push"
MAX_QUESTION_CHARACTERS = 20_000
MAX_REPORT_CHARACTERS = 20_000
"""Of what a run printed. Mail has room for that, and other routes shorten it."""
MAX_RETRY_SECONDS = 300


class _AboutRun(View, frozen=True, omit_defaults=True, tag_field="type"):
    run_id: str
    workflow_name: str


class Gate(_AboutRun, frozen=True, tag="gate"):
    node_id: str
    pause_id: str
    message: str
    gate_type: str
    decisions: list[Option]


class Attention(_AboutRun, frozen=True, tag="attention"):
    node_id: str
    pause_id: str
    message: str
    form: Form
    options: list[Option]


class FollowUp(_AboutRun, frozen=True, tag="terminal"):
    """How a run ended, for the routes that were told of its pause."""

    status: RunStatus
    authored_outcome: RunOutcome | None = None
    total_cost_usd: float | None = None
    superseded: bool = False
    """It was cancelled because a newer request has taken its place."""


Trouble = Literal[
    "failed",
    "overdue",
    "failing",
    "unavailable",
    "stuck",
    "standstill",
    "missed",
    "gap",
    "refused",
    "configuration",
    "silent",
    "route",
    "limit",
]


class Alert(View, frozen=True, tag_field="type", tag="alert"):
    subject: str
    """What is being watched. An alert and its recovery have the same."""
    kind: Trouble | Literal["flapping", "recovered", "closed", "report", "test"]
    name: str
    """The trigger, binding, host or file."""
    title: str
    detail: str = ""
    path: str = ""
    """The console's page about it."""
    run_id: str | None = None


Question = Gate | Attention
Notice = Gate | Attention | FollowUp | Alert


class BrowserKeys(View, frozen=True):
    p256dh: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{87}=?\Z")]
    auth: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{22}(==)?\Z")]


class Subscription(View, frozen=True):
    """What a browser's `PushManager.subscribe` gives."""

    endpoint: Annotated[str, Meta(max_length=4096)]
    keys: BrowserKeys


PluginState = Literal["starting", "active", "failing", "plugin_down", "misconfigured"]


class Route(Record, frozen=True):
    """A chat destination, `<platform>:<destination>`, or one browser, `web-push:<digest>`."""

    id: str
    subscription: Subscription | None = None
    user_id: str | None = None
    state: PluginState = "starting"
    detail: str | None = None
    """Why its plugin is down, or can't hear presses."""
    error: str | None = None
    """Why the last send failed, if it did."""
    last_sent_at: Timestamp | None = None
    name: str | None = None
    """By which a binding's `routes` can choose it."""
    credential_id: str | None = None
    """The session or token that subscribed a browser."""
    device: str | None = None
    """That session's name."""

    @property
    def problem(self) -> str | None:
        return self.detail or self.error


def chat_route(platform: str, destination: str) -> str:
    return f"{platform}:{destination}"


def platform_of(route_id: str) -> str:
    return route_id.partition(":")[0]


def destination_of(route_id: str) -> str:
    return route_id.partition(":")[2]


def masked(route_id: str) -> str:
    """Tells routes apart without their destinations: an ntfy topic is as good as a password."""
    platform = platform_of(route_id)
    if platform == "apprise":  # Its destination only names the variable that holds the secret.
        return route_id
    return f"{platform}:#{digest(route_id)[:8]}"


def browser_route(endpoint: str) -> str:
    """Whoever has an endpoint can unsubscribe it, so the id does not give it away."""
    return f"{WEB_PUSH}:{digest(endpoint)[:16]}"


def run_path(run_id: str) -> str:
    return f"runs/{run_id}"


def question(run: Run, pause: Pause) -> Question:
    message = pause.message[:MAX_QUESTION_CHARACTERS]
    asked = run.id, run.plan.workflow_name, pause.node_id, pause.id, message
    if pause.kind == "gate":
        return Gate(*asked, pause.gate_type, pause.options)
    return Attention(*asked, pause.form, pause.options)


def follow_up(run: Run) -> FollowUp:
    about = run.id, run.plan.workflow_name
    return FollowUp(*about, run.status, run.outcome, run.cost_usd, run.was_superseded)


def subject_of(notice: Notice) -> str:
    """Notices with one subject go out in order, and replace one another in a browser."""
    return notice.subject if isinstance(notice, Alert) else notice.run_id


def kind_of(notice: Notice) -> str:
    return notice.kind if isinstance(notice, Alert) else str(notice.__struct_config__.tag)


def retry_delay(failures: int) -> float:
    """Seconds until a notice that has failed so many times is tried again."""
    return min(2.0 ** min(failures - 1, 16), MAX_RETRY_SECONDS)
