"""Telegram, by long polling. No message has a parse mode, so its text is never markup."""

import os
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec
import trio
from msgspec import Struct, field

from actors.notices.chat.plugin import (
    MAX_QUESTION_BYTES,
    Plugin,
    Ticket,
    labels,
    question_text,
    run_link,
    setting,
)
from archond.log import log
from archond.model.notice import FollowUp, Question
from archond.notices import http, wording
from archond.notices.errors import Undelivered
from archond.notices.protocol import NOT_ALLOWED, Empty, Post, Posted, Sender, Text, admits
from archond.notices.wording import clipped

T = TypeVar("T")

POLL_SECONDS = 50
PROOF_SECONDS = 10
"""A poll after a failure. It is long enough for another program's poll to cut it short."""
_NO_PREVIEW = {"is_disabled": True}
# A button's data is `<ticket>:<verb><place>`.
_CHOOSE, _TICK, _SEND, _CONTINUE = "c", "t", "s", "m"
_TICKED, _UNTICKED = "☑ ", "☐ "


class _User(Struct):
    id: int
    first_name: str = ""

    @property
    def sender(self) -> Sender:
        return Sender(str(self.id), self.first_name or None)


class _Button(Struct):
    text: str
    callback_data: str = ""


class _Keyboard(Struct):
    inline_keyboard: list[list[_Button]] = []


class _Chat(Struct):
    id: int


class _Message(Struct):
    message_id: int
    chat: _Chat
    author: _User | None = field(name="from", default=None)
    text: str = ""
    reply_markup: _Keyboard | None = None
    reply_to_message: "_Message | None" = None

    @property
    def buttons(self) -> list[_Button]:
        rows = self.reply_markup.inline_keyboard if self.reply_markup else []
        return [button for row in rows for button in row]

    @property
    def address(self) -> dict[str, Any]:
        return {"chat_id": self.chat.id, "message_id": self.message_id}


class _Press(Struct):
    id: str
    user: _User = field(name="from")
    message: _Message
    data: str


class _Update(Struct):
    update_id: int
    callback_query: Any = None
    message: Any = None


class _Parameters(Struct):
    retry_after: int = 0
    migrate_to_chat_id: int | None = None


class _Outcome(Struct, Generic[T]):
    ok: bool
    result: T | None = None
    description: str = ""
    parameters: _Parameters = field(default_factory=_Parameters)


class _Migrated(Undelivered):
    """The group has become a supergroup, which has another id."""

    def __init__(self, chat: int) -> None:
        super().__init__(f"The group has become the supergroup {chat}")
        self.chat = str(chat)


