"""Retries, rates, capacities, replay and `archon pause`, through the real command."""

import shutil

from archond import clock
from tests.support.console import GATE, Console
from tests.support.model_api import ModelApi, Refuse
from tests.support.notices import Pigeon, configure
from tests.support.site import HOST, until
from tests.support.triggers import LOG, define, ran, status, until_status

DAILY = ("--every", "1d")
NOTICE = "chat/attention_notice"

BLOCKS = f"{LOG}; until [ -e go ]; do sleep 0.02; done"


def fire(site, name, n=None):
    """Fire a trigger with the input `n`, and give what its binding made of that."""
    inputs = ("--inputs", "/dev/stdin") if n is not None else ()
    return site.json("trigger", "fire", name, *inputs, stdin=f'{{"n": "{n}"}}')["bindings"][0]


def why(site, request_id):
    return site.json("trigger", "inspect", request_id)["explanation"]


def until_retrying(site, run_id):
    query = "SELECT retry_at FROM runs WHERE id = :id AND retry_at IS NOT NULL"
    return until(lambda: site.sql(query, id=run_id), what="a retry")[0][0]


def test_retries_go_on_from_the_failed_step_and_only_the_last_failure_counts(any_site):
    site = any_site
    site.workflow(
        "flaky",
        """
        nodes:
          - {id: once, bash: echo once >> ran}
          - {id: shaky, depends_on: [once], bash: 'echo try >> ran; [ $(wc -l < ran) = 4 ]'}
        """,
    )
    retries = ("--retries", 2, "--retry-delay", "100ms")
    site.archon("trigger", "set", "flaky", "--workflow", "flaky", *DAILY, *retries, "--enable")
    site.serve(host=None)

    site.wait_for(fire(site, "flaky")["requestId"], "completed")
    assert ran(site) == ["once", "try", "try", "try"]
    assert site.sql("SELECT subject FROM alerts") == []
    assert status(site, "flaky")["lastError"] is None

    site.wait_for(fire(site, "flaky")["requestId"], "failed")
    assert ran(site)[4:] == ["once", "try", "try", "try"]
    assert site.sql("SELECT failed_runs FROM triggers") == [(1,)]
    assert len(site.sql("SELECT subject FROM alerts")) == 1


def test_a_waiting_retry_holds_no_slot_outlives_a_restart_and_obeys_a_person(site):
    retries = ("--retries", 1, "--retry-delay", "1h")
    define(site, "job", *DAILY, *retries, run=f"{LOG}; [ -e mended ]")
    daemon = site.serve(host=None)
    first, second = (fire(site, "job", n)["requestId"] for n in "ab")
    due = until_retrying(site, first)
    until_retrying(site, second)
    daemon.kill()
    site.serve(host=None)

    view = status(site, "job")
    assert (view["status"], view["retryAt"], view["failedRuns"]) == ("retrying", due, 0)
    assert f"retry 1 of 1 is due at {due}" in view["recent"][1]["detail"]
    site.archon("workflow", "cancel", first)
    site.write("mended", "")
    site.archon("workflow", "resume", second)
    assert (site.status_of(first), site.status_of(second)) == ("cancelled", "completed")
    assert ran(site) == ["a", "b", "b"]


def test_withdrawing_or_removing_calls_off_the_retries_that_wait(any_site):
    site = any_site
    for name in ("off", "gone", "only-off"):
        define(site, name, *DAILY, "--retries", 1, "--retry-delay", "1h", run="false")
    site.serve(host=None)
    made = [fire(site, name)["requestId"] for name in ("off", "gone", "only-off")]
    for run_id in made:
        until_retrying(site, run_id)

    assert site.json("trigger", "disable", "off", "--withdraw")["withdrawn"] == 1
    site.archon("trigger", "remove", "gone")
    site.archon("trigger", "disable", "only-off")
    assert [site.status_of(run_id) for run_id in made] == ["cancelled", "cancelled", "paused"]


def test_a_failure_before_any_step_is_retried_unasked_and_not_overtaken(site):
    env_file = site.write("job.env", "A=1\n")
    define(site, "job", *DAILY, "--env-file", env_file, "--retry-delay", "1h", "--resource", "r")
    define(site, "other", *DAILY, "--resource", "r")
    site.serve(host=None)
    env_file.unlink()
    older = fire(site, "job", "older")["requestId"]
    until_retrying(site, older)
    env_file.write_text("A=1\n")

    assert f"waits for the run {older}" in fire(site, "job", "newer")["explanation"]
    site.wait_for(fire(site, "other", "other")["requestId"], "completed")
    site.archon("workflow", "resume", older, "--detach")
    assert ran(site, 3) == ["other", "older", "newer"]


