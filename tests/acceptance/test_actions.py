"""The record of who did what, as the command and the API make and show it."""

from tests.support.console import GATE, RUNS, Console


def deeds(actions):
    return [(each["kind"], each["user"], each["via"], each["comment"]) for each in actions]


def test_a_run_and_its_receipt_say_who_acted_through_what_and_why(site):
    site.write(site.home / ".env", "API_TOKEN=hunter2-hunter2")
    console = Console(site)
    site.workflow("gate", GATE)
    first = site.fire("gate")["requestId"]
    run = console.wait_for(first, "paused")
    stale = console.admin.post(f"{RUNS}/{first}/cancel", json={"occurrence": "running.1"})
    assert (stale.status_code, site.status_of(first)) == (409, "paused")
    asked = {"occurrence": run["occurrence"], "comment": "It prints hunter2-hunter2"}
    console.admin.post(f"{RUNS}/{first}/abandon", json=asked).raise_for_status()
    wall = console.with_token("wall", "--read-only")
    (action,) = wall.get(f"{RUNS}/{first}").json()["run"]["actions"]
    assert deeds([action]) == [("abandoned", "tester", "api", "It prints ${API_TOKEN}")]
    assert (action["token"], action["nodeId"]) == ("admin", "ask")

    old = run["metadata"]["resource_start"]["receiptId"]
    new = site.json("trigger", "replay", old, "--comment", "Mended hunter2-hunter2")
    second = new["bindings"][0]["requestId"]
    console.wait_for(second, "paused")
    site.json("workflow", "approve", second, "Ça va", env={"ARCHON_USER_ID": "gråce"})
    assert deeds(console.wait_for(second, "completed")["actions"]) == [
        ("replayed", "tester", "cli", "Mended hunter2-hunter2"),
        ("answered", "gråce", "cli", "Ça va"),
    ]
    shown = site.archon("workflow", "get", second).stdout
    assert "Approved at ask by gråce, through the command: Ça va" in shown
    (replay,) = wall.get(f"/api/receipts/{old}").json()["receipt"]["actions"]
    assert (replay["receiptId"], replay["comment"]) == (new["id"], "Mended ${API_TOKEN}")

    console.admin.delete(f"{RUNS}/{second}").raise_for_status()
    assert site.sql("SELECT count(*) FROM actions") == [(2,)]

    landing = console.admin.post(f"/runs/{first}/again").json()["location"].rpartition("/")[2]
    again = console.admin.get(f"/api/receipts/{landing}").json()["receipt"]
    assert again["replayOf"] == old
    third = console.wait_for(again["bindings"][0]["requestId"], "paused")["id"]
    console.admin.post(f"{RUNS}/{third}/reject", json={"reason": "Not hunter2-hunter2"})
    assert console.run(third)["metadata"]["error"] == "Rejected at ask: Not ${API_TOKEN}"


def test_a_retry_takes_a_mended_workflow_and_a_withdrawal_names_who(site):
    console, path = Console(site), "/api/triggers/job"
    api, workflow = console.admin, "mutates_checkout: false\nnodes: [{{id: a, bash: {}}}]"
    site.workflow("job", workflow.format("exit 3"))
    binding = {"workflow": "job", "cwd": str(site.project)}
    settings = {"every": "300d", "enabled": True}
    api.put(path, json={"settings": settings, "binding": binding}).raise_for_status()
    failed = api.post(f"{path}/fire").json()["bindings"][0]["requestId"]
    console.wait_for(failed, "failed")
    site.workflow("job", workflow.format("sleep 600"))
    (retry,) = site.json("trigger", "retry", "job")["retries"]
    assert retry["action"] == "asked_again"
    console.wait_for(retry["requestId"], "running")

    waiting = api.post(f"{path}/fire").json()["id"]
    site.json("trigger", "disable", "job", "--withdraw")
    assert deeds(api.get(f"/api/receipts/{waiting}").json()["receipt"]["actions"]) == [
        ("fired", "tester", "api", ""),
        ("withdrawn", "tester", "cli", ""),
    ]
    api.post(f"{RUNS}/{retry['requestId']}/cancel").raise_for_status()
