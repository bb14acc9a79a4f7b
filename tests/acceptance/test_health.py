"""A trigger's health on the real daemon: the same everywhere, and told without being asked for."""

import json
import re
import time

import pytest

from archond import clock
from archond.model.changes import Sweep
from archond.operations.admin.daemon import Announce, announce
from archond.operations.triggers.status import AskStatus, trigger_status
from tests.support.console import Console
from tests.support.notices import configure, operate, wait_for_route
from tests.support.site import until
from tests.support.triggers import LOG, Sender, define, define_hook, ran, status


@pytest.fixture
def heard(site, pigeon):
    """Waits for a notice whose title has these words, and gives its text."""
    configure(site, "pigeon:loft", variables=pigeon.variables)

    def texts(destination="loft"):
        sent = [message["params"] for message in pigeon.heard("chat/send")]
        return [each["text"] for each in sent if each["conversationId"] == destination]

    def wait(words):
        def found():
            return next((text for text in texts() if words in text.partition("\n")[0]), None)

        return until(found, what=words)

    wait.titles = lambda *to: [text.partition("\n")[0] for text in texts(*to)]
    return wait


def view(site, name):
    return operate(site, trigger_status, AskStatus(name))["triggers"][0]


def let_time_pass(site, seconds):
    """For what runs and waits now. The sweep stands for the timer that would have gone off."""
    then = clock.stamp(time.time() - seconds)
    site.sql("UPDATE receipts SET received_at = :then RETURNING 1", then=then)
    site.sql("UPDATE runs SET started_at = :then RETURNING 1", then=then)
    for run_id, pause in site.sql("SELECT id, pause FROM runs WHERE pause IS NOT NULL"):
        pause = json.dumps(json.loads(pause) | {"since": then})
        site.sql(
            "UPDATE runs SET pause = :pause WHERE id = :id RETURNING 1", pause=pause, id=run_id
        )
    operate(site, announce, Announce([Sweep()]))


def test_hung_and_blocked_jobs_are_told_and_shown_alike_everywhere(any_site, heard):
    site = any_site
    console = Console(site)
    site.workflow("deploy", "nodes: [{id: ask, approval: {message: Ship it}}]")
    site.workflow("backup", "nodes: [{id: copy, bash: 'true'}]")
    site.archon("workflow", "run", "deploy")
    (asking,) = site.wait_for_runs(1, "paused")
    site.archon("trigger", "set", "backup", "--workflow", "backup", "--every", "1d", "--enable")
    site.archon("trigger", "fire", "backup")
    hang = "until [ -e go ]; do sleep 0.1; done"
    define(site, "hung", "--every", "1s", run=hang)
    define(site, "skipper", "--every", "1s", "--overlap", "skip", run=hang)
    for name, outcome in (("hung", "coalesced"), ("skipper", "skipped")):
        until(lambda n=name, o=outcome: o in [each["outcome"] for each in view(site, n)["recent"]])
    assert view(site, "backup")["status"] == "active"

    let_time_pass(site, 3700)
    (hung,) = site.sql("SELECT id FROM runs WHERE binding_id = 'hung'")[0]
    assert f"by its run {hung}, which is still running" in heard("hung is stuck")
    assert f"deploy's run {asking}, which waits for an answer" in heard("backup is stuck")
    heard("skipper is stuck")

    metrics, doctor = console.admin.get("/metrics").text, site.archon("doctor", check=False).stdout
    for name, state in (("hung", "stuck"), ("backup", "blocked")):
        assert status(site, name)["status"] == state
        assert f'archond_trigger_status{{status="{state}",trigger="{name}"}} 1.0' in metrics
        assert f"{name!r} is {state}" in doctor
        assert (
            f'<span class="pill bad">{state}</span>' in console.admin.get(f"/triggers/{name}").text
        )
    health = console.admin.get("/api/health").json()
    assert (health["status"], health["triggers"]) == ("degraded", {"stuck": 2, "blocked": 1})

    site.write("go", "")
    site.archon("workflow", "approve", asking)
    for name in ("hung", "skipper", "backup"):
        heard(f"{name} is no longer stuck")
    assert console.admin.get("/api/health").json()["status"] == "ok"
    console.daemon.stop()
    assert status(site, "hung")["status"] == "stopped"


