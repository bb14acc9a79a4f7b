"""From a pause to a button and back, on the real daemon."""

from contextlib import closing

from archond.model.changes import Sweep
from archond.operations.admin.daemon import Announce, announce
from archond.operations.base import Nothing
from archond.operations.notices.routes import list_routes
from archond.operations.notices.trials import TryRoute, try_route
from tests.support import slack as slack_api
from tests.support import telegram as telegram_api
from tests.support.notices import as_user, configure, operate, pause, route, wait_for_route
from tests.support.ntfy import ntfy_server
from tests.support.site import Site, until

SLACK, TELEGRAM = f"slack:{slack_api.CHANNEL}", f"telegram:{telegram_api.CHAT}"


def test_slack_takes_a_press_only_from_someone_allowed_and_entitled(any_site, slack):
    site = any_site
    configure(site, SLACK, variables=slack.environment | {"SLACK_ALLOWED_USER_IDS": "U7, U8"})
    site.archon("user", "link", site.user_id, "slack:U7")
    daemon = site.serve()
    run_id = pause(site)
    ts = slack.wait_for("chat.postMessage").data["ts"]
    approve = slack.buttons(ts)["Approve"]

    slack.press(ts, "Approve", user="U666")
    assert "allowlist" in slack.wait_for("chat.postEphemeral").data["text"]
    slack.press(ts, "Approve", user="U8")
    assert "user link USER_ID slack:U8" in slack.wait_for("chat.postEphemeral", 2).data["text"]
    assert site.status_of(run_id) == "paused"
    assert "U666" not in site.archon("user", "list").stdout

    slack.press(ts, "Approve")
    follow_up = slack.wait_for("chat.postMessage", 2).data
    assert (follow_up["thread_ts"], follow_up["text"]) == (ts, "deploy completed")
    slack.press(ts, None, button=approve)
    assert "nothing was changed" in slack.wait_for("chat.postEphemeral", 3).data["text"]

    until(lambda: site.sql("SELECT * FROM notices") == [])
    assert daemon.stop() == 0
    until(lambda: not site.processes())  # The keeper leaves a moment after its daemon.
    assert "dummy-token" not in daemon.log_path.read_text()


def test_telegram_answers_a_choice_that_was_asked_while_the_daemon_was_down(site, telegram):
    configure(site, TELEGRAM, variables=telegram.environment | {"TELEGRAM_ALLOWED_USER_IDS": 7})
    site.archon("user", "link", site.user_id, "telegram:7")
    before = pause(site, "From before the route")
    daemon = site.serve()
    wait_for_route(site, TELEGRAM, state="active")
    daemon.stop()

    options = [{"id": "-".join(["long"] * 20), "label": "Long"}, {"id": "short"}]
    run_id = pause(
        site, node={"wait": {"attention": "Which?", "form": "select", "options": options}}
    )
    site.serve()
    asked = telegram.wait_for("sendMessage").data
    assert "Which?" in asked["text"]
    site.archon("workflow", "approve", before)
    telegram.press(asked["message_id"], "Long")

    assert options[0]["id"] in site.wait_for(run_id, "completed")["nodes"][0]["outputPreview"]
    follow_up = telegram.wait_for("sendMessage", 2).data
    assert follow_up["reply_parameters"]["message_id"] == asked["message_id"]
    wait_for_route(site, TELEGRAM, waiting=0)
    assert len(telegram.seen("sendMessage")) == 2


def test_a_rate_limit_holds_the_whole_route_and_loses_nothing(site, telegram):
    configure(site, TELEGRAM, variables=telegram.environment)
    telegram.flood_waits.append(3)
    site.serve()
    pause(site, "first")
    refused = telegram.wait_for("refused")
    until(
        lambda: "Too Many Requests" in (route(site, TELEGRAM)["detail"] or "") or telegram.messages
    )
    pause(site, "second")
    telegram.wait_for("sendMessage", 2)
    assert telegram.seen("sendMessage")[0].at - refused.at >= 2.99
    assert {call.data["text"].split()[4] for call in telegram.seen("sendMessage")} == {
        "first",
        "second",
    }
    wait_for_route(site, TELEGRAM, waiting=0, detail=None)


