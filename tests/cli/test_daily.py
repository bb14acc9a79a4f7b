"""The commands that an operator uses from day to day."""

import tomllib
from itertools import pairwise

from archond import clock
from tests.support.console import Console
from tests.support.site import until
from tests.support.triggers import define

DAILY = ("--every", "1d")


def tables(site, section):
    return tomllib.loads((site.home / "triggers.toml").read_text())[section]


def test_timeout_is_the_runs_and_unset_removes_the_one_that_is_set(site):
    def timeouts(*options):
        site.archon("trigger", "set", "p", *options)
        return [tables(site, section)[0].get("timeout") for section in ("triggers", "bindings")]

    assert timeouts("--run", "true", "--command", "true", *DAILY, "--timeout", "2h") == [None, "2h"]
    assert timeouts("--unset", "timeout", "--setting", "timeout=5s") == ["5s", None]
    assert timeouts("--timeout", "1h") == ["5s", "1h"]
    assert "--binding-setting timeout=null" in site.fails("trigger", "set", "p", "--unset=timeout")
    assert timeouts("--binding-setting", "timeout=null") == ["5s", None]
    assert timeouts("--unset", "timeout") == [None, None]


def test_worktree_and_in_place(site):
    site.archon("trigger", "set", "job", "--run", "true", *DAILY, "--worktree")
    assert "needs a git repository" in site.fails("trigger", "enable", "job")
    site.archon("trigger", "set", "job", "--in-place", "--enable")
    assert tables(site, "bindings")[0]["isolation"] == {"kind": "in-place"}


def test_several_triggers_are_switched_all_or_not_at_all(site):
    def enabled():
        return [each["name"] for each in tables(site, "triggers") if each["enabled"]]

    define(site, "a", *DAILY)
    define(site, "b", *DAILY)
    site.archon("trigger", "set", "broken", "--workflow", "absent", *DAILY)

    assert "no trigger 'c'" in site.fails("trigger", "disable", "a", "c")
    assert enabled() == ["a", "b"]
    site.archon("trigger", "disable", "a", "b")
    assert "'broken' can't be enabled" in site.fails("trigger", "enable", "a", "broken")
    assert enabled() == []
    found = site.json("trigger", "enable", "b", "a", "b")["triggers"]
    assert [(each["name"], each["enabled"]) for each in found] == [("b", True), ("a", True)]


def test_next_gives_the_times_of_enabled_triggers_in_order(site):
    define(site, "often", "--cron", "*/10 * * * *", "--timezone", "UTC", "--jitter", "5m")
    define(site, "hourly", "--every", "50m")
    define(site, "weekly", "--every", "1w")
    site.archon("trigger", "set", "off", "--run", "true", "--every", "1m")

    found = site.json("trigger", "next")
    assert [each["name"] for each in found["due"]] == ["often", "hourly", "weekly"]
    due = site.json("trigger", "next", "--within", "24h")["due"]
    assert [each["at"] for each in due] == sorted(each["at"] for each in due)
    for name, count, gap in (("often", 144, 600), ("hourly", 28, 3000)):
        times = [clock.seconds(each["at"]) for each in due if each["name"] == name]
        assert len(times) == count and {round(b - a, 2) for a, b in pairwise(times)} == {gap}
    assert site.json("trigger", "next", "--within", "3650d")["more"]
    assert "is not a duration" in site.fails("trigger", "next", "--within", "soon")


def test_a_user_and_a_token_are_named_by_whatever_is_shown_of_them(site):
    user_id = site.json("user", "add", "Ada")["id"]
    site.archon("user", "link", user_id[:8], "slack:U1")
    for name in ("Ada", "slack:U1"):
        assert site.json("user", "role", name, "admin")["id"] == user_id
    site.archon("token", "create", "ci", "--user", user_id[:8])
    shown = site.archon("token", "list").stdout.splitlines()[1].split()
    assert user_id in shown
    site.archon("token", "revoke", shown[0])


