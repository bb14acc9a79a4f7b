"""Who gets in. Every route is closed unless `PUBLIC` names it."""

import ipaddress
from functools import partial
from urllib.parse import urlsplit

from quart import Response, g, request

from actors.listeners.answers import PROTECTIVE_HEADERS, refuse_nul
from actors.listeners.console.exchange import is_operator, runtime
from archond.config.settings import Console, Settings, read_settings
from archond.errors import Forbidden, Invalid, Unauthenticated, Unavailable
from archond.model.credential import Kind
from archond.model.user import OPERATOR, Caller
from archond.operations.admin import authentication

PROBES = ("/health", "/api/health")
PUBLIC = (
    *PROBES,
    *("/sign-in", "/session", "/sign-out"),
    *("/static/<path:name>", "/service-worker.js", "/manifest.json"),
)
"""None of these tells a stranger anything that is not in the program itself."""

MAX_NAME_LENGTH = 512
MAX_COOKIES = 4
"""Of our name. A browser has one for each path that the console has had."""


async def admit() -> None:
    refuse_nul(request.path, request.query_string)
    try:
        g.caller = await _identify()
    except Unavailable as error:  # It may be a stranger, and the message names paths and servers.
        if request.path not in PROBES:
            raise Unavailable("The journal is unavailable", hint="see `archon status`") from error
        g.caller = None
    if g.caller is None and request.url_rule and request.url_rule.rule not in PUBLIC:
        raise Unauthenticated(
            "Sign in, or send a token", hint="run `archon open`, or `archon token create NAME`"
        )


async def _identify() -> Caller | None:
    if is_operator():
        return OPERATOR
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    # A browser never attaches a token by itself, so other sites' pages have none to misuse.
    if scheme.lower() == "bearer" and token.strip().startswith("archon_"):
        if caller := await _holder_of("token", token.strip()):
            return caller
        raise Unauthenticated("That token is unknown, revoked or expired")

    settings = read_settings(runtime().home)
    if not _is_our_name(request.headers.get("Host", ""), settings):
        if request.path in PROBES:
            return None
        raise Forbidden(
            "The console does not answer to this host name",
            hint="set publicUrl in config.yaml to the address that you use",
        )
    if request.method not in ("GET", "HEAD") and not _is_from_our_page(settings):
        raise Forbidden("Another site's page may not act here")
    for secret in session_secrets():
        if caller := await _holder_of("session", secret):
            g.by_cookie = secret != _basic_password()
            return caller
    name = _name_from_proxy(settings.console)
    return await authentication.vouched_for(runtime(), name) if name else None


async def _holder_of(kind: Kind, secret: str) -> Caller | None:
    look = partial(authentication.holder_of, runtime(), kind, secret)
    if caller := await look():
        g.look_again = look  # For an answer that lasts, and must end with its credential.
    return caller


async def protect(response: Response) -> Response:
    if not is_operator():
        for name, value in PROTECTIVE_HEADERS.items():
            response.headers.setdefault(name, value)
    return response


def session_secrets() -> list[str]:
    """All that the request brings, whether or not they are still good."""
    taught = [] if is_behind_password() else [_basic_password()]
    return [*filter(None, taught), *request.cookies.getlist(cookie_name())[:MAX_COOKIES]]


def is_behind_password() -> bool:
    """Whether Basic credentials are taken already, by a proxy that asks for a password."""
    password = _basic_password()
    return password is not None and not password.startswith("archon_session_")


def _basic_password() -> str | None:
    sent = request.authorization
    return sent.password if sent and sent.type == "basic" else None


def cookie_name() -> str:
    """Cookies don't keep to a port, so each home on a machine needs a name of its own."""
    return f"archond-{runtime().home.id[:8]}"


def _is_our_name(host: str, settings: Settings) -> bool:
    """A site that points its own name at this machine (DNS rebinding) gets no answer."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        ours = ("localhost", settings.console.host, urlsplit(settings.public_url or "").hostname)
        return name in ours or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def _is_from_our_page(settings: Settings) -> bool:
    """SameSite cookies are not enough: another port of this machine is the same site."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site in ("same-origin", "none")
    # Over plain HTTP, browsers send only Origin. What sends neither is no browser.
    if (origin := request.headers.get("Origin")) is None:
        return True
    is_public = f"{settings.public_url}/".lower().startswith(f"{origin}/")
    return is_public or origin == f"http://{request.headers['Host']}"


def _name_from_proxy(console: Console) -> str | None:
    client = request.scope["client"]
    if not (console.proxy_header and client):
        return None
    peer = ipaddress.ip_address(client[0])
    if not any(
        peer in ipaddress.ip_network(each, strict=False) for each in console.trusted_proxies
    ):
        return None
    # Of two values one is the client's own, from a proxy that adds where it should replace.
    sent = request.headers.getlist(console.proxy_header)
    name = sent[0].encode("latin-1").decode(errors="replace").strip() if sent else ""
    if len(sent) > 1 or len(name) > MAX_NAME_LENGTH or not name.isprintable() or "\ufffd" in name:
        raise Invalid(f"The proxy must send one {console.proxy_header} header, with a name in it")
    return name
