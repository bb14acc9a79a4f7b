"""All that a webhook source needs. A source module has one function:

    def create_source(context: SourceContext) -> WebhookSource

It is called once, as the daemon starts, and raises ConfigError if it can't work.
"""

import hashlib
from collections.abc import Mapping
from typing import Protocol, TypeVar

from msgspec import Raw

from archond.config.files import from_json
from archond.config.home import Home
from archond.config.secrets import secrets_of
from archond.model.base import Record
from archond.model.secret import EnvCredential
from archond.model.signal import Signal

T = TypeVar("T")


class Delivery(Record, frozen=True):
    headers: Mapping[str, str]
    """Names are in lower case, and values are the bytes that arrived, read as Latin-1."""
    body: bytes
    """As it arrived, so still packed if it has a Content-Encoding."""
    method: str = "POST"
    query: str = ""
    """What follows the `?` in its address, not decoded. It may hold a secret."""

    def digest(self) -> str:
        return hashlib.sha256(self.body).hexdigest()


class Response(Record, frozen=True):
    """What a delivery's sender is told."""

    status: int
    body: bytes = b""
    content_type: bytes = b"application/json"
    headers: tuple[tuple[bytes, bytes], ...] = ()


class WebhookSource(Protocol):
    def receive(self, delivery: Delivery) -> Signal:
        """Authenticate a delivery and match it to bindings, without waiting for anything.

        Raises Unauthenticated or Invalid for a delivery that must leave no receipt.
        """


class SourceContext(Record, frozen=True):
    source_id: str
    config: Raw
    home: Home
    file: str

    def settings(self, kind: type[T]) -> T:
        """The source's `config`, checked against a msgspec type."""
        return from_json(self.config, kind, where=f"{self.file}: source {self.source_id!r}")

    def secrets(self, variable: str) -> list[str]:
        """What a variable holds now, one secret a line. Raises ConfigError if it is unset."""
        return secrets_of(self.home, EnvCredential(variable))
