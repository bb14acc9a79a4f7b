"""The commands that look, with and without a daemon."""

import json
import os
import pty
import re
import subprocess

import pytest

from tests.support.programs import need
from tests.support.site import until
from tests.support.triggers import define_hook


@pytest.fixture(params=["cold", "daemon"])
def either(request, site):
    if request.param == "daemon":
        site.serve()
    return site


def on_terminal(site, *args):
    ours, theirs = pty.openpty()
    site.spawn(*args, stdout=theirs).wait()
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as screen:
        return screen.read(65536).decode()


def test_runs_get_and_logs(either):
    site = either
    site.workflow("good", "nodes: [{id: say, bash: 'echo \"$ARGUMENTS\"'}]")
    site.workflow("bad", "nodes: [{id: fail, bash: 'echo oops >&2; exit 3'}]")
    assert site.archon("workflow", "run", "good", "two", "words").stdout == "two words\n"
    assert "oops" in site.fails("workflow", "run", "bad")

    listed = site.json("workflow", "runs")
    assert [run["status"] for run in listed["runs"]] == ["failed", "completed"]
    assert (listed["total"], listed["counts"]["failed"], listed["scopeFallback"]) == (2, 1, False)
    assert site.json("workflow", "runs", "--status", "failed", "--limit", 1)["total"] == 1
    assert site.json("--cwd", site.folder, "workflow", "runs")["scopeFallback"]
    assert site.json("workflow", "status")["runs"] == []

    bad = listed["runs"][0]["id"]
    run = site.json("workflow", "get", bad[:6], "--verbose", "--events")
    assert "code 3" in run["nodes"][0]["error"]
    rows = [json.loads(row) for row in site.archon("workflow", "logs", bad).stdout.splitlines()]
    assert rows == run["events"]
    assert "| oops" in site.archon("workflow", "logs", bad, "--format", "text").stdout
    missing = site.archon("workflow", "get", "ffff0", "--json", check=False)
    assert (missing.returncode, json.loads(missing.stdout)["error"]) == (1, "not_found")


def test_a_terminal_gets_times_in_the_zone_of_the_machine(site):
    site.env["TZ"] = "Asia/Tokyo"
    site.workflow("later", "nodes: [{id: nap, wait: {until: '2127-01-02T03:00:00Z'}}]")
    site.serve()
    run_id = site.fire("later")["requestId"]
    site.wait_for(run_id, "paused")
    for command in (("runs",), ("get", run_id)):
        assert "until Thu 2127-01-02 12:00:00 JST" in on_terminal(site, "workflow", *command)
    assert "until 2127-01-02T03:00:00.000Z" in site.archon("workflow", "get", run_id).stdout
    assert " JST." in on_terminal(site, "pause", "--for", "1h")


def test_a_request_says_that_its_run_waits_for_an_answer(site):
    site.workflow("asks", "nodes: [{id: ask, approval: {message: Proceed}}]")
    run_id = site.fire("asks")["requestId"]
    site.wait_for(run_id, "paused")
    assert "its run waits for an answer" in on_terminal(site, "trigger", "inspect", run_id)


def test_users(either):
    site = either
    me = site.json("trigger", "whoami")
    assert me == site.json("trigger", "whoami") | {"cliIdentity": "tester"}
    other = site.archon("user", "add", "deployer").stdout.strip()
    site.archon("user", "link", other, "slack:U1")
    assert "--move" in site.fails("user", "link", me["runAsUserId"], "slack:U1")
    site.archon("user", "link", me["runAsUserId"], "slack:U1", "--move")
    site.archon("user", "role", other, "admin")
    assert "not a UUID" in site.fails("user", "add", "x", "--id", "../x")
    assert site.archon("user", "list").stdout.splitlines() == [
        "ID\tROLE\tDISPLAY NAME\tIDENTITIES",
        f"{other}\tadmin\tdeployer\t",
        f"{me['runAsUserId']}\tadmin\ttester\tcli:tester, slack:U1",
    ]


def test_logs_follow_a_detached_run_to_its_end(site, held):
    work = held(site)
    started = site.json("workflow", "run", "held", "--detach")
    follower = site.spawn("workflow", "logs", started["runId"], "--follow")
    until(lambda: "node_start" in follower.stdout.readline())
    work.release()
    assert "workflow_complete" in follower.communicate()[0]


def test_a_terminal_gets_tables_and_obeys_no_step(site):
    site.workflow("sly", r"""nodes: [{id: sly, bash: "printf '\\e]0;owned\\a' >&2; false"}]""")
    run_id = site.fire("sly")["runId"]
    site.wait_for(run_id, "failed")

    assert "RECEIVED" in on_terminal(site, "trigger", "list")
    assert "its run is failed" in on_terminal(site, "trigger", "inspect", run_id)
    for command in (("runs",), ("get", run_id), ("logs", run_id)):
        screen = on_terminal(site, "workflow", *command)
        assert "sly" in screen
        assert "\x1b]" not in screen