def test_runs_are_found_by_trigger_workflow_and_time(any_site, quick):
    site = any_site
    define(site, "job", *DAILY)
    site.archon("trigger", "set", "other", "--workflow", "quick", *DAILY, "--enable")
    site.serve(host=None)
    ids = []
    for day, name in enumerate(("job", "other", "job"), 1):
        ids.append(run_id := site.json("trigger", "fire", name)["bindings"][0]["requestId"])
        until(lambda: site.status_of(ids[-1]) == "completed")
        query = "UPDATE runs SET started_at = :at WHERE id = :id RETURNING id"
        site.sql(query, id=run_id, at=f"2020-01-0{day}T12:00:00.000Z")

    def found(*options, zone="UTC"):
        listed = site.json("workflow", "runs", *options, env={"TZ": zone})["runs"]
        return [ids.index(run["id"]) for run in listed]

    assert found("--trigger", "job", "--cwd", site.folder) == [2, 0]
    assert found("--workflow", "quick") == [1]
    assert found("--since", "2020-01-02") == [2, 1]
    assert found("--trigger", "job", "--until", "2020-01-03 12:00") == [0]
    assert found("--until", "2020-01-02 20:00", zone="Asia/Tokyo") == [0]
    assert found("--since", "1d") == []
    assert "did you mean 'job'" in site.fails("workflow", "runs", "--trigger", "jobb")
    assert "is not a time" in site.fails("workflow", "runs", "--since", "lately")


def test_each_command_takes_any_id_that_leads_to_its_run(site):
    site.workflow("inner", "nodes: [{id: ask, approval: {message: 'Go?'}}]")
    site.workflow("outer", "nodes: [{id: call, workflow: inner}]")
    site.archon("trigger", "set", "job", "--workflow", "outer", *DAILY, "--enable")
    site.serve(host=None)

    def fire():
        receipt = site.json("trigger", "fire", "job")
        return receipt["id"], receipt["bindings"][0]["requestId"]

    receipt, run = fire()
    site.wait_for(run, "paused")
    (waiting_receipt, waiting), (joined_receipt, _) = fire(), fire()
    ((child, occurrence),) = site.sql("SELECT id, question FROM runs WHERE parent_id IS NOT NULL")

    for shown in (run[:8], receipt, receipt[:18].upper()):
        assert site.json("workflow", "get", shown)["id"] == run
    assert site.json("trigger", "inspect", receipt[:18])["id"] == receipt
    assert site.json("trigger", "inspect", child[:8])["id"] == receipt
    assert "is queued" in site.fails("workflow", "logs", waiting[:8])
    site.archon("workflow", "approve", receipt, "--occurrence", occurrence)
    site.wait_for(waiting, "paused")
    assert site.json("workflow", "wait", joined_receipt)["runId"] == waiting
    assert "outer" in site.archon("workflow", "logs", waiting_receipt).stdout
    replayed = site.json("trigger", "replay", run[:8])
    site.archon("trigger", "withdraw", replayed["id"][:18])
    site.archon("workflow", "cancel", waiting_receipt)
    assert site.status_of(waiting) == "cancelled"


def test_the_same_over_rest(site):
    for name in ("a", "b"):
        define(site, name, *DAILY)
    console = Console(site)
    admin, reader = console.admin, console.with_token("reader", "--read-only")

    assert reader.post("/api/triggers/a/rename", json={"to": "c"}).status_code == 403
    assert admin.post("/api/triggers/a/rename", json={"to": "no/name"}).status_code == 400
    assert admin.post("/api/triggers/a/rename", json={"to": "c"}).status_code == 200
    due = reader.get("/api/next", params={"within": "36h"}).json()["due"]
    assert sorted(each["name"] for each in due) == ["b", "c"]
    run_id = admin.post("/api/triggers/c/fire").json()["bindings"][0]["requestId"]
    found = reader.get("/api/workflows/runs", params={"trigger": "c", "since": "1h"}).json()
    assert [run["id"] for run in found["runs"]] == [run_id]
    assert reader.get("/api/disk").json()["journalBytes"] > 0
    assert admin.post("/api/triggers/b/disable", json={"others": ["c"]}).status_code == 200
    assert reader.get("/api/next").json()["due"] == []
