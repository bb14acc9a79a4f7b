"""What the shipped plugins share: their end of the protocol, their settings, and button values."""

import os
from abc import ABC, abstractmethod
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from typing import Literal
from uuid import UUID

import trio

from archond.model.base import Record
from archond.model.notice import FollowUp, Question, run_path
from archond.notices import protocol, wording
from archond.notices.errors import Undelivered
from archond.notices.protocol import Check, Descriptor, Empty, Post, Posted, Sender, Text
from archond.notices.rpc import Peer

MAX_OPTIONS = 90
"""Slack's menus and Telegram's keyboards stop at 100."""
MAX_QUESTION_BYTES = 3000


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


Tone = Literal["question", "trouble", "recovery", "news"]
_TONES: dict[str, Tone] = {
    "recovered": "recovery",
    "closed": "news",
    "report": "news",
    "test": "news",
}


class PlainNotice(Record, frozen=True):
    """A notice as a service without buttons shows it."""

    title: str
    text: str
    link: str
    tone: Tone


def plain_notice(notice: Question | FollowUp | Text) -> PlainNotice:
    if isinstance(notice, Text):
        title, _, text = notice.text.partition("\n")
        link, kind = notice.metadata.get("url", ""), notice.metadata.get("alert", "")
        return PlainNotice(
            title, text.removesuffix(link).rstrip(), link, _TONES.get(kind, "trouble")
        )
    title, link = wording.headline(notice), run_link(notice.run_id)
    if isinstance(notice, FollowUp):
        return PlainNotice(title, f"Its question is closed. Run {notice.run_id}", link, "news")
    return PlainNotice(title, question_text(notice, MAX_QUESTION_BYTES), link, "question")


class Plugin(ABC):
    def __init__(self, descriptor: Descriptor, peer: Peer) -> None:
        self.descriptor = descriptor
        self._peer = peer
        self._deafness: str | None = None

    @abstractmethod
    async def start(self, nursery: trio.Nursery) -> None:
        """Check the settings, connect, and listen for buttons in `nursery`."""

    @abstractmethod
    async def post(self, post: Post) -> Posted: ...

    @abstractmethod
    async def send(self, text: Text) -> Empty: ...

    async def check(self, check: Check) -> Empty:
        """Refuse a destination that can't work, without sending anything to it."""
        return Empty()

    async def report_hearing(self, problem: str | None) -> None:
        """Tell the daemon why presses don't arrive, or with None that they do."""
        if problem != self._deafness:
            with suppress(Undelivered):  # Then the next report tries again.
                await self._peer.call(protocol.HEARING, protocol.Hearing(problem))
                self._deafness = problem

    async def answer(
        self, ticket: Ticket, sender: Sender, places: list[int], text: str, home: str | None = None
    ) -> str | None:
        """Pass a person's answer to the daemon. If it was not taken, give the words for why."""
        choose = [f"#{place}" for place in places]
        response = protocol.ActionResponse(pause_id=ticket.pause_id, choose=choose, text=text)
        action = protocol.RunAction(ticket.run_id, sender, "answer", response, home)
        try:
            verdict = await self._peer.call(protocol.RUN_ACTION, action)
        except Undelivered:
            return "Your answer could not be recorded just now. Please try again."
        if verdict.reason == "other_home":
            self.note_stray_press()
        return None if verdict.status == "done" else wording.refusal(verdict, sender)

    def note_stray_press(self) -> None:  # noqa: B027 (only for buttons that name their home)
        """A press has come here that was meant for a home with another journal."""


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