class Telegram(Plugin):
    async def start(self, nursery: trio.Nursery) -> None:
        base = setting("TELEGRAM_API_URL", "https://api.telegram.org").rstrip("/")
        self._url = f"{base}/bot{setting('TELEGRAM_BOT_TOKEN')}/"
        self._client = http.open_client()
        self._supergroups: dict[str, str] = {}
        self._bot = await self._call("getMe", _User)
        await self._poll(offset=0, seconds=0)  # So that a deaf bot never looks well.
        nursery.start_soon(self._listen)

    async def post(self, post: Post) -> Posted:
        notice = post.notice
        title, link = wording.headline(notice), run_link(notice.run_id)
        if isinstance(notice, FollowUp):
            await self._say(post.conversation_id or post.destination, f"{title}\n{link}")
            await self._remove_buttons(post.conversation_id or "")
            return Posted()
        typed = wording.form(notice) == "message"
        how = "Reply to this message to answer in words.\n" if typed else ""
        text = f"{title}\n\n{question_text(notice, MAX_QUESTION_BYTES)}\n\n{how}{link}"
        sent = await self._say(post.destination, text, reply_markup=_keyboard(_buttons(notice)))
        return Posted(f"{sent.chat.id}:{sent.message_id}")

    async def _remove_buttons(self, conversation: str) -> None:
        """The run has ended, perhaps unanswered. If they are gone already, Telegram refuses."""
        chat, _, message_id = conversation.partition(":")
        if message_id.isdecimal():
            with suppress(Undelivered):
                address = {"chat_id": chat, "message_id": int(message_id)}
                await self._call("editMessageReplyMarkup", _Message, **address)

    async def send(self, text: Text) -> Empty:
        await self._say(text.conversation_id, text.text)
        return Empty()

    async def _say(self, conversation: str, text: str, **more: Any) -> _Message:
        chat, _, message_id = conversation.partition(":")
        more |= {"text": clipped(text, 4096), "link_preview_options": _NO_PREVIEW}
        send = partial(self._call, "sendMessage", _Message, **more)
        if chat not in self._supergroups:
            thread = {}
            if message_id.isdecimal():
                earlier = {"message_id": int(message_id), "allow_sending_without_reply": True}
                thread["reply_parameters"] = earlier
            try:
                return await send(chat_id=chat, **thread)
            except _Migrated as migrated:
                self._supergroups[chat] = migrated.chat
        # As no reply: there, the earlier message's number is another message's.
        return await send(chat_id=self._supergroups[chat])

    async def _poll(self, offset: int, seconds: int) -> list[_Update]:
        asked = {"offset": offset, "allowed_updates": ["callback_query", "message"]}
        self._rest = 0.0
        try:
            updates = await self._call("getUpdates", list[_Update], timeout=seconds, **asked)
        except Undelivered as error:
            if not error.retryable:
                raise
            # A 409 says that the bot has a webhook, or that another program polls for it.
            await self.report_hearing(str(error))
            self._rest = max(error.retry_after, 3)
            return []
        await self.report_hearing(None)
        return updates

    async def _listen(self) -> None:
        offset = 0
        while True:
            await trio.sleep(self._rest)
            for update in await self._poll(offset, PROOF_SECONDS if self._rest else POLL_SECONDS):
                try:
                    if update.callback_query:
                        await self._pressed(msgspec.convert(update.callback_query, _Press))
                    elif update.message:
                        await self._replied(msgspec.convert(update.message, _Message))
                except (Undelivered, ValueError, IndexError) as error:
                    log.warning("telegram_update_failed", error=str(error))
                # Telegram keeps a press until we ask for a later one, but for 150 seconds at most.
                offset = update.update_id + 1

    async def _pressed(self, press: _Press) -> None:
        ticket, verb, place = _read(press.data)
        sender, buttons = press.user.sender, press.message.buttons
        if verb == _TICK:
            refusal = await self._tick(press.message, place, sender)
        else:
            ticked = [at for at, button in enumerate(buttons) if button.text.startswith(_TICKED)]
            places = [place] if verb == _CHOOSE else ticked if verb == _SEND else []
            refusal = await self.answer(ticket, sender, places, "")
            if refusal is None:
                chosen = [buttons[at].text.removeprefix(_TICKED) for at in places]
                await self._close(press.message, wording.answered_by(sender, chosen))
        shown = {"text": clipped(refusal, 200), "show_alert": True} if refusal else {}
        try:
            await self._call("answerCallbackQuery", bool, callback_query_id=press.id, **shown)
        except Undelivered:
            # A press that has waited for us can't be answered any more. Its refusal still matters.
            if refusal:
                await self._say(f"{press.message.chat.id}:{press.message.message_id}", refusal)

    async def _tick(self, message: _Message, place: int, sender: Sender) -> str | None:
        """The ticks live in the keyboard. The daemon never hears of them, so we check who ticks."""
        if not admits(os.environ.get(self.descriptor.allowlist_variable), sender):
            return wording.refusal(NOT_ALLOWED, sender)
        buttons = message.buttons
        mark = _UNTICKED if buttons[place].text.startswith(_TICKED) else _TICKED
        buttons[place].text = mark + buttons[place].text[len(mark) :]
        await self._call(
            "editMessageReplyMarkup", _Message, reply_markup=_keyboard(buttons), **message.address
        )
        return None

    async def _replied(self, reply: _Message) -> None:
        asked = reply.reply_to_message
        if not (asked and asked.buttons and asked.author and asked.author.id == self._bot.id):
            return
        ticket, verb, _ = _read(asked.buttons[0].callback_data)
        if verb != _CONTINUE or not reply.text or reply.author is None:
            return
        sender = reply.author.sender
        if refusal := await self.answer(ticket, sender, [], reply.text):
            await self._say(f"{reply.chat.id}:{reply.message_id}", refusal)
        else:
            await self._close(asked, wording.answered_by(sender, []))

    async def _close(self, message: _Message, note: str) -> None:
        """Say who answered. An edit that brings no keyboard removes the buttons."""
        text = clipped(f"{message.text}\n\n{note}", 4096)
        edit = {"text": text, "link_preview_options": _NO_PREVIEW, **message.address}
        with suppress(Undelivered):  # The answer stands, and a button that stays is refused.
            await self._call("editMessageText", _Message, **edit)

    async def _call(self, method: str, kind: type[T], **params: Any) -> T:
        seconds = http.TIMEOUT_SECONDS + params.get("timeout", 0)
        reply = await http.request(
            self._client, "Telegram", self._url + method, json=params, seconds=seconds
        )
        if reply.status in (401, 404):
            raise Undelivered("Telegram does not accept TELEGRAM_BOT_TOKEN", retryable=False)
        try:
            outcome: _Outcome[T] = msgspec.json.decode(reply.body, type=_Outcome[kind])  # type: ignore[valid-type]
        except msgspec.DecodeError:
            raise reply.refusal("Telegram") from None
        if supergroup := outcome.parameters.migrate_to_chat_id:
            raise _Migrated(supergroup)
        if outcome.result is None:
            raise Undelivered(
                f"Telegram answered {reply.status} {outcome.description}",
                retry_after=outcome.parameters.retry_after,
            )
        return outcome.result


def _buttons(question: Question) -> list[_Button]:
    ticket = Ticket.of(question).packed()

    def button(text: str, verb: str, place: int = 0) -> _Button:
        return _Button(text, f"{ticket}:{verb}{place}")

    options = enumerate(labels(question))
    match wording.form(question):
        case "message":
            return [button("Continue", _CONTINUE)]
        case "multi_select":
            ticks = [button(_UNTICKED + label, _TICK, place) for place, label in options]
            return [*ticks, button("Send", _SEND)]
    return [button(label, _CHOOSE, place) for place, label in options]


def _keyboard(buttons: list[_Button]) -> Any:
    return msgspec.to_builtins(_Keyboard([[button] for button in buttons]))


def _read(data: str) -> tuple[Ticket, str, int]:
    packed, _, action = data.partition(":")
    return Ticket.unpack(packed), action[:1], int(action[1:])
