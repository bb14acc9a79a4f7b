"""A scheme together with its secrets."""

import time
from collections.abc import Callable

from archond.errors import ConfigError
from archond.sources.interface import Delivery
from archond.sources.schemes import Scheme
from archond.sources.verifier import SHARED_KEY, Refused, check_secrets, id_in_headers, verify


class Authenticator:
    """Reads its secrets at each delivery, so that they rotate without a restart."""

    def __init__(self, scheme: Scheme, secrets: Callable[[], list[str]]) -> None:
        self._scheme = scheme
        self._secrets = secrets

    def check(self) -> None:
        """Raise ConfigError if no delivery could pass."""
        check_secrets(self._scheme, self._secrets())

    def authenticate(self, delivery: Delivery) -> str | None:
        """The id in the headers of an authentic delivery. Raises Refused for any other."""
        try:
            scheme, secrets = self._scheme_for(delivery)
            verify(scheme, secrets, delivery, time.time())
        except ConfigError as error:
            raise Refused("secret_unavailable") from error
        return id_in_headers(scheme, delivery.headers)

    def _scheme_for(self, delivery: Delivery) -> tuple[Scheme, list[str]]:
        """With the secrets that it can use."""
        secrets, signed = self._secrets(), self._scheme.or_signed
        if not (signed and signed.header in delivery.headers):
            return self._scheme, secrets
        keys = [each for each in secrets if each.startswith(SHARED_KEY)]
        return (signed, keys) if keys else (self._scheme, secrets)
