"""A scheme together with its secrets."""

import time
from collections.abc import Callable

from archond.errors import ConfigError
from archond.sources.interface import Delivery
from archond.sources.schemes import Scheme
from archond.sources.verifier import Refused, check_secrets, id_in_headers, verify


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
            verify(self._scheme, self._secrets(), delivery, time.time())
        except ConfigError as error:
            raise Refused("secret_unavailable") from error
        return id_in_headers(self._scheme, delivery.headers)
