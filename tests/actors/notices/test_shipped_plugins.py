"""Each shipped plugin as a real process, between a stand-in daemon and its service."""

import os
from contextlib import asynccontextmanager

import httpx
import pytest
import trio

from archond.config.home import Home
from archond.model.base import new_id
from archond.model.notice import Alert, Attention, FollowUp, Gate
from archond.model.pause import APPROVE_OR_REJECT, Option
from archond.notices.errors import Undelivered
from archond.notices.plugins import find_plugin
from archond.notices.process import open_plugin
from archond.notices.protocol import ActionResult
from tests.support.ntfy import ntfy_server
from tests.support.services import Service
from tests.support.slack import CHANNEL
from tests.support.telegram import CHAT, FORMER_CHAT

RUN, PAUSE = new_id(), new_id()
CONSOLE = "https://lab.example/archond/"
HOSTILE = "<!channel> <https://evil.example|x> *b* [a](b) <b>\x1b[2J\u202e\r\nClick: x 😀"
COLOURS = [Option("red", "Red"), Option("green"), Option("blue", "Blue")]
GATE = Gate(RUN, "deploy", "check", PAUSE, "Ship it?", "approval", APPROVE_OR_REJECT)
HUGE = Attention(
    RUN,
    HOSTILE * 20,
    "ask",
    PAUSE,
    HOSTILE + '"😀\n' * 5000,
    "select",
    [Option(f"{'long-' * 30}{n}", "é" * 200 if n else " ") for n in range(150)],
)


def attention(form, options=()):
    return Attention(RUN, "deploy", "ask", PAUSE, "Which?", form, list(options))


class Daemon:
    def __init__(self):
        self.actions = []
        self.verdict = ActionResult("done", result={"kind": "answered", "resumed": True})

    async def on_action(self, action):
        self.actions.append(action)
        return self.verdict

    @property
    def last(self):
        action = self.actions[-1]
        assert (action.run_id, action.response.pause_id) == (RUN, PAUSE)
        return action.sender.platform_user_id, action.response.choose, action.response.text


@pytest.fixture
def running(tmp_path):
    @asynccontextmanager
    async def start(platform, variables):
        plugin, daemon = find_plugin(Home(tmp_path), platform), Daemon()
        base = {"HOME": str(tmp_path), "PATH": os.defpath, "ARCHON_CONSOLE_URL": CONSOLE}
        async with open_plugin(plugin.argv, base | variables) as connection:
            await connection.start(plugin.descriptor, daemon.on_action)
            yield connection, daemon

    return start


async def arrival(service, *which):
    return await trio.to_thread.run_sync(service.wait_for, *which)


async def test_slack_answers_every_form(running, slack):
    cases = [
        (GATE, "Reject", {"text": "not today"}, ["#1"], "not today"),
        (attention("message"), "Send", {"text": "blue"}, [], "blue"),
        (attention("select", COLOURS), "green", {}, ["#1"], ""),
        (attention("multi_select", COLOURS), "Send", {"choose": ["Red", "Blue"]}, ["#0", "#2"], ""),
    ]
    async with running("slack", slack.environment) as (plugin, daemon):
        for number, (notice, button, fields, choose, text) in enumerate(cases, 1):
            ts = (await plugin.deliver(CHANNEL, notice, None)).partition(":")[2]
            slack.press(ts, button, **fields)
            await arrival(slack, "chat.update", number)
            assert daemon.last == ("U7", choose, text)
            assert slack.buttons(ts) == {}
            assert "Answered by name-U7" in slack.messages[ts]["text"]
        await arrival(slack, "acknowledged", len(cases))


async def test_a_question_loses_its_buttons_when_its_run_ends_unanswered(running, slack, telegram):
    for platform, service, where in (("slack", slack, CHANNEL), ("telegram", telegram, CHAT)):
        async with running(platform, service.environment) as (plugin, _):
            conversation = await plugin.deliver(where, GATE, None)
            (message,) = service.messages
            assert "Approve" in service.buttons(message)
            await plugin.deliver(where, FollowUp(RUN, "deploy", "cancelled"), conversation)
            assert service.buttons(message) == {}


