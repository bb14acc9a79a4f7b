"""The Standard Webhooks source: every authentic delivery is put to every binding."""

from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from archond.errors import ConfigError
from archond.model.base import Strict
from archond.model.binding import Binding
from archond.model.pointer import check_mapping
from archond.model.signal import Signal
from archond.sources.authenticator import Authenticator
from archond.sources.bodies import unpacked
from archond.sources.document import Document, Malformed
from archond.sources.interface import Delivery, SourceContext
from archond.sources.matching import Matcher, check_unique, signal_of
from archond.sources.schemes import SCHEMES
from archond.sources.verifier import SHARED_KEY, check_secrets

# Archon's source takes neither Svix's headers nor public keys. A webhook trigger takes both.
_SCHEME = replace(SCHEMES["standard-webhooks"], alias=None)


class _Binding(Binding, frozen=True, kw_only=True):
    input_mapping: dict[str, str] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_mapping("inputMapping", self.input_mapping)


class _Settings(Strict, frozen=True):
    version: Literal[1]
    signing_secret_env: str
    bindings: list[_Binding]

    def __post_init__(self) -> None:
        check_unique(self.bindings)


class StandardWebhooks:
    def __init__(self, context: SourceContext) -> None:
        settings = context.settings(_Settings)
        self._source = context.source_id
        self._authenticator = Authenticator(
            _SCHEME, lambda: _shared_keys(context, settings.signing_secret_env)
        )
        self._authenticator.check()
        self._matchers = [
            Matcher(binding.plain(), [], binding.input_mapping) for binding in settings.bindings
        ]

    def receive(self, delivery: Delivery) -> Signal:
        delivery_id = self._authenticator.authenticate(delivery)
        document = Document(unpacked(delivery.headers, delivery.body))
        try:
            document.check()
        except Malformed as error:
            return Signal(self._source, delivery_id, delivery.digest(), "malformed", str(error))
        results = [matcher.match(document.get) for matcher in self._matchers]
        return signal_of(self._source, delivery_id, delivery.digest(), results)


create_source = StandardWebhooks


def _shared_keys(context: SourceContext, variable: str) -> list[str]:
    keys = context.secrets(variable)
    with suppress(ConfigError):
        check_secrets(_SCHEME, keys)
        if all(key.startswith(SHARED_KEY) for key in keys):
            return keys
    raise ConfigError(
        f"{variable} is not a Standard Webhooks secret", hint="it is whsec_ followed by base64"
    )