def test_a_missing_folder_is_waited_for_at_preparation(any_site):
    site = any_site
    disk = site.folder / "disk"
    disk.mkdir()
    for name, keys in {
        "patient": ("--retry-delay", "1h"),
        "hasty": ("--retry-delay", "100ms"),
        "never": ("--retries", 0),
    }.items():
        define(site, name, *DAILY, "--cwd", disk, *keys, run="true")
    site.serve(host=None)
    shutil.rmtree(disk)

    assert "does not exist" in site.fails("trigger", "fire", "never")
    hasty, patient = fire(site, "hasty"), fire(site, "patient")
    assert "it is tried again at" in patient["explanation"]
    rejected = "SELECT 1 FROM requests WHERE id = :id AND status = 'rejected'"
    until(lambda: site.sql(rejected, id=hasty["requestId"]))
    assert [status(site, name)["failedRuns"] for name in ("hasty", "patient")] == [1, 0]

    assert fire(site, "patient")["requestStatus"] == "coalesced"

    disk.mkdir()
    fire(site, "patient")  # It joins and wakes the first, unless the daemon saw the folder sooner.
    site.wait_for(patient["requestId"], "completed")


def test_without_a_daemon_a_drain_takes_up_a_retry(site):
    site.workflow("shaky", "nodes: [{id: only, bash: 'echo try >> ran; [ $(wc -l < ran) = 2 ]'}]")
    run_id = site.fire("shaky", retries=1, retryDelay="100ms")["runId"]
    due = until_retrying(site, run_id)
    until(lambda: clock.now() > due)
    site.archon("trigger", "drain", "--host", HOST)
    site.wait_for(run_id, "completed")


def test_a_rate_holds_over_lanes_and_restarts_and_follows_the_file(any_site):
    site = any_site
    define(site, "job", *DAILY, "--rate", "2/h", "--per", "n", "--input", "n=none")
    daemon = site.serve(host=None)
    made = [fire(site, "job", n) for n in "abcde"]
    site.wait_for_runs(2)
    daemon.kill()
    site.serve(host=None)

    ((first_start,),) = site.sql("SELECT min(started_at) FROM runs")
    expected = f"rate of 2/h; the next may start at {clock.after(first_start, 3600)}"
    assert expected in why(site, made[2]["requestId"])
    assert ran(site) == ["a", "b"]

    site.archon("trigger", "set", "job", "--rate", "1/1s")
    site.wait_for_runs(5)
    assert ran(site) == list("abcde")
    starts = [clock.seconds(at) for (at,) in site.sql("SELECT started_at FROM runs ORDER BY seq")]
    assert min(starts[3] - starts[2], starts[4] - starts[3]) > 0.999
    assert "such as" in site.fails("trigger", "set", "job", "--rate", "often")


def test_only_a_reload_changes_a_capacity(site):
    define(site, "job", *DAILY, "--capacity", 3, "--overlap", "queue", run=BLOCKS)
    site.serve(host=None)
    first = fire(site, "job")
    site.archon("trigger", "set", "job", "--capacity", 1)
    assert site.sql("SELECT capacity FROM resources") == [(1,)]

    assert fire(site, "job")["requestStatus"] == "queued"
    replayed = site.json("trigger", "replay", first["receiptId"], "--as-recorded")
    assert replayed["bindings"][0]["requestStatus"] == "queued"
    assert site.sql("SELECT capacity FROM resources") == [(1,)]

    site.archon("trigger", "set", "job", "--capacity", 3)
    ran(site, 3)