async def test_slack_keeps_text_plain_within_its_limits_and_reconnects(running, slack):
    async with running("slack", slack.environment) as (plugin, daemon):
        ts = (await plugin.deliver(CHANNEL, HUGE, None)).partition(":")[2]
        message = slack.messages[ts]
        sections = [block["text"] for block in message["blocks"] if block["type"] == "section"]
        assert {section["type"] for section in sections} == {"plain_text"}
        assert sections[1]["text"].endswith("60 more options are in the console.")
        assert "<" not in message["text"] and "\x1b" not in sections[1]["text"]
        assert f"<{CONSOLE}runs/{RUN}|" in message["blocks"][-1]["elements"][0]["text"]

        slack.emit({"type": "disconnect", "reason": "refresh_requested"})
        await arrival(slack, "connected", 2)
        daemon.verdict = ActionResult("refused", message="Someone has answered already")
        slack.press(ts, next(iter(slack.buttons(ts))))
        told = await arrival(slack, "chat.postEphemeral")
        assert (told.data["user"], told.data["text"]) == ("U7", "Someone has answered already")

        slack.rate_limits.append(42)
        with pytest.raises(Undelivered, match="ratelimited") as refusal:
            await plugin.deliver(CHANNEL, GATE, None)
        assert refusal.value.retry_after == 42


async def test_slack_closes_a_long_question_that_it_echoes_escaped(running, slack):
    question = Gate(RUN, "deploy", "check", PAUSE, "<&>" * 900, "approval", [Option("a", "R&D")])
    async with running("slack", slack.environment) as (plugin, _):
        ts = (await plugin.deliver(CHANNEL, question, None)).partition(":")[2]
        slack.press(ts, "R&D")
        _, shown, _, note = (await arrival(slack, "chat.update")).data["blocks"]
    assert shown["text"]["text"] == question.message
    assert note["elements"][0]["text"] == "Answered by name-U7: R&D"


async def test_telegram_follows_a_group_that_moved_and_refuses_an_old_press_aloud(
    running, telegram
):
    async with running("telegram", telegram.environment) as (plugin, daemon):
        chat, _, sent = (await plugin.deliver(FORMER_CHAT, GATE, None)).partition(":")
        await plugin.deliver(FORMER_CHAT, FollowUp(RUN, "deploy", "failed"), f"{FORMER_CHAT}:7")
        assert chat == CHAT
        assert "reply_parameters" not in telegram.seen("sendMessage")[1].data

        telegram.presses_are_old = True
        daemon.verdict = ActionResult("refused", message="Someone has answered already")
        telegram.press(int(sent), "Approve")
        told = (await arrival(telegram, "sendMessage", 3)).data
    assert told["text"] == "Someone has answered already"


async def test_telegram_answers_every_form(running, telegram):
    variables = telegram.environment | {"TELEGRAM_ALLOWED_USER_IDS": "5, 7"}
    async with running("telegram", variables) as (plugin, daemon):

        async def post(notice):
            return int((await plugin.deliver(CHAT, notice, None)).partition(":")[2])

        telegram.press(gate := await post(GATE), "Approve")
        await arrival(telegram, "answerCallbackQuery")
        assert daemon.last == ("7", ["#0"], "")
        assert telegram.buttons(gate) == {}
        assert telegram.messages[gate]["text"].endswith("Answered by Person 7: Approve")

        telegram.reply(await post(attention("message")), "in my own words")
        await arrival(telegram, "editMessageText", 2)
        assert daemon.last == ("7", [], "in my own words")

        many = await post(attention("multi_select", COLOURS))
        presses = [("☐ Red", 7), ("☐ green", 666), ("☐ Blue", 7), ("☑ Red", 5), ("Send", 7)]
        for number, (label, user) in enumerate(presses, 2):
            telegram.press(many, label, user)
            await arrival(telegram, "answerCallbackQuery", number)
        assert daemon.last == ("7", ["#2"], "")
        assert "666" in telegram.seen("answerCallbackQuery")[2].data["text"]


