"""A route that can't deliver or can't hear presses: how it is shown, and who is told."""

from contextlib import closing
from functools import partial

import pytest
import trio

from actors.notices.route import serve_chat
from actors.notices.route_watcher import GRACE_SECONDS, watch_routes
from actors.runtime.live import Live
from archond import clock
from archond.journal import alerts, routes
from archond.model.notice import Alert
from archond.notices.errors import Undelivered
from archond.operations.cold import Cold
from tests.support import slack as slack_api
from tests.support import telegram as telegram_api
from tests.support.console import Console
from tests.support.notices import configure, pause, wait_for_route

SLACK, TELEGRAM = f"slack:{slack_api.CHANNEL}", f"telegram:{telegram_api.CHAT}"
FAILING, RECOVERED = "The route a (chat) is failing", "The route a (chat) works again"
HOUR = 3600


def test_dead_buttons_and_failed_sends_show_everywhere_until_they_work(site, slack, telegram):
    slack.refuses_sockets = telegram.has_webhook = True
    configure(
        site, SLACK, TELEGRAM, "telegram:-7", variables=slack.environment | telegram.environment
    )
    console = Console(site)
    assert "WebSocket" in wait_for_route(site, SLACK, state="failing")["detail"]
    assert "webhook is active" in wait_for_route(site, TELEGRAM, state="failing")["detail"]
    assert "It was sent. Its buttons" in site.archon("notice", "test", SLACK, check=False).stdout
    assert console.admin.get("/api/health").json()["status"] == "degraded"
    assert 'routes{platform="slack",state="failing"} 1' in console.admin.get("/metrics").text
    areas = {area["name"]: area for area in site.json("doctor", check=False)["areas"]}
    assert [each["level"] for each in areas["routes"]["findings"]] == ["error"] * 3

    slack.refuses_sockets = telegram.has_webhook = False
    run_id = pause(site)
    telegram.press(telegram.wait_for("sendMessage").data["message_id"], "Approve")
    wait_for_route(site, TELEGRAM, state="active", detail=None)
    wait_for_route(site, SLACK, state="active", detail=None)
    wait_for_route(
        site,
        "telegram:-7",
        state="failing",
        detail="Telegram answered 400 Bad Request: chat not found",
    )

    ts = slack.wait_for("chat.postMessage", 2).data["ts"]
    ours = slack.buttons(ts)["Approve"]
    theirs = ours | {"value": ours["value"].rpartition(":")[0] + ":another-home"}
    slack.press(ts, None, button=theirs)
    assert "reached another archond" in slack.wait_for("chat.postEphemeral").data["text"]
    assert "an app of its own" in wait_for_route(site, SLACK, state="failing")["detail"]
    assert site.status_of(run_id) == "paused"


class Chat:
    """A plugin for the routes `chat:a` and `chat:b`."""

    def __init__(self, runtime):
        self.runtime = runtime
        self.down = set()
        self.heard = {"a": [], "b": []}

    async def receive(self):
        return self

    async def deliver(self, destination, notice, conversation):
        if destination in self.down:
            raise Undelivered("refused")
        self.heard[destination].append(notice.title)

    async def alert(self):
        alert = Alert("job", "failed", "job", "job failed")
        await self.runtime.commit(partial(alerts.raise_alert, alert=alert))

    async def report(self, state, detail=None, names="a"):
        ids, home = [f"chat:{name}" for name in names], self.runtime.home.id
        await self.runtime.commit(lambda tx: routes.report(tx, ids, home, state, detail))


@pytest.fixture
async def chat(bare_home, nursery, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: clock.stamp(1_800_000_000 + trio.current_time()))
    cold = Cold(bare_home)
    with closing(cold.database):
        chat = Chat(runtime := Live(cold))
        nursery.start_soon(runtime.journal.write)
        for name in chat.heard:
            route_id = f"chat:{name}"
            await runtime.commit(
                partial(routes.add, route_id=route_id, home=bare_home.id, name=name)
            )
            nursery.start_soon(serve_chat, runtime, route_id, chat)
        await chat.report("active", names="ab")
        nursery.start_soon(watch_routes, runtime)
        yield chat


async def test_another_route_tells_of_one_that_keeps_failing_and_of_its_recovery(
    chat, autojump_clock
):
    chat.down = {"a"}
    await chat.alert()
    await trio.sleep(GRACE_SECONDS - 5)
    assert chat.heard["b"] == ["job failed"]
    await trio.sleep(HOUR)
    assert chat.heard["b"] == ["job failed", FAILING]
    chat.down = set()
    await trio.sleep(HOUR)
    assert chat.heard["b"] == ["job failed", FAILING, RECOVERED]
    assert "job failed" in chat.heard["a"]


async def test_a_hiccup_is_no_news(chat, autojump_clock):
    chat.down = {"a"}
    await chat.alert()
    await trio.sleep(30)
    chat.down = set()
    await trio.sleep(HOUR)
    assert chat.heard == {"a": ["job failed"], "b": ["job failed"]}


async def test_a_route_that_was_down_too_is_not_told_of_an_outage_that_is_over(
    chat, autojump_clock
):
    chat.down = {"b"}
    await chat.report("plugin_down", "offline")
    await trio.sleep(HOUR)
    await chat.report("active")
    await trio.sleep(10)
    chat.down = set()
    await trio.sleep(HOUR)
    assert not {FAILING, RECOVERED} & {*chat.heard["b"]}


async def test_dead_buttons_are_told_on_their_own_route_and_a_restart_is_no_recovery(
    chat, autojump_clock
):
    await chat.report("failing", "Its buttons don't work")
    await trio.sleep(HOUR)
    await chat.report("starting")
    await trio.sleep(HOUR)
    assert chat.heard == {"a": [FAILING], "b": [FAILING]}
    await chat.runtime.commit(partial(routes.remove, route_id="chat:a", home=chat.runtime.home.id))
    await trio.sleep(HOUR)
    assert chat.heard["b"] == [FAILING, f"Closed: {FAILING}"]
