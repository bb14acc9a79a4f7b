"""Keys and checks that several kinds share."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from archond.model.pointer import HEADER_NAME, check_reference
from archond.model.secret import Credential
from archond.model.values import MESSAGE, as_text, as_value
from archond.triggers.interface import KeyChanges, Trigger

Wanted = str | int | bool


class RemoteTrigger(Trigger, frozen=True, kw_only=True):
    """A trigger whose events come from another system, so it has a secret and rules to match."""

    credential: Credential | None = None
    header: str | None = None
    prefix: str | None = None
    match: dict[str, Wanted | Annotated[list[Wanted], Meta(min_length=1)]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_header("header", self.header)
        for reference in self.match:
            check_reference("match", reference, headers=self.has_deliveries)

    def wanted(self) -> dict[str, list[str]]:
        """`match`, with each value as the text that a step would see."""
        lists = {key: one if isinstance(one, list) else [one] for key, one in self.match.items()}
        return {key: [as_text(as_value(one)) for one in ones] for key, ones in lists.items()}

    def shown_settings(self) -> dict[str, Any]:
        settings = super().shown_settings()
        if "credential" in settings:
            settings["credential"] = settings["credential"]["type"]
        return settings


def check_event_has(inputs: dict[str, str], *keys: str) -> None:
    """For events that archond makes itself, where a wrong pointer would reject every one."""
    for name, pointer in inputs.items():
        if pointer and pointer.split("/")[1] not in keys:
            known = ", ".join(f"/{key}" for key in keys)
            key = "message" if name == MESSAGE else f"inputs.{name}"
            raise ValueError(f"{key}: the event has no {pointer!r}, only {known}")


def check_header(key: str, name: str | None) -> None:
    if name is not None and not HEADER_NAME.fullmatch(name):
        raise ValueError(f'`{key}` must be the name of a header, such as "X-Signature"')


def removing_rivals(changes: KeyChanges, rivals: Mapping[str, tuple[str, ...]]) -> KeyChanges:
    """Make `changes` also remove the keys that can't stand beside one that it sets."""
    removed = [other for key in changes if changes[key] for other in rivals.get(key, ())]
    return changes | {key: None for key in removed if key not in changes}