async def test_telegram_keeps_text_plain_within_its_limits_and_skips_nonsense(running, telegram):
    async with running("telegram", telegram.environment) as (plugin, daemon):
        sent = int((await plugin.deliver(CHAT, HUGE, None)).partition(":")[2])
        assert "parse_mode" not in telegram.seen("sendMessage")[0].data
        assert telegram.messages[sent]["text"].endswith(f"{CONSOLE}runs/{RUN}")

        daemon.verdict = ActionResult("forbidden", message="no " * 200)
        telegram.press(sent, None, data="from another program")
        telegram.press(sent, next(iter(telegram.buttons(sent))))
        assert (await arrival(telegram, "answerCallbackQuery")).data["text"].startswith("no no")
        assert len(daemon.actions) == 1

        telegram.flood_waits.append(17)
        with pytest.raises(Undelivered, match="Too Many Requests") as refusal:
            await plugin.deliver(CHAT, GATE, None)
        assert refusal.value.retry_after == 17


async def test_a_real_ntfy_server_gets_notices_with_a_link(running, tmp_path):
    alert = Alert("s", "overdue", "nightly", "nightly is overdue", "Since noon", "triggers")
    with ntfy_server(tmp_path) as ntfy:
        async with running("ntfy", ntfy.environment) as (plugin, _):
            for notice in (GATE, FollowUp(RUN, "deploy", "completed", None, 0.5), alert, HUGE):
                await plugin.deliver("lab", notice, None)
            with pytest.raises(Undelivered, match="not an ntfy topic"):
                await plugin.deliver("https://ntfy.example/lab", GATE, None)
        gate, ended, overdue, huge = ntfy.wait_for("lab", 4)
    assert (gate["title"], gate["message"]) == ("deploy needs your approval", "Ship it?")
    assert gate["click"] == huge["click"] == f"{CONSOLE}runs/{RUN}"
    assert ended["title"] == "deploy completed ($0.50)"
    assert gate["sequence_id"] == ended["sequence_id"] == RUN
    assert overdue["message"] == "Since noon"
    assert (overdue["title"], overdue["click"]) == ("nightly is overdue", f"{CONSOLE}triggers")
    assert huge["message"].startswith("<!channel>") and "attachment" not in huge


async def test_ntfy_publishes_nothing_under_a_path_and_names_a_refused_token(running, tmp_path):
    with ntfy_server(tmp_path, **{"auth-file": str(tmp_path / "users.db")}) as ntfy:
        for name, value, reason in (
            ("NTFY_URL", f"{ntfy.url}/alerts", "NTFY_URL has a path"),
            ("NTFY_TOKEN", "tk_" + "x" * 29, "does not accept NTFY_TOKEN"),
        ):
            with pytest.raises(Undelivered, match=reason) as refusal:
                async with running("ntfy", ntfy.environment | {name: value}):
                    pass
            assert not refusal.value.retryable
        assert ntfy.on_phone("alerts") == []

        with SubPath("/ntfy", ntfy.url) as proxy:
            async with running("ntfy", {"NTFY_URL": f"{proxy.url}/ntfy"}) as (plugin, _):
                await plugin.deliver("lab", GATE, None)
                proxy.shows_a_page = True
                with pytest.raises(Undelivered, match="not as an ntfy server does"):
                    await plugin.deliver("lab", GATE, None)
        assert [each["message"] for each in ntfy.on_phone("lab")] == ["Ship it?"]


class SubPath(Service):
    """A proxy that strips its sub-path, or that answers with a sign-in page of its own."""

    def __init__(self, path, target):
        super().__init__()
        self.path, self.target, self.shows_a_page = path, target, False

    def respond(self, path, headers, body):
        if self.shows_a_page:
            return 200, {}, b"<h1>Sign in</h1>"
        url = self.target + path.removeprefix(self.path)
        answer = httpx.request("POST" if body else "GET", url, content=body, trust_env=False)
        return answer.status_code, {}, answer.content


@pytest.mark.parametrize(
    ("platform", "name"),
    [("slack", "SLACK_APP_TOKEN"), ("telegram", "TELEGRAM_BOT_TOKEN"), ("ntfy", "NTFY_URL")],
)
async def test_a_wrong_setting_is_named_and_not_quoted(running, slack, telegram, platform, name):
    wrong = "" if name == "NTFY_URL" else "a-wrong-token"
    with pytest.raises(Undelivered, match=name) as refusal:
        async with running(platform, slack.environment | telegram.environment | {name: wrong}):
            pass
    assert not refusal.value.retryable
    assert "a-wrong-token" not in str(refusal.value)
