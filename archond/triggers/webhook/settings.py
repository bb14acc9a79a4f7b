"""A webhook's keys."""

from typing import Annotated, Literal

from msgspec.structs import replace

from archond.config.home import Home
from archond.config.secrets import secrets_of
from archond.model.flags import flag
from archond.sources.schemes import SCHEMES, Auth, Scheme
from archond.triggers.keys import RemoteTrigger, check_header


class WebhookSettings(RemoteTrigger, frozen=True, kw_only=True):
    auth: Annotated[Auth, flag("SCHEME", "hmac-sha256, token, or a sender such as github.")] = (
        "hmac-sha256"
    )
    encoding: Literal["hex", "base64"] | None = None
    delivery_header: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_header("delivery_header", self.delivery_header)
        if self.credential is None:
            raise ValueError(
                'a webhook needs a secret: add credential = { type = "env", name = "VARIABLE" }, '
                "or pass --credential-env or --credential-file"
            )
        custom = (self.header, self.prefix, self.encoding)
        if self.auth not in ("hmac-sha256", "token") and custom != (None, None, None):
            raise ValueError(f"auth = {self.auth!r} sets `header`, `prefix` and `encoding` itself")

    def scheme(self) -> Scheme:
        """The preset that `auth` names, as the other keys adapt it."""
        preset = SCHEMES[self.auth]
        return replace(
            preset,
            header=(self.header or preset.header).lower(),
            prefix=preset.prefix if self.prefix is None else self.prefix,
            encoding=self.encoding or preset.encoding,
            id_header=(self.delivery_header or "").lower() or preset.id_header,
        )

    def secrets(self, home: Home) -> list[str]:
        assert self.credential is not None
        return secrets_of(home, self.credential)