def test_a_job_that_skips_stays_stuck_while_its_next_request_is_prepared(any_site):
    site = any_site
    folder = site.project / "work"
    folder.mkdir()
    define(site, "job", "--every", "1d", "--overlap", "skip", "--cwd", folder, run="sleep 600")
    site.serve(host=None)
    for _ in range(2):
        site.archon("trigger", "fire", "job", check=False)
    until(lambda: site.sql("SELECT 1 FROM requests WHERE status = 'skipped'"))
    let_time_pass(site, 3700)
    assert view(site, "job")["status"] == "stuck"

    folder.rename(site.project / "away")  # So that the preparation lasts.
    site.archon("trigger", "fire", "job", check=False)
    assert site.sql("SELECT kind FROM line") == [("unprepared",)]
    assert "stuck" in [each["status"] for each in view(site, "job")["concerns"]]


def test_a_binding_of_a_json_file_is_told_of_when_it_is_stuck(any_site, heard):
    site = any_site
    site.workflow("hang", "nodes: [{id: a, bash: 'until [ -e go ]; do sleep 0.1; done'}]")
    site.workflow("backup", "nodes: [{id: copy, bash: 'true'}]")
    site.serve()
    hung = site.fire("hang", bindingId="hung", resource="one")["runId"]
    site.fire("backup", bindingId="backup", resource="two")

    let_time_pass(site, 3700)
    assert f"hang's run {hung}, which is still running" in heard("backup is stuck")
    assert heard.titles() == ["backup is stuck"]
    let_time_pass(site, 7 * 3600)
    assert f"Its run {hung} has been running for 7 hours" in heard("hung is stuck")

    site.write("go", "")
    site.wait_for_runs(2)
    operate(site, announce, Announce([Sweep()]))
    heard("hung is no longer stuck")
    heard("backup is no longer stuck")


def test_a_long_error_takes_one_line_of_an_overview(site):
    define(site, "job", "--every", "1d", run="seq 900; echo No space left; exit 3")
    site.archon("trigger", "fire", "job", "--follow", check=False)
    lines = site.archon("doctor", check=False).stdout.splitlines()
    (line,) = (each for each in lines if "No space" in each)
    assert "'job' is failing" in line and line.endswith(" … No space left")


def test_a_retry_has_todays_timeout_and_finally_and_repeats_no_finished_step(any_site):
    site = any_site
    nodes = """nodes: [{id: a, bash: echo a >> ran},
        {id: b, depends_on: [a], bash: 'test -e mended && sleep 4'}]"""
    site.workflow("job", nodes)
    keys = ("--workflow", "job", "--every", "1d", "--enable")
    site.archon("trigger", "set", "job", *keys, "--timeout", "3s")
    site.serve(host=None)
    receipt = site.json("trigger", "fire", "job")["id"]
    site.wait_for_runs(1, "failed")

    site.write("mended", "")
    site.archon(
        "trigger", "set", "job", "--timeout", "1h", "--finally", "echo $ARCHON_STATUS >>ran"
    )
    site.archon("trigger", "retry", "job", receipt)
    assert ran(site, 2) == ["a", "completed"]


