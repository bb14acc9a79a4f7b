"""Web Push, against loopback services that check the token and decrypt the payload."""

import socket
import ssl
import time
from contextlib import aclosing
from email.utils import formatdate

import msgspec
import pytest
import trio
import trustme

from archond.config.home import Home
from archond.config.settings import Settings, WebPush
from archond.errors import ConfigError, Invalid
from archond.model.notice import Alert, Gate, Subscription
from archond.notices import vapid
from archond.notices.errors import Undelivered, Unsubscribed
from archond.notices.push import Pusher
from tests.support.push import PushService

GATE = Gate("run-1", "deploy", "check", "pause-1", "The secret plan?", "approval", [])
CONTACT = "mailto:ops@example.com"
LOOPBACK = ["127.0.0.1", "localhost"]


@pytest.fixture
def keys(tmp_path):
    return vapid.key_pair(Home(tmp_path))


async def send(service, keys, notice=GATE, contact=CONTACT, allowed=LOOPBACK, host=None):
    subscription = service.subscribe("phone", keys.public_key)
    if host:
        subscription["endpoint"] = f"https://{host}:{service.port}/push/phone"
    async with aclosing(Pusher(msgspec.convert(subscription, Subscription), keys)) as pusher:
        await pusher.send(notice, Settings(web_push=WebPush(contact, allowed)))


def test_the_key_file_is_made_once_for_its_owner_alone(tmp_path, keys):
    path = tmp_path / "web-push-vapid.json"
    assert path.stat().st_mode & 0o777 == 0o600
    assert msgspec.json.decode(path.read_bytes()).keys() == {"publicKey", "privateKey"}
    assert vapid.key_pair(Home(tmp_path)) == keys


def test_a_damaged_key_file_is_reported_and_kept(tmp_path):
    path = tmp_path / "web-push-vapid.json"
    path.write_text('{"publicKey": "x"}')
    with pytest.raises(ConfigError, match=r"web-push-vapid\.json"):
        vapid.key_pair(Home(tmp_path))
    assert path.read_text() == '{"publicKey": "x"}'


async def test_a_push_is_signed_encrypted_minimal_and_kept_for_a_while(push, keys):
    await send(push, keys)
    [call] = push.calls
    assert call.data == {"runId": "run-1", "workflowName": "deploy", "kind": "gate"}
    assert int(call.headers["ttl"]) >= 3600


async def test_an_alert_leaves_its_error_behind(push, keys):
    await send(push, keys, Alert("s", "failed", "n" * 9000, "title", "secret error", "runs/1", "1"))
    assert push.calls[0].data["kind"] == "failed"
    assert "secret" not in str(push.calls[0].data)


async def test_each_token_names_its_own_service_and_is_fresh(push, keys, monkeypatch):
    with PushService() as other:
        subscriptions = [service.subscribe("phone", keys.public_key) for service in (push, other)]
        pushers = [Pusher(msgspec.convert(each, Subscription), keys) for each in subscriptions]
        start = time.time()
        for hours in (0, 25):
            monkeypatch.setattr(time, "time", lambda hours=hours: start + hours * 3600)
            for pusher in pushers:
                await pusher.send(GATE, Settings(web_push=WebPush(CONTACT, LOOPBACK)))
        for service, pusher in zip((push, other), pushers, strict=True):
            await pusher.aclose()
            first, second = (call.headers["claims"] for call in service.seen("phone"))
            assert first["aud"] == second["aud"] == service.url
            assert second["exp"] - first["exp"] == 25 * 3600


async def test_browsers_at_one_service_share_a_token_for_over_an_hour(push, keys, monkeypatch):
    await send(push, keys)
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    await send(push, keys)
    first, second = (call.headers["authorization"] for call in push.seen("phone"))
    assert first == second


def test_the_audience_is_an_origin():
    claims = vapid.claims("https://Push.Example.com:443/a/b/?c", CONTACT, 0)
    assert claims["aud"] == "https://push.example.com"


@pytest.mark.parametrize(
    ("public_url", "contact"),
    [
        ("https://lab.example.com:8443/archond", "https://lab.example.com:8443"),
        *((url, vapid.FALLBACK_CONTACT) for url in (None, "http://lab.example.com")),
        *(
            (f"https://{host}", vapid.FALLBACK_CONTACT)
            for host in ("localhost", "nas.local", "a.invalid")
        ),
        *((f"https://{host}", vapid.FALLBACK_CONTACT) for host in ("192.168.1.2:3090", "[::1]")),
    ],
)
def test_the_default_contact_is_never_one_that_apple_refuses(public_url, contact):
    assert vapid.choose_contact(None, public_url) == contact


async def test_a_refusal_gives_the_services_reason(push, keys):
    with pytest.raises(Undelivered, match=r"403 .*BadJwtToken") as refusal:
        await send(push, keys, contact="mailto:ops@localhost")
    assert not isinstance(refusal.value, Unsubscribed)


async def test_a_reason_in_the_headers_is_kept(push, keys):
    push.refusals["phone"] = 400, {"X-WNS-Error-Description": "Ttl value conflicts"}, b""
    with pytest.raises(Undelivered, match="x-wns-error-description: Ttl value conflicts"):
        await send(push, keys)


@pytest.mark.parametrize(("form", "at_least"), [("seconds", 120), ("date", 3000), ("soon", 10)])
async def test_retry_after_is_read_in_both_forms(push, keys, form, at_least):
    value = {"seconds": "120", "date": formatdate(time.time() + 3600, usegmt=True)}.get(form, form)
    push.refusals["phone"] = 429, {"Retry-After": value}, b""
    with pytest.raises(Undelivered) as refusal:
        await send(push, keys)
    assert at_least <= refusal.value.retry_after <= 1.2 * at_least


async def test_a_redirect_is_not_followed(push, keys):
    with PushService() as elsewhere:
        push.refusals["phone"] = 307, {"Location": f"{elsewhere.url}/push/phone"}, b""
        with pytest.raises(Undelivered, match="307"):
            await send(push, keys)
        assert elsewhere.calls == []


async def test_an_unlisted_private_service_is_never_contacted(push, keys):
    with pytest.raises(Invalid, match="allowPrivate"):
        await send(push, keys, allowed=[])
    assert push.calls == []


class Resolver(trio.abc.HostnameResolver):
    """Every name leads to loopback, and is counted."""

    def __init__(self):
        self.asked = []

    async def getaddrinfo(self, host, port, *_):
        self.asked.append(host.decode())
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port or 0))]

    async def getnameinfo(self, *_):
        raise NotImplementedError


@pytest.fixture
def tls_push(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("push.example.com").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with PushService(context) as service:
        service.url = f"https://push.example.com:{service.port}"
        yield service


async def test_a_public_name_for_a_private_address_is_never_contacted(tls_push, keys):
    trio.socket.set_custom_hostname_resolver(Resolver())
    with pytest.raises(Invalid, match=r"private address 127\.0\.0\.1"):
        await send(tls_push, keys, allowed=[])
    assert tls_push.calls == []


async def test_the_name_is_looked_up_once_and_still_verifies_the_certificate(tls_push, keys):
    trio.socket.set_custom_hostname_resolver(resolver := Resolver())
    await send(tls_push, keys)
    assert resolver.asked.count("push.example.com") == 1
    assert tls_push.calls[0].headers["host"] == f"push.example.com:{tls_push.port}"
    with pytest.raises(Undelivered, match="CERTIFICATE_VERIFY_FAILED"):
        await send(tls_push, keys, host="other.example.com")