def test_a_replay_uses_todays_binding_and_displaces_nothing(site):
    define(site, "job", *DAILY, "--overlap", "latest", run="ehco $INPUTS_N")
    site.serve(host=None)
    mistake = fire(site, "job", "old")
    site.wait_for(mistake["requestId"], "failed")
    site.archon("trigger", "set", "job", "--run", BLOCKS)
    fire(site, "job", "busy")
    fire(site, "job", "newer")

    site.archon("trigger", "replay", mistake["receiptId"])
    site.write("go", "")
    assert ran(site, 3) == ["busy", "newer", "old"]

    site.archon("trigger", "remove", "job")
    assert "--as-recorded" in site.fails("trigger", "replay", mistake["receiptId"])
    again = site.json("trigger", "replay", mistake["receiptId"], "--as-recorded")["bindings"][0]
    assert "ehco" in site.wait_for(again["requestId"], "failed")["metadata"]["error"]


def test_withdrawing_tells_those_that_joined(site):
    define(site, "job", *DAILY)
    site.archon("pause")
    waiting, joined = fire(site, "job")["requestId"], fire(site, "job")["requestId"]
    site.archon("trigger", "withdraw", waiting)

    told = f"it joined request {waiting}, which was withdrawn, so nothing ran"
    assert why(site, joined) == status(site, "job")["recent"][0]["detail"] == told


def test_a_pause_outlives_a_restart_shows_everywhere_and_ends(any_site):
    site = any_site
    site.archon("init", "--host", HOST)
    define(site, "job", *DAILY)
    site.archon("pause")
    request_id = fire(site, "job")["requestId"]
    console = Console(site)

    assert fire(site, "job", 2)["requestStatus"] == "queued"
    assert "paused" in why(site, request_id)
    assert "archond is paused" in site.archon("status").stdout
    assert "archond is paused" in site.archon("doctor", check=False).stdout
    assert status(site, "job")["status"] == "paused"
    assert console.admin.get("/api/health").json()["paused"]["until"] is None
    for page in ("/", "/triggers", "/triggers/job", "/resources", "/settings"):
        assert "archond is paused" in console.admin.get(page).text
    assert site.sql("SELECT id FROM runs") == []

    _, member = console.member("guest")
    assert member.post("/api/unpause").status_code == 403
    assert console.admin.post("/api/pause", json={"for": "soon"}).status_code == 400
    assert console.admin.post("/api/unpause").json() == {"paused": None}
    assert ran(site, 2) == ["ran", "2"]
    assert "archond is paused" not in console.admin.get("/").text

    end = console.admin.post("/api/pause", json={"for": "2s"}).json()["paused"]["until"]
    run = site.wait_for(fire(site, "job")["requestId"], "completed")
    assert run["started_at"] >= end
    until_status(site, "job", "active")


def test_latest_supersedes_a_question_that_a_child_asks(site):
    site.workflow("ask", GATE)
    site.workflow("parent", "mutates_checkout: false\nnodes: [{id: sub, workflow: ask}]")
    site.archon(
        *("trigger", "set", "job", "--workflow", "parent", *DAILY, "--overlap", "latest"),
        "--enable",
    )
    pigeon = Pigeon(site.folder)
    site.archon("plugin", "add", pigeon.executable)
    configure(site, "pigeon:loft", variables=pigeon.variables)
    site.serve(host=None)
    older = fire(site, "job")["requestId"]
    pigeon.wait_for(NOTICE)
    newer = fire(site, "job")["requestId"]
    site.wait_for(newer, "paused")

    assert site.status_of(older) == "cancelled"
    assert site.sql("SELECT parent_id FROM runs WHERE question IS NOT NULL") == [(newer,)]
    until(lambda: any(each["params"]["notice"].get("superseded") for each in pigeon.heard(NOTICE)))


def test_an_agents_usage_limit_is_retried_unasked(site):
    site.workflow(
        "review",
        """
        provider: claude
        nodes:
          - {id: once, bash: echo once >> ran}
          - {id: think, depends_on: [once], prompt: Look at it.}
        """,
    )
    with ModelApi() as api:
        api.script = [Refuse(429, "You've hit your session limit · resets 3pm"), "Fine."]
        variables = api.environment(site.folder, "claude")
        site.env["PATH"] = f"{variables.pop('PATH')}:{site.env['PATH']}"
        site.write(site.home / ".env", "".join(f"{k}={v}\n" for k, v in variables.items()))
        site.serve()
        run_id = site.fire("review", retryDelay="100ms")["runId"]
        until(lambda: site.status_of(run_id) in ("completed", "failed"))

    assert site.sql("SELECT status, result, free_retries_used FROM runs") == [
        ("completed", "Fine.", 1)
    ]
    assert ran(site) == ["once"]