def test_failed_items_stay_open_until_they_are_retried_or_dismissed(any_site, heard):
    site = any_site
    console = Console(site)
    site.write("items", json.dumps([{"id": each} for each in ("bad1", "bad2", "bad3", "good")]))
    site.workflow(
        "job",
        """
        inputs: {n: {}}
        nodes:
          - {id: first, bash: 'echo "$INPUTS_N" >> ran'}
          - id: second
            depends_on: [first]
            bash: 'until [ ! -e hold ]; do sleep 0.1; done; [ "$INPUTS_N" = good ] || [ -e mended ]'
        """,
    )
    keys = ["--setting=items=", "--setting=id=/id", "--setting=first_look=fire", "--map=n=/id"]
    poll = ["--command", "cat items", "--every", "1h", *keys, "--enable"]
    site.archon("trigger", "set", "orders", "--workflow", "job", *poll)
    site.wait_for_runs(1)
    heard("orders failed for bad3 (3 failures are open)")
    found = view(site, "orders")
    assert (found["status"], found["openFailures"]) == ("failing", 3)

    file = site.home / "triggers.toml"
    file.write_text(re.sub(r"(?m)^keep_runs = \d+", "keep_runs = 0", file.read_text()))
    site.archon("prune")
    assert site.sql("SELECT status FROM runs") == [("failed",)] * 3
    assert "No open failure" in site.fails("trigger", "dismiss", "orders", "good")
    assert site.json("trigger", "dismiss", "orders", "bad3")["dismissed"] == 1

    site.write("mended", "")
    hold = site.write("hold", "")
    for action in ("resumed", "under_way"):
        retries = console.admin.post("/api/triggers/orders/retry").json()["retries"]
        assert [(r["item"], r["action"]) for r in retries] == [("bad1", action), ("bad2", action)]
    assert len(site.wait_for_runs(1, "running")) == 1
    hold.unlink()
    heard("orders works again")
    assert ran(site) == ["bad1", "bad2", "bad3", "good"]
    assert [title.partition(" (")[0] for title in heard.titles()] == [
        *(f"orders failed for bad{n}" for n in (1, 2, 3)),
        "orders works again",
    ]
    assert view(site, "orders")["status"] == "active"


def test_a_retry_asks_again_for_what_was_rejected_or_has_been_corrected_since(site):
    folder = site.project / "work"
    folder.mkdir()
    define(site, "job", "--every", "1d", "--retries", "0", "--cwd", folder, run="ehco hello")
    folder.rmdir()
    site.archon("trigger", "fire", "job", check=False)
    folder.mkdir()
    assert status(site, "job")["openFailures"] == 1

    def retry():
        return [each["action"] for each in site.json("trigger", "retry", "job")["retries"]]

    assert retry() == ["asked_again"]
    site.wait_for_runs(1, "failed")
    site.archon("trigger", "set", "job", "--run", "[ -e mended ]")
    assert retry() == ["asked_again"]
    site.wait_for_runs(2, "failed")
    (folder / "mended").touch()
    assert retry() == ["resumed"]
    site.wait_for_runs(1)
    assert (retry(), status(site, "job")["status"]) == ([], "stopped")


def test_refusals_a_missed_slot_a_lost_secret_and_broken_files_are_told(site, heard, pigeon):
    define_hook(site, "hook")
    secret = (site.home / ".env").read_text()
    configure(site, "pigeon:loft", variables=pigeon.variables)
    others = (site.home / ".env").read_text()
    site.write(site.home / ".env", others + secret)
    define(site, "nightly", "--every", "1d", "--setting", "catch_up=false")
    daemon = site.serve()
    assert Sender(daemon).post("hook", {}).status_code == 202
    for _ in range(3):
        assert Sender(daemon, secret="rotated").post("hook", {}).status_code == 401
    assert "give the sender the same secret" in heard("hook refuses its deliveries")
    wait_for_route(site, "pigeon:loft", waiting=0)
    daemon.stop()

    due = clock.stamp(time.time() - 600)
    site.sql("UPDATE triggers SET due_at = :due WHERE due_at IS NOT NULL RETURNING 1", due=due)
    daemon = site.serve()
    assert due in heard("nightly missed a slot")
    assert [view(site, name)["status"] for name in ("hook", "nightly")] == ["refusing", "missed"]
    Sender(daemon).post("hook", {}, "another")
    site.archon("trigger", "dismiss", "nightly")
    heard("hook takes deliveries again")
    heard("Closed: The trigger nightly missed a slot")
    assert [view(site, name)["status"] for name in ("hook", "nightly")] == ["active", "active"]

    files = {
        path: path.read_text() for path in (site.home / "triggers.toml", site.home / "config.yaml")
    }
    site.write(site.home / ".env", others)
    for path, text in files.items():
        path.write_text(f"{text}\n[[")
    assert "HOOK_KEY is not set" in heard("hook is unavailable")
    for path, text in files.items():
        assert "last good version is in force" in heard(f"{path.name} is broken")
        path.write_text(text)
    site.write(site.home / ".env", others + secret)
    assert view(site, "hook")["status"] == "active"
    for words in ("hook is available again", *(f"{path.name} is in order again" for path in files)):
        heard(words)


