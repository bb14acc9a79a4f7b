"""A webhook's keys."""

from typing import Annotated, Literal

from msgspec.structs import replace

from archond.config.home import Home
from archond.config.secrets import secrets_of
from archond.model.flags import flag
from archond.model.pointer import PARAMETER_NAME
from archond.sources.missed import Missed
from archond.sources.schemes import METHODS, SCHEMES, Auth, Scheme
from archond.triggers.keys import RemoteTrigger, check_header


class WebhookSettings(RemoteTrigger, frozen=True, kw_only=True):
    auth: Annotated[
        Auth, flag("SCHEME", "hmac-sha256, token, basic, url, or a sender such as github.")
    ] = "hmac-sha256"
    encoding: Literal["hex", "base64"] | None = None
    delivery_header: str | None = None
    parameter: str | None = None
    methods: Annotated[list[str], flag("METHOD", "take only this HTTP method.")] = []
    optional: list[str] = []
    """The inputs that a delivery may lack. They are then left to the binding's own `inputs`."""
    missed: Missed | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_header("delivery_header", self.delivery_header)
        if self.missed and (self.auth != "github" or self.delivery_header):
            raise ValueError('`missed` needs auth = "github", and no `delivery_header`')
        if self.missed and "POST" not in self.scheme().methods:
            raise ValueError("GitHub's deliveries need POST among `methods`")
        if self.credential is None and self.missed is None:
            raise ValueError(
                'a webhook needs a secret: add credential = { type = "env", name = "VARIABLE" }, '
                "or pass --credential-env or --credential-file"
            )
        custom = (self.header, self.prefix, self.encoding)
        if self.auth not in ("hmac-sha256", "token") and custom != (None, None, None):
            raise ValueError(f"auth = {self.auth!r} sets `header`, `prefix` and `encoding` itself")
        if self.parameter is not None and self.auth != "url":
            raise ValueError('`parameter` names the token in the address, so it needs auth = "url"')
        if self.parameter is not None and not PARAMETER_NAME.fullmatch(self.parameter):
            raise ValueError('`parameter` must be a name in an address, such as "key"')
        if unmapped := set(self.optional) - self.inputs.keys():
            raise ValueError(f"`optional` names {min(unmapped)!r}, which `inputs` does not map")
        if not all(method.upper() in METHODS for method in self.methods):
            raise ValueError(f"`methods` may hold {', '.join(METHODS)}")

    @property
    def has_deliveries(self) -> bool:
        return True

    def scheme(self) -> Scheme:
        """The preset that `auth` names, as the other keys adapt it."""
        preset = SCHEMES[self.auth]
        return replace(
            preset,
            header=self.parameter or (self.header or preset.header).lower(),
            prefix=preset.prefix if self.prefix is None else self.prefix,
            encoding=self.encoding or preset.encoding,
            id_header=(self.delivery_header or "").lower() or preset.id_header,
            methods=tuple(map(str.upper, self.methods)) or preset.methods,
        )

    def secrets(self, home: Home) -> list[str]:
        assert self.credential is not None
        return secrets_of(home, self.credential)