def test_routes_and_tokens_are_taken_up_without_a_restart(site, telegram):
    with ntfy_server(site.folder) as ntfy:
        site.serve()
        routes = "ntfy:lab", TELEGRAM, "nowhere:x"
        configure(site, *routes, variables=ntfy.environment, publicUrl="https://lab.example/a/")
        assert "No plugin" in wait_for_route(site, "nowhere:x", state="misconfigured")["detail"]
        broken = wait_for_route(site, TELEGRAM, state="misconfigured")
        assert "TELEGRAM_BOT_TOKEN is not set" in broken["detail"]

        run_id = pause(site)
        assert ntfy.wait_for("lab")[0]["click"] == f"https://lab.example/a/runs/{run_id}"
        assert route(site, TELEGRAM)["waiting"] == 1

    configure(site, TELEGRAM, variables=telegram.environment)
    asked = telegram.wait_for("sendMessage").data
    until(lambda: site.sql("SELECT id FROM routes") == [(TELEGRAM,)])
    until(lambda: len(site.processes(having=" plugin ")) == 1)

    telegram.press(asked["message_id"], "Approve")
    assert "allowlist" in telegram.wait_for("answerCallbackQuery").data["text"]


def test_a_slip_in_the_settings_stops_no_route_and_only_admins_see_destinations(site, telegram):
    configure(site, TELEGRAM, variables=telegram.environment)
    daemon = site.serve()
    wait_for_route(site, TELEGRAM, state="active")
    shown = [*as_user(site, list_routes, Nothing(), "member"), site.archon("status").stdout]
    assert "telegram:#" in shown[1].id and telegram_api.CHAT not in str(shown)

    site.write(site.home / "config.yaml", "attentionNotices: [")
    site.write(site.home / ".env", "not a variable")
    operate(site, announce, Announce([Sweep()]))
    until(lambda: daemon.events("settings_broken"))
    for _ in range(2):
        assert operate(site, try_route, TryRoute()) == [{"route": TELEGRAM, "error": None}]
    assert len(daemon.events("plugin_started")) == 1


def test_two_daemons_on_one_database_send_each_notice_once(postgres, tmp_path, slack):
    database = postgres.new_database()
    one, two = (Site(tmp_path / name, DATABASE_URL=database) for name in "ab")
    with closing(one), closing(two):
        for site in (one, two):
            configure(site, SLACK, variables=slack.environment)
        daemons = [site.serve(host=site.folder.name) for site in (one, two)]
        for site in (one, two):
            wait_for_route(site, SLACK, state="active")
        run_ids = [pause(site) for site in (one, two, one)]
        wait_for_route(one, SLACK, waiting=0)

        configure(one, variables={})
        until(lambda: len(one.sql("SELECT * FROM route_homes")) == 1)
        daemons[0].stop()
        for run_id in run_ids:
            two.archon("workflow", "abandon", run_id)
        wait_for_route(two, SLACK, waiting=0)
    sent = [call.data for call in slack.seen("chat.postMessage")]
    assert len(sent) == 6
    assert [message["thread_ts"] for message in sent[3:]] == [message["ts"] for message in sent[:3]]


def test_notice_test_says_what_came_of_each_route_with_or_without_a_daemon(site, slack):
    assert "There is no route" in site.fails("notice", "test")
    configure(site, SLACK, "slack:C404", "nowhere:x", variables=slack.environment)
    for count, serve in enumerate((lambda: None, site.serve), 1):
        serve()
        done = site.archon("notice", "test", check=False)
        assert done.returncode == 1
        assert done.stdout.splitlines() == [
            f"{SLACK}: sent",
            "slack:C404: Slack answered 200 channel_not_found",
            "nowhere:x: No plugin is installed for 'nowhere' (archon plugin list)",
        ]
        assert len(slack.seen("chat.postMessage")) == count
    assert site.json("notice", "test", SLACK) == [{"route": SLACK, "error": None}]
    assert site.sql("SELECT * FROM notices") == []
    assert "misconfigured" in site.archon("notice", "status").stdout
