"""The real daemon, off while GitHub delivers, against a stand-in for GitHub's API."""

import json

import pytest

from tests.support.github_api import TOKEN, GitHubApi
from tests.support.site import SECRET, until
from tests.support.sources import GITHUB_SECRET, github_delivery, github_source, write_sources
from tests.support.triggers import Sender, define_hook, ran, status

LOG = 'echo "$INPUTS_N${HOOKS_TOKEN-}" >> ran'
on_postgresql = pytest.mark.parametrize("any_site", ["postgresql"], indirect=True)
"""The other tests of missed deliveries run the same queries on SQLite."""


@pytest.fixture
def github():
    with GitHubApi() as github:
        yield github
        github.resume.set()


def missed(github, **keys):
    return {"hook": github.hook, "credential": {"type": "env", "name": "HOOKS_TOKEN"}, **keys}


def define(site, github):
    """Have a daemon take its baseline, and stop."""
    site.env |= {"HOOKS_TOKEN": TOKEN, "NO_PROXY": "*"}
    options = ["--overlap", "queue", "--map", "n=/n", "--setting"]
    define_hook(site, "push", *options, f"missed={json.dumps(missed(github))}", run=LOG)
    daemon = site.serve(host=None)
    until(lambda: has_looked(site))
    daemon.stop()


def has_looked(site):
    return site.sql("SELECT 1 FROM triggers WHERE seen IS NOT NULL")


def test_250_missed_deliveries_run_once_and_in_order_through_a_kill(site, github):
    github.deliver({"n": "before"})
    define(site, github)
    guids = [github.deliver({"n": n}) for n in range(250)]

    def live(sender, n):
        """A new delivery, or an old one that comes late."""
        if n == len(guids):
            guids.append(github.deliver({"n": n}))
        return sender.post("push", {"n": n}, guids[n]).json()["status"]

    github.calls.clear()
    github.stall_at("get", 101)
    daemon = site.serve(host=None)
    github.wait_for("get", 101)
    sender = Sender(daemon, secret=SECRET)
    assert [live(sender, n) for n in (250, 5, 200, 200)] == ["queued", "duplicate"] * 2
    assert "Catching up with 250" in status(site, "push")["note"]
    daemon.kill()
    github.resume.set()

    github.unlisted = {guids[250]}  # So only what was acknowledged can start it.
    github.stall_at("list", 4)
    daemon = site.serve(host=None)
    sender = Sender(daemon, secret=SECRET)
    assert live(sender, 249) == "queued"
    github.wait_for("list", 4)
    github.resume.set()
    site.wait_for_runs(251)
    assert [live(sender, n) for n in (240, 251)] == ["duplicate", "queued"]
    site.wait_for_runs(252)
    assert ran(site) == [str(n) for n in range(252)]
    assert (len(github.seen("list")), len(github.seen("get"))) == (6, 249)
    reasons = [reason for (reason,) in site.sql("SELECT reason FROM receipts ORDER BY seq")]
    assert [n for n, reason in enumerate(reasons) if reason is None] == [200, 249, 250, 251]
    assert status(site, "push")["status"] == "active"
    assert TOKEN not in "".join(path.read_text() for path in site.folder.glob("daemon-*.log"))


@on_postgresql
def test_a_deferred_delivery_runs_though_its_trigger_is_renamed_and_stops_fetching(
    any_site, github
):
    site = any_site
    define(site, github)
    github.interfere = lambda call: github.resume.wait() and None
    sender = Sender(site.serve(host=None))
    assert sender.post("push", {"n": "deferred"}, "one").json() == {"status": "queued", "job": None}
    site.archon("trigger", "rename", "push", "site")
    site.archon("trigger", "set", "site", "--unset", "missed")
    assert [line.removesuffix(TOKEN) for line in ran(site, 1)] == ["deferred"]
    assert sender.post("site", {"n": "deferred"}, "one").json()["status"] == "duplicate"
    assert site.sql("SELECT * FROM deferred_deliveries") == []


@on_postgresql
def test_a_source_catches_up_and_raises_its_own_alerts(any_site, github):
    site = any_site
    site.workflow("log", f"inputs: {{n: {{}}}}\nnodes:\n  - id: log\n    bash: {LOG}")
    binding = site.binding(
        "log",
        overlap="latest",
        selector={"kind": "issue.lifecycle", "actions": ["opened"]},
        inputMapping={"n": {"source": "field", "field": "subject.number"}},
    )
    source = github_source(binding)
    source["config"]["missed"] = missed(github, every="1s")
    site.env |= {"ARCHON_WEBHOOK_SOURCES": str(write_sources(site.home, source)), "NO_PROXY": "*"}

    def with_token(token):
        secrets = f'WEBHOOK_SECRET="{GITHUB_SECRET}"\nHOOKS_TOKEN={token}\n'
        site.write(site.home / "next.env", secrets).replace(site.home / ".env")

    def opened(number):
        issue = {"number": number, "state": "open"}
        return {"action": "opened", "repository": {"full_name": "acme/site"}, "issue": issue}

    def post(number, guid):
        sent = github_delivery("issues", json.dumps(opened(number)).encode(), guid)
        url = f"{daemon.address('webhooks')}/webhooks/sources/hub"
        return daemon.http.post(url, content=sent.body, headers=sent.headers).status_code

    def open_alerts():
        return [json.loads(a) for (a,) in site.sql("SELECT alert FROM alerts WHERE is_open = 1")]

    with_token(TOKEN)
    daemon = site.serve()
    until(lambda: has_looked(site))
    first = github.deliver(opened(1), "issues")
    site.wait_for_runs(1)
    assert post(1, first) == 200

    with_token("expired")
    (alert,) = until(open_alerts)
    assert (alert["title"], "has expired" in alert["detail"]) == ("The source hub is failing", True)
    github.deliver(opened(2), "issues")
    assert post(3, github.deliver(opened(3), "issues")) == 200
    site.wait_for_runs(2)
    github.deliver(None, "issues")
    with_token(TOKEN)
    until(lambda: [each["kind"] for each in open_alerts()] == ["gap"])
    assert site.sql("SELECT status FROM requests ORDER BY seq")[2] == ("superseded",)
    assert ran(site) == ["1", "3"]
    site.archon("trigger", "dismiss", "hub")
    assert open_alerts() == []
