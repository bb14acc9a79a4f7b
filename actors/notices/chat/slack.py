"""Slack, in Socket Mode. Every text is `plain_text`, which can mention nobody and link nowhere."""

import html
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from typing import Any, TypeVar

import trio
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from actors.notices.chat.plugin import Plugin, Ticket, labels, question_text, run_link, setting
from archond.model.notice import FollowUp, Question
from archond.notices import wording
from archond.notices.errors import Undelivered, seconds_to_wait
from archond.notices.protocol import Empty, Post, Posted, Sender, Text
from archond.notices.wording import clipped

T = TypeVar("T")
Block = dict[str, Any]

MAX_TEXT = 3000
BUTTONS_PER_BLOCK = 25
LOOK_SECONDS = 2
STRAY_SECONDS = 86_400
"""How long a press that was meant for another home shows that the app is shared."""
_NOT_CONNECTED = "Slack's WebSocket does not connect (allow connections to *.slack.com)"
_SHARED = "Another home takes presses of this Slack app (give each home an app of its own)"
_BAD_TOKEN = {
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "not_allowed_token_type",
}
_STYLES = {"approve": {"style": "primary"}, "reject": {"style": "danger"}}


class Slack(Plugin):
    async def start(self, nursery: trio.Nursery) -> None:
        bot_token, app_token = setting("SLACK_BOT_TOKEN"), setting("SLACK_APP_TOKEN")
        base = setting("SLACK_API_URL", WebClient.BASE_URL).rstrip("/") + "/"
        # The daemon does the retrying, so that it knows of every failure.
        self._web = WebClient(bot_token, base_url=base, timeout=10, retry_handlers=[])
        # Each run's question that still has its buttons, as `chat.update` takes it. Slack gives a
        # message back only with a further scope, so after a restart they stay, and are refused.
        self._asked: dict[str, Block] = {}
        self._trio = trio.lowlevel.current_trio_token()
        await _in_thread(self._web.auth_test, "SLACK_BOT_TOKEN")
        socket = SocketModeClient(app_token, web_client=self._web)
        socket.socket_mode_request_listeners.append(self._received)
        self._shared_until = -math.inf
        await _in_thread(socket.connect, "SLACK_APP_TOKEN")
        await self._look_at(socket)
        nursery.start_soon(self._watch, socket)

    async def _watch(self, socket: SocketModeClient) -> None:
        """The SDK only logs a connection that fails, and tries again every few seconds."""
        while True:
            await trio.sleep(LOOK_SECONDS)
            await self._look_at(socket)

    async def _look_at(self, socket: SocketModeClient) -> None:
        shared = _SHARED if trio.current_time() < self._shared_until else None
        await self.report_hearing(shared if socket.is_connected() else _NOT_CONNECTED)

    def note_stray_press(self) -> None:
        # Slack gives each press to any one of an app's connections, so ours go astray too. Its own
        # count of them is no proof: that includes dead ones, and homes that share our journal.
        self._shared_until = trio.current_time() + STRAY_SECONDS

    async def post(self, post: Post) -> Posted:
        notice = post.notice
        title = wording.headline(notice)
        blocks = [_section(title)]
        link = {"type": "mrkdwn", "text": f"<{_escaped(run_link(notice.run_id))}|Open the run>"}
        if not isinstance(notice, FollowUp):
            blocks += [_section(question_text(notice, MAX_TEXT - 100)), *_controls(notice)]
        blocks.append({"type": "context", "elements": [link]})
        posted = await self._say(post.conversation_id or post.destination, title, blocks)
        if not isinstance(notice, FollowUp):
            channel, _, ts = (posted.conversation_id or "").partition(":")
            self._asked[notice.run_id] = {"channel": channel, "ts": ts, "blocks": blocks}
        elif asked := self._asked.pop(notice.run_id, None):
            with suppress(Undelivered):
                await _in_thread(partial(self._close, **asked, note=title), "SLACK_BOT_TOKEN")
        return posted

    async def send(self, text: Text) -> Empty:
        await self._say(text.conversation_id, text.text, [_section(text.text)])
        return Empty()

    async def _say(self, conversation: str, summary: str, blocks: list[Block]) -> Posted:
        channel, _, thread = conversation.partition(":")
        say = partial(
            self._web.chat_postMessage,
            channel=channel,
            thread_ts=thread or None,
            text=_escaped(summary),
            blocks=blocks,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
        )
        sent = await _in_thread(say, "SLACK_BOT_TOKEN")
        return Posted(f"{sent['channel']}:{sent['ts']}")

    def _received(self, socket: BaseSocketModeClient, request: SocketModeRequest) -> None:
        """Runs in one of the SDK's threads, which logs and survives whatever this raises."""
        socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        if request.payload.get("type") == "block_actions":
            for action in request.payload["actions"]:
                if action["type"] == "button":
                    self._pressed(action, request.payload)

    def _pressed(self, button: Block, payload: Block) -> None:
        user, message, channel = payload["user"], payload["message"], payload["channel"]["id"]
        sender = Sender(user["id"], user.get("name") or user.get("username"))
        packed, place, home = f"{button['value']}::".split(":")[:3]
        fields = payload.get("state", {}).get("values", {})
        text = fields.get("text", {}).get("text", {}).get("value") or ""
        picked = fields.get("choices", {}).get("choices", {}).get("selected_options") or []
        places = [int(place)] if place else [int(option["value"]) for option in picked]
        ticket = Ticket.unpack(packed)
        # Taken first, since the notice of the run's end may come ahead of the daemon's verdict.
        asked = self._asked.pop(ticket.run_id, None)
        refusal = trio.from_thread.run(
            self.answer, ticket, sender, places, text, home or None, trio_token=self._trio
        )
        if refusal:
            if asked:
                self._asked.setdefault(ticket.run_id, asked)
            self._web.chat_postEphemeral(
                channel=channel, user=user["id"], text=_escaped(refusal), blocks=[_section(refusal)]
            )
            return
        chosen = [_as_sent(item) for item in ([button] if place else picked)]
        blocks = [_section(_as_sent(b)) if b["type"] == "section" else b for b in message["blocks"]]
        self._close(channel, message["ts"], blocks, wording.answered_by(sender, chosen))

    def _close(self, channel: str, ts: str, blocks: list[Block], note: str) -> None:
        """Put a note in place of a question's fields and buttons."""
        kept = [block for block in blocks if block["type"] not in ("input", "actions")]
        blocks = [*kept, {"type": "context", "elements": [_plain(note)]}]
        self._web.chat_update(channel=channel, ts=ts, text=_escaped(note), blocks=blocks)


