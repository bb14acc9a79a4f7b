"""Senders as they really send, to one daemon, which must never write their secret down."""

import gzip
import json
import socket
import subprocess
from urllib.parse import quote

import pytest

from tests.support.gitea import free_port
from tests.support.programs import need
from tests.support.site import Site, until
from tests.support.triggers import Sender, define_hook, status, until_status

TOKEN = "q7+Zk/2vX9mLw4Rt8bN1yA=="
HOOKS = {
    "alerts": 'auth = "basic"\ninputs = { n = "/alerts/0/labels/alertname" }',
    "camera": 'auth = "basic"',
    "door": 'auth = "url"\nmatch = { "query:state" = "open" }\ninputs = { n = "query:room" }',
    "media": 'auth = "url"\nparameter = "key"\nmethods = ["post"]\ninputs = { n = "/0/title" }',
    "packed": 'auth = "url"\ninputs = { n = "/n" }',
    "slash": 'auth = "slack"\ninputs = { n = "/text" }',
    "lab": 'auth = "gitlab"',
}
TABLES = """
[[bindings]]
name = "{name}"
cwd = "{cwd}"
overlap = "queue"
run = 'echo "${{INPUTS_N-ran}}" >> {name}'

[[triggers]]
name = "{name}"
type = "webhook"
binding = "{name}"
enabled = true
credential = {{ type = "env", name = "TOKEN" }}
{keys}
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("senders"))
    site.archon("init", "--webhook")
    (site.home / ".env").write_text(f"TOKEN={TOKEN}\n")
    with (site.home / "triggers.toml").open("a") as file:
        file.writelines(TABLES.format(name=n, cwd=site.project, keys=k) for n, k in HOOKS.items())
    daemon = site.serve(host=None)
    daemon.hooks = daemon.address("webhooks") + "/hooks"
    yield daemon
    daemon.stop()
    site.close()
    written = [daemon.log_path, *site.home.rglob("*")]
    kept = b"".join(each.read_bytes() for each in written if each.is_file() and each.name != ".env")
    assert TOKEN[6:-2].encode() not in kept


def ran(daemon, name, count=1):
    path = daemon.site.project / name
    until(lambda: path.exists() and path.read_text().count("\n") >= count, what=f"runs of {name}")
    return path.read_text().splitlines()


def fetch(program, *args):
    options = {"curl": ["-fsS"], "wget": ["-q", "-O-"]}[program]
    return subprocess.run([need(program), *options, *args], env={}, capture_output=True).returncode


def test_a_real_alertmanager_starts_a_run_with_basic_credentials(daemon, tmp_path):
    credentials = {"basic_auth": {"username": "alertmanager", "password": TOKEN}}
    hook = {"url": f"{daemon.hooks}/alerts", "http_config": credentials}
    config = {
        "route": {"receiver": "archon", "group_wait": "0s"},
        "receivers": [{"name": "archon", "webhook_configs": [hook]}],
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))
    port = free_port()
    command = [
        need("prometheus-alertmanager"),
        f"--config.file={tmp_path}/config.yml",
        f"--storage.path={tmp_path}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]

    def is_listening():
        assert manager.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env={}) as manager:
        try:
            until(is_listening)
            alerts = [{"labels": {"alertname": "DiskFull"}}]
            daemon.http.post(
                f"http://127.0.0.1:{port}/api/v2/alerts", json=alerts
            ).raise_for_status()
            assert ran(daemon, "alerts") == ["DiskFull"]
        finally:
            manager.kill()


def test_a_device_checks_in_by_address_alone(daemon):
    site = daemon.site
    line = "trigger set nas --auth url --credential-env TOKEN --expect-every 1s --enable"
    (defined,) = site.json(*line.split())["triggers"]
    until_status(site, "nas", "overdue")
    site.archon("trigger", "set", "nas", "--expect-every", "1h")
    url = defined["url"]
    assert fetch("curl", url) != 0
    assert fetch("wget", f"{url}?token=wrong") != 0
    assert fetch("curl", f"{url}?token={TOKEN}") == 0
    assert fetch("curl", "--head", f"{url}/?token={TOKEN}") == 0
    assert fetch("wget", f"{url}?a=b&token={quote(TOKEN, '')}") == 0
    sent = site.archon("trigger", "send", "nas", "--json").stdout
    seen = until(lambda: (view := status(site, "nas"))["lastSuccessAt"] and view)
    assert (seen["status"], seen["fired"]) == ("active", 4)
    assert TOKEN[6:-2] not in sent + json.dumps(seen)


def test_a_sender_that_waits_to_be_asked_gets_in_and_visitors_raise_no_alarm(daemon):
    assert fetch("wget", "--user=cam", f"--password={TOKEN}", f"{daemon.hooks}/camera") == 0
    assert fetch("curl", "-T", __file__, "-u", f":{TOKEN}", f"{daemon.hooks}/camera") == 0
    assert fetch("curl", "-u", f"{TOKEN}:wrong", f"{daemon.hooks}/camera") != 0
    assert {daemon.http.get(f"{daemon.hooks}/camera").status_code for _ in range(5)} == {401}
    assert ran(daemon, "camera", 2) == ["ran", "ran"]
    assert status(daemon.site, "camera")["status"] == "active"


def test_query_values_are_matched_and_mapped_but_never_the_token(daemon):
    def get(**query):
        return daemon.http.get(f"{daemon.hooks}/door", params={"token": TOKEN, **query}).json()

    assert get(state="shut", room="hall")["status"] == "unmatched"
    assert get(state="open", room="Café & $(bar)")["status"] == "queued"
    daemon.site.archon("trigger", "send", "door", "--query", "state=open", "--query", "room=a b")
    assert ran(daemon, "door", 2) == ["Café & $(bar)", "a b"]
    said = daemon.site.fails("trigger", "set", "door", "--map", "n=query:token")
    assert "can't be kept in a receipt" in said


def test_a_media_server_posts_its_event_beside_a_picture(daemon):
    url, event = f"{daemon.hooks}/media?key={TOKEN}", 'payload=[{"title": "Amélie"}]'
    assert fetch("curl", "--form-string", event, "-F", f"thumb=@{need('curl')}", url) == 0
    assert ran(daemon, "media") == ["Amélie"]
    other = daemon.http.get(url)
    assert (other.status_code, other.headers["allow"]) == (405, "POST")
    assert "GET is not among" in status(daemon.site, "media")["recent"][0]["detail"]


def test_a_packed_body_is_read_and_a_bomb_fails_only_its_own_trigger(daemon):
    def post(name, body):
        url, headers = f"{daemon.hooks}/{name}?token={TOKEN}", {"content-encoding": "gzip"}
        return daemon.http.post(url, content=body, headers=headers)

    bomb = gzip.compress(bytes(2**24)) * 600
    answers = {(each.status_code, each.text) for each in (post("packed", bomb) for _ in range(3))}
    assert answers == {(413, '{"error":"Body unpacks to over 32 MiB"}')}
    assert post("door", bomb).status_code == 413
    (concern,) = until_status(daemon.site, "packed", "refusing")["concerns"]
    assert "unpacks_too_large" in concern["detail"]
    assert post("packed", gzip.compress(b'{"n": 7}')).status_code == 202
    assert ran(daemon, "packed") == ["7"]


def test_slack_shows_no_answer_and_its_own_notices_start_nothing(daemon):
    slack = Sender(daemon, "slack", TOKEN)
    form = {"content-type": "application/x-www-form-urlencoded"}
    check = {"ssl_check": "1", "token": "legacy"}
    replies = [daemon.http.post(f"{daemon.hooks}/{name}", data=check) for name in ("slash", "none")]
    replies.append(slack.post("slash", b"ssl_check=1&token=legacy", headers=form))
    replies.append(slack.post("slash", b"command=%2Fdeploy&text=the+site", headers=form))
    assert [(each.status_code, each.content) for each in replies] == [(200, b"")] * 4
    assert slack.post("slash", {"type": "app_rate_limited", "text": "no"}).status_code == 200
    assert ran(daemon, "slash") == ["the site"]
    seen = status(daemon.site, "slash")
    assert (seen["fired"], seen["refused"]) == (1, [])
    assert seen["recent"][0]["detail"].startswith("app_rate_limited")


def test_gitlab_is_given_no_cause_to_suspend_a_disabled_triggers_hook(daemon):
    site, push = daemon.site, {"x-gitlab-event": "Push Hook"}
    gitlab = Sender(daemon, "gitlab", TOKEN)
    site.archon("trigger", "disable", "lab")
    assert gitlab.post("lab", {}, "first", push).json() == {"status": "unmatched", "job": None}
    assert Sender(daemon, "gitlab", "wrong").post("lab", {}, headers=push).status_code == 401
    (seen,) = site.json("trigger", "enable", "lab")["triggers"]
    assert [each["detail"] for each in seen["recent"]] == ["it was disabled"]
    assert gitlab.post("lab", {}, "first", push).json()["status"] == "queued"
    assert ran(daemon, "lab") == ["ran"]


def test_gitlabs_signing_token_works_under_its_own_name_and_keeps_the_port_open(site):
    define_hook(site, "lab", auth="gitlab")
    daemon, push = site.serve(host=None), {"x-gitlab-event": "Push Hook"}
    gitlab = Sender(daemon, "standard-webhooks")
    statuses = [gitlab.post("lab", {}, "one", push).json()["status"] for _ in range(2)]
    assert statuses == ["queued", "duplicate"]
    assert Sender(daemon, "standard-webhooks", "whsec_b3RoZXI=").post("lab", {}).status_code == 401
    site.archon("trigger", "disable", "lab")
    assert gitlab.post("lab", {}, "two", push).status_code == 202
