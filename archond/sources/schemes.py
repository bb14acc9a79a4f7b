"""How each sender signs and identifies a delivery, as data for the one verifier."""

from typing import Literal

from archond.model.base import Record

Auth = Literal[
    "hmac-sha256",
    "token",
    "basic",
    "url",
    "github",
    "gitea",
    "forgejo",
    "gitlab",
    "standard-webhooks",
    "slack",
    "stripe",
    "shopify",
]


METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
"""Those that a delivery may have."""


class PushMarks(Record, frozen=True):
    """How a forge marks the delivery of a push, and where its body names the repository."""

    header: str
    event: str = "push"
    repository: str = "/repository/full_name"


class Scheme(Record, frozen=True, kw_only=True):
    carrier: Literal["header", "basic", "query"] = "header"
    """Where the proof is: in `header`, in the password of Basic credentials, or in the address."""
    header: str
    """Or the name of the parameter, if the carrier is the query."""
    prefix: str = ""
    separator: str | None = None
    """Splits a header that lists several entries."""
    encoding: Literal["hex", "base64"] = "hex"
    signed: str | None = ""
    """What is signed before the body. None means that the header holds the secret itself."""
    timestamp_header: str | None = None
    timestamp_prefix: str | None = None
    """Marks the entry of the signature header that holds the timestamp."""
    id_header: str | None = None
    id_pointer: str | None = None
    alias: tuple[str, str] | None = None
    """A start of header names, and another that the sender may use in its place."""
    encoded_keys: bool = False
    """Secrets are `whsec_` and base64, or `whpk_` and an Ed25519 public key."""
    or_signed: "Scheme | None" = None
    """A way of signing that the sender may use instead, with a secret that begins `whsec_`."""
    signs_form_payload: bool = False
    """A form's signature may cover the JSON in it, rather than the body."""
    any_case: tuple[str, ...] = ()
    ping_header: str | None = None
    """Has the value `ping` on the test that the sender makes of a new webhook."""
    push: PushMarks | None = None
    is_slack: bool = False
    methods: tuple[str, ...] = ("POST", "PUT")
    status: int = 202


_WITH_GET = ("POST", "PUT", "GET")
_GITHUB_PUSH = PushMarks("x-github-event")
_REPOSITORY = ("/repository/full_name", "/repository/name", "/repository/owner/login")


def _gitea(brand: str) -> Scheme:
    return Scheme(
        header=f"x-{brand}-signature",
        id_header=f"x-{brand}-delivery",
        signs_form_payload=True,
        push=PushMarks(f"x-{brand}-event"),
        any_case=_REPOSITORY,
    )


_STANDARD = Scheme(
    header="webhook-signature",
    prefix="v1,",
    separator=" ",
    encoding="base64",
    signed="{id}.{timestamp}.",
    timestamp_header="webhook-timestamp",
    id_header="webhook-id",
    alias=("webhook-", "svix-"),
    encoded_keys=True,
)
SCHEMES: dict[Auth, Scheme] = {
    "hmac-sha256": Scheme(header="x-hub-signature-256", prefix="sha256=", push=_GITHUB_PUSH),
    "token": Scheme(header="x-archon-token", signed=None, methods=_WITH_GET),
    "basic": Scheme(carrier="basic", header="authorization", signed=None, methods=_WITH_GET),
    "url": Scheme(carrier="query", header="token", signed=None, methods=(*_WITH_GET, "HEAD")),
    "github": Scheme(
        header="x-hub-signature-256",
        prefix="sha256=",
        id_header="x-github-delivery",
        any_case=_REPOSITORY,
        ping_header="x-github-event",
        push=_GITHUB_PUSH,
    ),
    "gitea": _gitea("gitea"),
    "forgejo": _gitea("forgejo"),
    "gitlab": Scheme(
        header="x-gitlab-token",
        signed=None,
        id_header="idempotency-key",
        or_signed=_STANDARD,
        push=PushMarks("x-gitlab-event", "Push Hook", "/project/path_with_namespace"),
    ),
    "standard-webhooks": _STANDARD,
    "slack": Scheme(
        header="x-slack-signature",
        prefix="v0=",
        signed="v0:{timestamp}:",
        timestamp_header="x-slack-request-timestamp",
        id_pointer="/event_id",
        is_slack=True,
        status=200,
    ),
    "stripe": Scheme(
        header="stripe-signature",
        prefix="v1=",
        separator=",",
        signed="{timestamp}.",
        timestamp_prefix="t=",
        id_pointer="/id",
    ),
    "shopify": Scheme(
        header="x-shopify-hmac-sha256",
        encoding="base64",
        id_header="x-shopify-webhook-id",
        status=200,
    ),
}
