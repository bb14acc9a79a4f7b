"""A poll's keys."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from archond.model.duration import check_duration, duration
from archond.model.flags import flag
from archond.model.pointer import check_reference
from archond.model.table import Text
from archond.sources.feeds import Entry
from archond.triggers.keys import RemoteTrigger, check_event_has, check_header

MAX_RESULT_BYTES = 4 * 2**20
MAX_FEED_BYTES = 32 * 2**20
"""A podcast's feed holds every episode that it has ever had."""


class PollSettings(RemoteTrigger, frozen=True, kw_only=True):
    every: Annotated[str, flag("DURATION", "30s, 15m, 1h, 2d.")]
    max_backoff: str | None = None
    command: Annotated[Text | None, flag("COMMAND", "fire when its output changes.")] = None
    url: Annotated[Text | None, flag("URL", "fire when its answer changes.")] = None
    timeout: str = "30s"
    headers: dict[str, str] = {}
    format: Annotated[
        Literal["json", "text", "feed"], flag("FORMAT", "json, text, or feed for RSS and Atom.")
    ] = "json"
    items: Annotated[str | None, flag("POINTER", "fire for each new item of this array.")] = None
    id: Annotated[
        str | Annotated[list[str], Meta(min_length=1)] | None,
        flag("POINTER", "what tells one item from another."),
    ] = None
    next: str | bool = True
    """The pointer to the next page's address or cursor. True looks for an address, False none."""
    next_parameter: Text | None = None
    """The query's key for that cursor. Without a pointer, it takes the page's number."""
    new_items: Literal["first", "anywhere"] | None = None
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
        if self.items is not None and self.format != "json":
            raise ValueError(f'`items` points into JSON: remove it, or format = "{self.format}"')
        if self.reads_result and not self.has_target:
            raise ValueError("`id`, `inputs` and `match` need a `command` or `url` to look at")
        if self.items is not None:
            check_reference("items", self.items)
        for pointer in self.id_pointers:
            check_reference("id", pointer)
        if self.format == "feed":
            check_event_has(self.mapping, *Entry.__struct_fields__)
        if isinstance(self.next, str):
            check_reference("next", self.next)
            if self.items is None or not self.url:
                raise ValueError("`next` points into a page of JSON, so it needs `url` and `items`")
        if self.next_parameter and not (self.url and self.items is not None and self.next):
            raise ValueError("`next_parameter` needs `url` and `items`, and no `next = false`")
        if self.new_items and not self.has_items:
            raise ValueError('`new_items` needs `items`, or format = "feed"')
        for name, value in self.headers.items():
            _check_header(name, value)
        if self.url:
            _check_url(self.url)
        elif self.headers:
            raise ValueError("`headers` goes with `url`")
        elif self.credential:
            raise ValueError("`credential` goes with `url`; a command reads the binding's env_file")

    @property
    def has_target(self) -> bool:
        """Without a command or URL to look at, it only asks for a run at each interval."""
        return bool(self.command or self.url)

    @property
    def reads_result(self) -> bool:
        return bool(self.id_pointers or self.mapping or self.match)

    @property
    def has_items(self) -> bool:
        return self.items is not None or self.format == "feed"

    @property
    def guesses_order(self) -> bool:
        """Whether only the list itself can show where its new items are."""
        return self.new_items is None and self.format != "feed"

    @property
    def has_new_items_first(self) -> bool:
        """Whether that is given, and not guessed."""
        return not self.guesses_order and self.new_items != "anywhere"

    @property
    def max_result_bytes(self) -> int:
        return MAX_FEED_BYTES if self.format == "feed" else MAX_RESULT_BYTES

    @property
    def id_pointers(self) -> list[str]:
        if self.id is None:
            return ["/id"] if self.format == "feed" else []
        return [self.id] if isinstance(self.id, str) else self.id

    def pause_after(self, failures: int) -> float:
        """Seconds until the next look: doubled by each failure in a row, up to `max_backoff`."""
        every = duration(self.every)
        longest = duration(self.max_backoff) if self.max_backoff else 8 * every
        return min(every * 2.0 ** min(failures, 32), longest)


def _check_header(name: str, value: str) -> None:
    check_header(f"headers.{name}", name)
    if name.lower() == "authorization":
        raise ValueError("`headers` holds a secret: name it with `credential` instead")
    if not (value.isascii() and value.isprintable() and value == value.strip()):
        raise ValueError(f"`headers.{name}` must be one line of ASCII, with no space around it")


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.password is not None:
        raise ValueError("`url` holds a password: name it with `credential` instead")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("`url` must start with http:// or https:// and a host")