async def _in_thread(call: Callable[[], T], token_name: str) -> T:
    try:
        return await trio.to_thread.run_sync(call, abandon_on_cancel=True)
    except SlackApiError as error:
        response = error.response
        reason = str(response.get("error"))
        if reason in _BAD_TOKEN:
            message = f"Slack does not accept {token_name}: {reason}"
            raise Undelivered(message, retryable=False) from None
        headers = {name.lower(): value for name, value in response.headers.items()}
        raise Undelivered(
            clipped(f"Slack answered {response.status_code} {reason}", 500),
            hint="invite the app to the channel" if reason == "not_in_channel" else None,
            retry_after=seconds_to_wait(headers.get("retry-after")),
        ) from None
    except (SlackClientError, HTTPException, OSError) as error:
        raise Undelivered(f"Can't reach Slack: {error}") from None


def _controls(question: Question) -> list[Block]:
    ticket, form = Ticket.of(question).packed(), wording.form(question)
    home = setting("ARCHON_HOME_ID", "")
    field = {"type": "plain_text_input", "multiline": form == "message"}
    blocks = [_input("text", "Your answer" if form == "message" else "Comment", field)]
    if form == "multi_select":
        options = [
            {"text": _plain(label), "value": str(place)}
            for place, label in enumerate(labels(question))
        ]
        menu = {"type": "multi_static_select", "options": options}
        blocks.insert(0, _input("choices", "Choose one or more", menu))
    if form in ("message", "multi_select"):
        buttons = [_button("Send", f"{ticket}::{home}") | _STYLES["approve"]]
    else:
        offered = zip(labels(question), wording.options(question), strict=False)
        buttons = [
            _button(label, f"{ticket}:{place}:{home}") | _STYLES.get(option.id, {})
            for place, (label, option) in enumerate(offered)
        ]
    return blocks + [
        {"type": "actions", "elements": buttons[first : first + BUTTONS_PER_BLOCK]}
        for first in range(0, len(buttons), BUTTONS_PER_BLOCK)
    ]


def _input(name: str, label: str, element: Block) -> Block:
    return {
        "type": "input",
        "block_id": name,
        "label": _plain(label),
        "element": element | {"action_id": name},
        "optional": name == "text",
    }


def _button(label: str, value: str) -> Block:
    return {"type": "button", "text": _plain(label), "action_id": value, "value": value}


def _section(text: str) -> Block:
    return {"type": "section", "text": _plain(text)}


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": clipped(text, MAX_TEXT), "emoji": False}


def _as_sent(echoed: Block) -> str:
    """Slack gives text back with `&`, `<` and `>` escaped, which can take it past the limit."""
    text: str = echoed["text"]["text"]
    return html.unescape(text)


def _escaped(text: str) -> str:
    """Outside `plain_text`, Slack reads `<!channel>` and `<url|label>` even with markup off."""
    return html.escape(clipped(text, MAX_TEXT), quote=False)
