"""A poll's keys."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from archond.model.duration import check_duration, duration
from archond.model.flags import flag
from archond.model.pointer import check_reference
from archond.model.table import Text
from archond.triggers.keys import RemoteTrigger


class PollSettings(RemoteTrigger, frozen=True, kw_only=True):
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
        if self.reads_result and not self.has_target:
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
    def has_target(self) -> bool:
        """Without a command or URL to look at, it only asks for a run at each interval."""
        return bool(self.command or self.url)

    @property
    def reads_result(self) -> bool:
        return bool(self.id_pointers or self.inputs or self.match)

    @property
    def id_pointers(self) -> list[str]:
        return [self.id] if isinstance(self.id, str) else self.id or []

    def pause_after(self, failures: int) -> float:
        """Seconds until the next look: doubled by each failure in a row, up to `max_backoff`."""
        every = duration(self.every)
        longest = duration(self.max_backoff) if self.max_backoff else 8 * every
        return min(every * 2.0 ** min(failures, 32), longest)


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.password is not None:
        raise ValueError("`url` holds a password: name it with `credential` instead")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("`url` must start with http:// or https:// and a host")
