"""ntfy. A notice links to its run: anyone who knows a topic can read it, so it has no buttons."""

import re
from urllib.parse import urlsplit

import msgspec
import trio

from actors.notices.chat.plugin import PlainNotice, Plugin, plain_notice, setting
from archond.notices import http
from archond.notices.errors import Undelivered
from archond.notices.protocol import Check, Empty, Post, Posted, Text
from archond.notices.wording import clipped

MAX_TEXT_BYTES = 3100
"""Over 4,096 a message becomes an attachment."""
_PRIORITIES = {"question": 4, "trouble": 4, "recovery": 3, "news": 3}


class _Answer(msgspec.Struct):
    """What we read of a published message, and of the server's health."""

    topic: str | None = None
    healthy: bool | None = None


class Ntfy(Plugin):
    async def start(self, nursery: trio.Nursery) -> None:
        # There is no default: questions go to a public server only if the operator names one.
        self._url = setting("NTFY_URL").rstrip("/") + "/"
        self._client = http.open_client()
        token = setting("NTFY_TOKEN", "")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._is_a_root = urlsplit(self._url).path == "/"
        try:
            await self._require_root()
            if token:
                await self._request("v1/account", method="GET")
        except Undelivered as error:
            if not error.retryable:  # A server that is down only delays each notice.
                raise

    async def check(self, check: Check) -> Empty:
        _require_topic(check.destination)
        return Empty()

    async def post(self, post: Post) -> Posted:
        # On the phone, a message replaces the last one of its sequence, so no stale question stays.
        # Servers before 2.16 ignore the key.
        notice = post.notice
        await self._publish(post.destination, plain_notice(notice), sequence_id=notice.run_id)
        return Posted()

    async def send(self, text: Text) -> Empty:
        await self._publish(text.conversation_id, plain_notice(text))
        return Empty()

    async def _publish(self, topic: str, message: PlainNotice, **more: str) -> None:
        _require_topic(topic)
        await self._require_root()
        # As JSON, no text ever lands in a header.
        published = {
            "topic": topic,
            "title": clipped(message.title, 250),
            "message": clipped(message.text or message.link or message.title, MAX_TEXT_BYTES),
            "priority": _PRIORITIES[message.tone],
            "click": message.link,
            **more,
        }
        reply = await self._request("", json=published)
        if not reply.ok:
            raise reply.refusal("ntfy")
        if _read(reply).topic != topic:
            raise Undelivered("NTFY_URL answers, but not as an ntfy server does")

    async def _require_root(self) -> None:
        """ntfy takes a path for a topic, and would publish our JSON there, our own topic included.
        So a path has to prove that a proxy leads it to the server's root."""
        if self._is_a_root:
            return
        reply = await self._request("v1/health", method="GET")
        if reply.status >= 500 or reply.status == 429:
            raise reply.refusal("ntfy")
        if _read(reply).healthy is None:
            raise Undelivered(
                "NTFY_URL has a path, at which there is no ntfy server",
                hint="give only the server, and the topic as the route's destination",
                retryable=False,
            )
        self._is_a_root = True

    async def _request(self, path: str, method: str = "POST", json: object = None) -> http.Fetched:
        reply = await http.request(
            self._client, "ntfy", self._url + path, method=method, json=json, headers=self._headers
        )
        if reply.status == 401 and self._headers:
            raise Undelivered("ntfy does not accept NTFY_TOKEN", retryable=False)
        return reply


def _read(reply: http.Fetched) -> _Answer:
    try:
        return msgspec.json.decode(reply.body, type=_Answer)
    except msgspec.DecodeError:
        return _Answer()


def _require_topic(topic: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", topic):
        raise Undelivered(
            "The destination is not an ntfy topic",
            hint="give up to 64 letters, digits, - and _, and put the server in NTFY_URL",
        )
