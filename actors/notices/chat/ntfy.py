"""ntfy. A notice links to its run: anyone who knows a topic can read it, so it has no buttons."""

import re

import trio

from actors.notices.chat.plugin import Plugin, question_text, run_link, setting
from archond.model.notice import FollowUp
from archond.notices import http
from archond.notices.errors import Undelivered
from archond.notices.protocol import Empty, Post, Posted, Text
from archond.notices.wording import clipped, headline

MAX_TEXT_BYTES = 3000
"""Over 4,096 a message becomes an attachment."""
_USUAL, _HIGH = 3, 4
_NO_TROUBLE = ("recovered", "closed", "report", "test")


class Ntfy(Plugin):
    async def start(self, nursery: trio.Nursery) -> None:
        # There is no default: questions go to a public server only if the operator names one.
        self._url = setting("NTFY_URL")
        self._client = http.open_client()
        token = setting("NTFY_TOKEN", "")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def post(self, post: Post) -> Posted:
        notice = post.notice
        if isinstance(notice, FollowUp):
            message, priority = f"Its question is closed. Run {notice.run_id}", _USUAL
        else:
            message, priority = question_text(notice, MAX_TEXT_BYTES), _HIGH
        # On the phone, a message replaces the last one of its sequence, so no stale question stays.
        # Servers before 2.16 ignore the key.
        keys = {"click": run_link(notice.run_id), "sequence_id": notice.run_id}
        await self._publish(post.destination, headline(notice), message, priority, keys)
        return Posted()

    async def send(self, text: Text) -> Empty:
        title, _, message = text.text.partition("\n")
        priority = _USUAL if text.metadata.get("alert") in _NO_TROUBLE else _HIGH
        link = text.metadata.get("url", "")
        # A tap opens the link, and an error's last line should be the last thing to read.
        message = message.removesuffix(link).rstrip() or link
        await self._publish(text.conversation_id, title, message, priority, {"click": link})
        return Empty()

    async def _publish(
        self, topic: str, title: str, text: str, priority: int, keys: dict[str, str]
    ) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", topic):
            raise Undelivered(
                "The destination is not an ntfy topic",
                hint="give up to 64 letters, digits, - and _, and put the server in NTFY_URL",
            )
        # As JSON, no text ever lands in a header.
        message = {
            "topic": topic,
            "title": clipped(title, 250),
            "message": clipped(text or title, MAX_TEXT_BYTES + 100),
            "priority": priority,
            **keys,
        }
        reply = await http.request(
            self._client, "ntfy", self._url, json=message, headers=self._headers
        )
        if not reply.ok:
            raise reply.refusal("ntfy")