def test_notify_and_routes_choose_what_is_told_and_to_whom(site, heard):
    routes = [{"platform": "pigeon", "destination": "loft"}]
    routes.append({"platform": "pigeon", "destination": "secret-topic", "name": "phone"})
    site.write(site.home / "config.yaml", json.dumps({"attentionNotices": routes}))
    site.serve()
    job = ["trigger", "set", "job", "--run", "true", "--every", "1d", "--enable", "--routes"]
    assert "choose from phone, pigeon, web-push" in site.fails(*job, "fone")
    assert "secret-topic" not in site.fails(*job, "pigeon:secret-topic")

    jobs = {
        "never": ("exit 1", "--notify=never"),
        "silent": ("true", "--notify=output"),
        "private": ("exit 1", "--routes=phone"),
        "chatty": ("echo 3 disks are full", "--notify=output"),
        "always": ("true", "--notify=always"),
    }
    for count, (name, (command, option)) in enumerate(jobs.items(), 1):
        define(site, name, "--every", "1d", option, run=command)
        site.archon("trigger", "fire", name)
        until(lambda n=count: len(site.sql("SELECT 1 FROM runs WHERE completed_at > ''")) == n)
    assert "3 disks are full" in heard("chatty completed")
    for destination in ("loft", "secret-topic"):
        wait_for_route(site, f"pigeon:{destination}", waiting=0)
    assert heard.titles() == ["chatty completed", "always completed"]
    assert heard.titles("secret-topic") == ["private failed", *heard.titles()]
    assert view(site, "never")["status"] == "failing"
    assert "secret-topic" not in (site.home / "triggers.toml").read_text()


def test_only_the_same_inputs_or_a_newer_push_of_the_branch_make_up_for_a_failure(any_site):
    site, job = any_site, '[ -e mended ] || [ "${INPUTS_N#good}" != "$INPUTS_N" ]'
    define_hook(site, "hook", "--map", "n=/n", run=job)
    sender = Sender(site.serve(host=None))

    def open_after(n, ref=None):
        event = {"x-github-event": "push" if ref else "release"}
        run_id = sender.post("hook", {"n": n, "ref": ref}, headers=event).json()["job"]
        until(lambda: site.sql("SELECT 1 FROM runs WHERE id = :id AND slot IS NULL", id=run_id))
        return view(site, "hook")["openFailures"]

    assert [open_after(n) for n in ("bad1", "bad2", "bad1", "good")] == [1, 2, 2, 2]
    pushes = [("bad3", "main"), ("bad4", "main"), ("good1", "dev"), ("good2", "main")]
    assert [open_after(*each) for each in pushes] == [3, 3, 3, 2]
    site.write("mended", "")
    assert [open_after(n) for n in ("bad1", "bad2")] == [1, 0]
    assert view(site, "hook")["status"] == "active"


def test_a_schedules_success_makes_up_for_its_failure_at_another_time(site):
    define(site, "tick", "--every", "1s", "--map", "n=/time", run="! mkdir once")
    site.serve(host=None)
    site.wait_for_runs(1)
    assert site.sql("SELECT status FROM runs ORDER BY started_at LIMIT 1") == [("failed",)]
    assert view(site, "tick")["openFailures"] == 0


def test_a_retry_that_waits_takes_the_mended_command_when_it_is_asked_for_now(any_site):
    site = any_site
    define(site, "job", "--every", "1d", "--retries", "3", "--retry-delay", "1h", run="ehco typo")
    site.serve(host=None)
    site.archon("trigger", "fire", "job")
    site.wait_for_runs(1, "paused")
    site.archon("trigger", "set", "job", "--run", LOG)
    (retried,) = site.json("trigger", "retry", "job")["retries"]
    assert retried["action"] == "asked_again"
    site.wait_for(retried["requestId"], "completed")
    assert (ran(site), view(site, "job")["status"]) == (["ran"], "active")