def test_a_cron_user_meets_none_of_the_words_for_larger_setups(site):
    commands = [
        ("--help",),
        ("trigger", "--help"),
        ("trigger", "set", "backup", "--run", "exit 3", "--cron", "30 3 * * *", "--enable"),
        ("trigger", "fire", "backup"),
        ("logs", "backup", "--follow"),
        ("trigger", "status", "backup"),
    ]
    screens = "".join(on_terminal(site, *command) for command in commands)
    assert "Fired backup: its run is" in screens
    assert "OPEN FAILURE" in screens
    assert re.findall("binding|receipt|lane|checkout", screens, re.IGNORECASE) == []


def test_a_run_that_is_rejected_ends_its_log_and_took_no_time_waiting(site):
    site.workflow("gate", "nodes: [{id: ask, approval: {message: Ship it?}}]")
    run_id = site.json("workflow", "run", "gate")["runId"]
    worked = site.json("workflow", "get", run_id)["metadata"]["worked_seconds"]
    site.archon("workflow", "reject", run_id, "Not today")
    log = site.archon("workflow", "logs", run_id, "--format", "text").stdout
    assert log.endswith("gate cancelled: Rejected at ask: Not today\n")
    assert site.json("workflow", "get", run_id)["metadata"]["worked_seconds"] == worked


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("trigger", "list", "--limit", "0"), "--limit"),
        (("trigger", "fire"), "--config"),
        (("trigger", "inspect", "nothing"), "No receipt or request"),
        (("workflow", "run", "x", "--input", "a=1", "--input", "a=2"), "twice"),
        (("workflow", "run", "x", "--no-worktree", "--branch", "b"), "need a worktree"),
        (("user", "add", "\udcff"), "UTF-8"),
        (("workflow", "run", "x", "--base", ""), "baseOverride"),
        (("workflow", "run", "x", "--resume", "--dry-run"), "only with --detach"),
        (("wrokflow",), "No such command"),
    ],
)
def test_mistakes_are_named(site, args, message):
    assert message in site.fails(*args)


def test_a_terminal_is_told_what_a_delivery_would_do_and_did(site):
    define_hook(site, "push", "--match", "/ref=main", "--map", "n=/after", run="sleep 600")
    site.serve(host=None)
    main, other = (site.write(ref, f'{{"ref": "{ref}", "after": 7}}') for ref in ("main", "dev"))

    def shown(*args):
        return " ".join(re.sub(r"\x1b\[\d+m", "", on_terminal(site, *args)).split())

    assert "would be queued input n 7" in shown("trigger", "test", "push", "--body", main)
    assert "/ref main dev failed" in shown("trigger", "test", "push", "--body", other)
    for body in (other, main, main):
        assert "answer 202" in shown("trigger", "send", "push", "--body", body)
        if body == main:
            (run_id,) = site.wait_for_runs(1, "running")

    waiting, _, unmatched = (each["id"] for each in site.json("trigger", "list"))
    assert f"waits for run {run_id}" in shown("trigger", "inspect", waiting)
    assert "/ref main dev failed" in shown("trigger", "inspect", unmatched)
    assert "push active" in shown("trigger", "status")
    assert shown("resources").endswith(f"/push 1 1 {run_id[:8]}")


def test_the_home_remembers_its_store(site, postgres):
    url = postgres.new_database()
    site.archon("trigger", "whoami", env={"DATABASE_URL": url})
    assert "DATABASE_URL is not set" in site.fails("trigger", "list")
    assert not (site.home / "archond.db").exists()
    other = {"DATABASE_URL": postgres.new_database()}
    assert "not the one" in site.fails("trigger", "list", env=other)


def test_bash_completes_commands_and_options(site):
    script = """
        eval "$(archon completion bash)"
        COMP_WORDS=(archon "$@"); COMP_CWORD=$#
        _archon_completion archon; echo "${COMPREPLY[@]}"
    """

    def complete(*words):
        command = [need("bash"), "-c", script, "bash", *words]
        return subprocess.run(command, env=site.env, capture_output=True, text=True).stdout.split()

    assert complete("trigger", "w") == ["withdraw", "whoami"]
    assert complete("workflow", "run", "--dr") == ["--dry-run"]


def test_a_command_that_only_asks_the_daemon_imports_no_event_loop(site):
    site.serve()
    profiled = {"PYTHONPROFILEIMPORTTIME": "1", "COVERAGE_PROCESS_CONFIG": ""}
    imported = site.archon("workflow", "runs", env=profiled).stderr
    assert "asyncclick" in imported
    assert not {"trio", "apsw", "yaml"} & set(imported.split())


def test_help_imports_no_command(site):
    profiled = {"PYTHONPROFILEIMPORTTIME": "1", "COVERAGE_PROCESS_CONFIG": ""}
    imported = site.archon("--help", env=profiled).stderr.split()
    assert "asyncclick" in imported
    assert "msgspec" not in imported


def test_a_closed_pipe_fails_no_run(site):
    site.workflow("two", "nodes: [{id: a, bash: ':'}, {id: b, depends_on: [a], bash: echo done}]")
    command = site.spawn("workflow", "run", "two")
    command.stdout.close()
    command.wait()
    assert site.json("workflow", "runs")["runs"][0]["status"] == "completed"
