"""Sending one notice to one browser. Slow to import, so it waits until one has subscribed."""

import socket
import time
from contextlib import suppress

import httpx
import msgspec
import trio
from py_vapid import Vapid
from pywebpush import WebPusher

from archond.config.settings import Settings
from archond.model.notice import Alert, FollowUp, Notice, Subscription, kind_of, subject_of
from archond.model.values import digest
from archond.notices import http, vapid
from archond.notices.addresses import check_addresses, check_endpoint
from archond.notices.errors import Undelivered, Unsubscribed
from archond.notices.wording import clipped

TTL_SECONDS = 3 * 24 * 3600
"""How long the service keeps a notice for a phone that is off: a weekend."""


_tokens: dict[tuple[str, str, str], tuple[float, dict[str, str]]] = {}
"""For a key, a service and a contact: when its token was signed, and its header. All browsers at
one service share it."""


def payload(notice: Notice) -> dict[str, str | None]:
    """What a push holds: only names and kinds. Questions, outputs and errors stay here."""
    if isinstance(notice, Alert):
        name, where = notice.name, {"tag": digest(notice.subject), "path": notice.path}
    else:
        name, where = notice.workflow_name, {}
    if isinstance(notice, FollowUp):
        where = {"ending": "superseded" if notice.superseded else notice.status}
    about = {"runId": notice.run_id, "workflowName": clipped(name, 512), "kind": kind_of(notice)}
    return about | where


class Pusher(trio.abc.AsyncResource):
    """Keeps a connection to one browser's push service."""

    def __init__(self, subscription: Subscription, keys: vapid.KeyPair) -> None:
        self._endpoint = subscription.endpoint
        self._public_key = keys.public_key
        self._encrypter = WebPusher(msgspec.to_builtins(subscription))
        self._signer = Vapid.from_raw(keys.private_key.encode())
        # The library's own idea of a contact rules out valid ones, such as one with a port.
        self._signer.conf["no-strict"] = True
        # A proxy would look the name up again, and could connect to an address that we never saw.
        self._client = http.open_client(through_proxy=False)

    async def aclose(self) -> None:
        await self._client.aclose()

    def _authorization(self, contact: str) -> dict[str, str]:
        key, now = (self._public_key, vapid.origin(self._endpoint), contact), time.time()
        if key not in _tokens or not 0 <= now - _tokens[key][0] < vapid.REUSE_SECONDS:
            _tokens[key] = now, self._signer.sign(vapid.claims(self._endpoint, contact, now))
        return _tokens[key][1]

    async def send(self, notice: Notice, settings: Settings) -> None:
        allowed = settings.web_push.allow_private
        contact = vapid.choose_contact(settings.web_push.subject, settings.public_url)
        check_endpoint(self._endpoint, allowed)
        url = httpx.URL(self._endpoint)
        addresses = await _look_up(url.host)
        check_addresses(url.host, addresses, allowed)
        headers = {
            **self._authorization(contact),
            "Host": url.netloc.decode(),
            "Content-Encoding": "aes128gcm",
            "Content-Type": "application/octet-stream",
            "TTL": str(TTL_SECONDS),
            "Urgency": "high",
            "Topic": digest(subject_of(notice))[:32],
        }
        body = self._encrypter.encode(msgspec.json.encode(payload(notice)))["body"]

        async def post(address: str) -> http.Fetched:
            # Connect to the address that was checked, and verify the certificate by the name.
            return await http.request(
                self._client,
                url.host,
                url.copy_with(host=address),
                headers=headers,
                content=body,
                extensions={"sni_hostname": url.host},
            )

        for address in addresses[:-1]:
            with suppress(http.Unreachable):
                reply = await post(address)
                break
        else:
            reply = await post(addresses[-1])
        if reply.status in (404, 410):
            raise Unsubscribed(f"{url.host} no longer knows this browser")
        if not reply.ok:
            raise reply.refusal(url.host)


async def _look_up(host: str) -> list[str]:
    """One address of each family, so that a broken IPv6 route leaves time to try IPv4."""
    try:
        found = await trio.socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Undelivered(f"Can't look up {host}: {error}") from error
    by_family: dict[int, str] = {}
    for family, _, _, _, address in found:
        by_family.setdefault(family, str(address[0]))
    return list(by_family.values())
