"""What the shipped plugins share: their end of the protocol, their settings, and button values."""

import os
from abc import ABC, abstractmethod
from base64 import urlsafe_b64decode, urlsafe_b64encode
from uuid import UUID

import trio

from archond.model.base import Record
from archond.model.notice import Question, run_path
from archond.notices import protocol, wording
from archond.notices.errors import Undelivered
from archond.notices.protocol import Descriptor, Empty, Post, Posted, Sender, Text
from archond.notices.rpc import Peer

MAX_OPTIONS = 90
"""Slack's menus and Telegram's keyboards stop at 100."""


class Ticket(Record, frozen=True):
    """Names a question. It travels in the buttons, so they outlive any process that posted them."""

    run_id: str
    pause_id: str

    @classmethod
    def of(cls, question: Question) -> "Ticket":
        return cls(question.run_id, question.pause_id)

    def packed(self) -> str:
        """44 characters, since Telegram gives a button only 64."""
        return urlsafe_b64encode(UUID(self.run_id).bytes + UUID(self.pause_id).bytes).decode()

    @classmethod
    def unpack(cls, packed: str) -> "Ticket":
        raw = urlsafe_b64decode(packed)
        return cls(str(UUID(bytes=raw[:16])), str(UUID(bytes=raw[16:])))


class Plugin(ABC):
    def __init__(self, descriptor: Descriptor, peer: Peer) -> None:
        self.descriptor = descriptor
        self._peer = peer

    @abstractmethod
    async def start(self, nursery: trio.Nursery) -> None:
        """Check the settings, connect, and listen for buttons in `nursery`."""

    @abstractmethod
    async def post(self, post: Post) -> Posted: ...

    @abstractmethod
    async def send(self, text: Text) -> Empty: ...

    async def answer(
        self, ticket: Ticket, sender: Sender, places: list[int], text: str
    ) -> str | None:
        """Pass a person's answer to the daemon. If it was not taken, give the words for why."""
        choose = [f"#{place}" for place in places]
        response = protocol.ActionResponse(pause_id=ticket.pause_id, choose=choose, text=text)
        action = protocol.RunAction(ticket.run_id, sender, "answer", response)
        try:
            verdict = await self._peer.call(protocol.RUN_ACTION, action)
        except Undelivered:
            return "Your answer could not be recorded just now. Please try again."
        return None if verdict.status == "done" else wording.refusal(verdict, sender)


def setting(name: str, default: str | None = None) -> str:
    value = os.environ.get(name, "").strip() or default
    if value is None:
        raise Undelivered(f"{name} is not set", hint="put it in ARCHON_HOME/.env", retryable=False)
    return value


def run_link(run_id: str) -> str:
    return setting("ARCHON_CONSOLE_URL") + run_path(run_id)


def question_text(question: Question, limit: int) -> str:
    left_out = len(wording.options(question)) - MAX_OPTIONS
    note = f"\n\n{left_out} more options are in the console." if left_out > 0 else ""
    return (wording.clipped(question.message, limit) + note).strip() or question.node_id


def labels(question: Question) -> list[str]:
    return [wording.label(option) for option in wording.options(question)[:MAX_OPTIONS]]
