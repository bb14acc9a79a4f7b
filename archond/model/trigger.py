"""A trigger is a named, switchable reason to ask for a binding's run."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from archond.model.base import Record
from archond.model.duration import check_duration, duration, duration_in_words
from archond.model.flags import flag
from archond.model.pointer import HEADER_NAME, check_mapping, check_reference
from archond.model.secret import Credential
from archond.model.timetable import Timetable, timetable
from archond.model.values import as_text, as_value, digest

Text = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*\Z")]
Wanted = str | int | bool
Auth = Literal[
    "hmac-sha256",
    "token",
    "github",
    "gitea",
    "forgejo",
    "gitlab",
    "standard-webhooks",
    "slack",
    "stripe",
    "shopify",
]


class Table(Record, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Part of triggers.toml. A check raises ValueError, naming the key and the fix."""


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise ValueError(
            "a name is 1 to 64 lower-case letters, digits, - and _, and starts with no - or _"
        )


def check_path(key: str, path: str | None) -> None:
    if path is not None and not (path == "~" or path.startswith(("/", "~/"))):
        raise ValueError(f"{key} = {path!r} must be an absolute path, or start with ~/")


class _Trigger(Table, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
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

    def __post_init__(self) -> None:
        check_name(self.name)
        if self.name == "reload":
            raise ValueError("the name 'reload' is reserved: choose another")
        check_duration("expect_every", self.expect_every, "1s")
        check_mapping("inputs", self.inputs, headers=isinstance(self, Webhook))

    @property
    def type(self) -> str:
        return type(self).__name__.lower()

    @property
    def revision(self) -> str:
        return digest((self.type, self.footing()))

    def footing(self) -> object:
        """The settings that its progress rests on. When they change, it starts afresh."""
        return None


class Schedule(_Trigger, frozen=True, kw_only=True):
    every: Annotated[str | None, flag("DURATION", "30s, 15m, 1h, 2d.")] = None
    at: Annotated[str | None, flag("HH:MM", "with --every in whole days.")] = None
    cron: Annotated[str | None, flag("LINE", "five fields, or @daily and its kin.")] = None
    timezone: Annotated[str, flag("ZONE", "at first, that of this machine.")] = "UTC"
    catch_up: bool = True
    """Whether a slot that passed while the daemon was down or asleep still fires."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_event_has(self.inputs, "time", "missed")
        self.timetable()

    def timetable(self) -> Timetable:
        return timetable(self.every, self.at, self.cron, self.timezone)

    def in_words(self) -> str:
        return self.timetable().in_words()

    def footing(self) -> object:
        return self.timetable()


class _Authenticated(_Trigger, frozen=True, kw_only=True):
    """A trigger that has a secret, and reads what another system says."""

    credential: Credential | None = None
    header: str | None = None
    prefix: str | None = None
    match: dict[str, Wanted | Annotated[list[Wanted], Meta(min_length=1)]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_header("header", self.header)
        for reference in self.match:
            check_reference("match", reference, headers=isinstance(self, Webhook))

    def wanted(self) -> dict[str, list[str]]:
        """`match`, with each value as the text that a step would see."""
        lists = {key: one if isinstance(one, list) else [one] for key, one in self.match.items()}
        return {key: [as_text(as_value(one)) for one in ones] for key, ones in lists.items()}


class Poll(_Authenticated, frozen=True, kw_only=True):
    every: Annotated[str, flag("DURATION", "30s, 15m, 1h, 2d.")]
    max_backoff: str | None = None
    command: Annotated[Text | None, flag("COMMAND", "fire when its output changes.")] = None
    url: Annotated[Text | None, flag("URL", "fire when its answer changes.")] = None
    timeout: str = "30s"
    format: Literal["json", "text"] = "json"
    items: Annotated[str | None, flag("POINTER", "fire for each new item of this array.")] = None
    id: Annotated[
        str | Annotated[list[str], Meta(min_length=1)] | None,
        flag("POINTER", "what tells one item from another."),
    ] = None
    first_look: Literal["baseline", "fire"] = "baseline"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_duration("every", self.every, "1s")
        check_duration("max_backoff", self.max_backoff, self.every)
        check_duration("timeout", self.timeout, "100ms", "1h")
        if self.command and self.url:
            raise ValueError("a poll takes `command` or `url`, not both")
        if self.items is not None and self.id is None:
            raise ValueError('`items` needs `id`, the pointer to each item\'s id, such as "/id"')
        if self.items is not None and self.format == "text":
            raise ValueError('`items` points into JSON: remove either it or format = "text"')
        if self.reads_result and not self.looks:
            raise ValueError("`id`, `inputs` and `match` need a `command` or `url` to look at")
        if self.items is not None:
            check_reference("items", self.items)
        for pointer in self.id_pointers:
            check_reference("id", pointer)
        if self.url:
            _check_url(self.url)
        elif self.credential:
            raise ValueError("`credential` goes with `url`; a command reads the binding's env_file")

    @property
    def looks(self) -> bool:
        return bool(self.command or self.url)

    @property
    def reads_result(self) -> bool:
        return bool(self.id_pointers or self.inputs or self.match)

    @property
    def id_pointers(self) -> list[str]:
        return [self.id] if isinstance(self.id, str) else self.id or []

    def in_words(self) -> str:
        every = f"Every {duration_in_words(self.every)}"
        if not self.looks:
            return every
        # A URL's path and query may hold a token.
        target = urlsplit(self.url).hostname if self.url else "a command"
        return f"{every}, on {'a change' if self.items is None else 'each new item'} from {target}"

    def footing(self) -> object:
        return self.command, self.url, self.format, self.items, self.id, self.looks or self.every

    def pause_after(self, failures: int) -> float:
        """Seconds until the next look: doubled by each failure in a row, up to `max_backoff`."""
        every = duration(self.every)
        longest = duration(self.max_backoff) if self.max_backoff else 8 * every
        return min(every * 2.0 ** min(failures, 32), longest)


class Watch(_Trigger, frozen=True, kw_only=True):
    path: Annotated[Text, flag("PATH", "the folder or file.", is_path=True)]
    recursive: bool = True
    include: Annotated[list[Text], flag("PATTERN", "only these files.")] = []
    ignore: Annotated[list[Text], flag("PATTERN", "not these files or folders.")] = []
    debounce: Annotated[str, flag("DURATION", "how long the files must be at rest.")] = "2s"
    max_wait: str | None = None
    poll_every: str | None = None
    """Scan this often, instead of listening to the kernel."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_event_has(self.inputs, "root", "paths", "added", "modified", "removed")
        check_path("path", self.path)
        check_duration("debounce", self.debounce, "100ms", "1h")
        check_duration("max_wait", self.max_wait, self.debounce)
        check_duration("poll_every", self.poll_every, "100ms")

    def in_words(self) -> str:
        return f"On changes to {self.path}"

    def footing(self) -> object:
        return self.path, self.recursive, self.include, self.ignore

    def fires_at(self, first_change: float, last_change: float) -> float:
        """When a burst is over: once it is quiet, or has gone on for too long."""
        quiet = duration(self.debounce)
        longest = duration(self.max_wait) if self.max_wait else max(quiet, min(10 * quiet, 60))
        return min(last_change + quiet, first_change + longest)


class Webhook(_Authenticated, frozen=True, kw_only=True):
    auth: Annotated[Auth, flag("SCHEME", "hmac-sha256, token, or a sender such as github.")] = (
        "hmac-sha256"
    )
    encoding: Literal["hex", "base64"] | None = None
    delivery_header: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_header("delivery_header", self.delivery_header)
        if self.credential is None:
            raise ValueError(
                'a webhook needs a secret: add credential = { type = "env", name = "VARIABLE" }, '
                "or pass --credential-env or --credential-file"
            )
        custom = (self.header, self.prefix, self.encoding)
        if self.auth not in ("hmac-sha256", "token") and custom != (None, None, None):
            raise ValueError(f"auth = {self.auth!r} sets `header`, `prefix` and `encoding` itself")

    def in_words(self) -> str:
        return f"On POST /hooks/{self.name}, verified as {self.auth}"


Trigger = Schedule | Poll | Watch | Webhook


def _check_event_has(inputs: dict[str, str], *keys: str) -> None:
    """For events of our own making. A pointer that can't resolve would reject every firing."""
    for name, pointer in inputs.items():
        if pointer and pointer.split("/")[1] not in keys:
            known = ", ".join(f"/{key}" for key in keys)
            raise ValueError(f"inputs.{name}: the event has no {pointer!r}, only {known}")


def _check_header(key: str, name: str | None) -> None:
    if name is not None and not HEADER_NAME.fullmatch(name):
        raise ValueError(f'`{key}` must be the name of a header, such as "X-Signature"')


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.password is not None:
        raise ValueError("`url` holds a password: name it with `credential` instead")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("`url` must start with http:// or https:// and a host")
