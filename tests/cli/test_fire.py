"""`archon trigger`, with the command as its own host."""

import json
import os
import signal

import pytest

from tests.support.site import HOST, until

ECHO = """
    mutates_checkout: false
    inputs: {order: {}}
    nodes:
      - id: echo
        bash: printf '%s' "$INPUTS_ORDER" > "$ARTIFACTS_DIR/order"
    """


def artifact(run, name="order"):
    with open(f"{run['artifacts_path']}/{name}") as file:  # noqa: PTH123
        return file.read()


def test_fire_gives_a_receipt_and_a_detached_run(any_site):
    site = any_site
    site.workflow("echo", ECHO)
    config = site.fire_file("echo", inputs={"order": "literal"})
    receipt = json.loads(site.archon("trigger", "fire", "--config", config).stdout)

    (binding,) = receipt["bindings"]
    assert (receipt["outcome"], receipt["sourceInstanceId"]) == ("matched", "timer")
    assert (binding["status"], binding["requestStatus"]) == ("complete", "admitted")
    run_id = binding["disposition"]["runId"]
    run = site.wait_for(run_id, "completed")
    assert artifact(run) == "literal"
    assert run["metadata"]["resource_start"] == {"receiptId": receipt["id"], "bindingId": "echo"}
    assert run["user_id"] == site.user_id
    assert [each["id"] for each in site.json("trigger", "list")] == [receipt["id"]]
    request = site.json("trigger", "inspect", run_id)
    assert (request["status"], request["runStatus"]) == ("admitted", "completed")
    log = site.home / "logs" / f"trigger-run-{run_id}.log"
    until(lambda: "Run completed" in log.read_text())


def test_a_delivery_id_starts_once_and_other_inputs_conflict(site):
    site.workflow("echo", ECHO)
    fire = ("trigger", "fire", "--delivery-id", "one", "--inputs", "/dev/stdin", "--config")
    exact = '{"big":123456789012345678901234567890,"small":0.10,"e":1E400}'
    first = site.json(*fire, site.fire_file("echo"), stdin=f'{{"order": {exact}}}')
    edited = site.fire_file("echo", resource="other")
    again = site.json(*fire, edited, stdin=f'\ufeff{{ "order" :\r\n{exact} }}')

    assert again["id"] == first["id"]
    assert "different content" in site.fails(*fire, edited, stdin='{"order": 2}')
    (run_id,) = site.wait_for_runs(1)
    assert artifact(site.wait_for(run_id, "completed")) == exact
    assert len(site.sql("SELECT id FROM requests")) == 1


def test_queue_skip_withdraw_and_drain(any_site, held):
    site, work = any_site, held(any_site)
    running = site.fire("held")["runId"]
    assert site.fire("held", overlap="skip")["blocker"] == {"kind": "run", "id": running}
    second, third, fourth = (site.fire("held") for _ in range(3))
    assert (second["status"], second["blocker"]) == ("queued", {"kind": "run", "id": running})
    assert third["blocker"] == {"kind": "request", "id": second["requestId"]}
    looked_at = site.json("trigger", "inspect", second["requestId"])
    assert (looked_at["run"]["id"], "is full" in looked_at["explanation"]) == (running, True)

    assert site.json("trigger", "withdraw", second["requestId"])["withdrawn"]
    assert "admitted" in site.fails("trigger", "withdraw", running)
    work.release(running)
    site.wait_for(running, "completed")
    assert site.status_of(third["requestId"]) is None

    assert site.json("trigger", "drain", "--host", HOST) == {"hostId": HOST, "drained": True}
    until(lambda: work.has_started(third["requestId"]))
    assert site.status_of(fourth["requestId"]) is None


def test_a_drain_stops_at_another_hosts_request(site, held):
    work = held(site)
    running = site.fire("held")["runId"]
    theirs = site.fire("held", hostId="other")["requestId"]
    ours = site.fire("held")["requestId"]
    work.release()
    site.wait_for(running, "completed")

    site.archon("trigger", "drain", "--host", HOST)
    assert site.json("trigger", "inspect", ours)["blocker"] == {"kind": "request", "id": theirs}
    assert "host other" in site.json("trigger", "inspect", theirs)["explanation"]
    site.archon("trigger", "withdraw", theirs)
    site.archon("trigger", "drain", "--host", HOST)
    site.wait_for(ours, "completed")


def test_queued_work_is_frozen(site, held):
    work = held(site)
    running = site.fire("held")["runId"]
    site.workflow("later", "nodes: [{id: say, bash: 'echo $WORD before'}]")
    config = site.write("run.yaml", "env: {WORD: frozen}")
    launch = site.binding("later")["launch"] | {"configSource": str(config)}
    queued = site.fire("later", launch=launch)["requestId"]
    site.workflow("later", "nodes: [{id: say, bash: echo after}]")
    config.write_text("env: {WORD: thawed}")

    work.release()
    site.wait_for(running, "completed")
    site.archon("trigger", "drain", "--host", HOST)
    assert site.wait_for(queued, "completed")["nodes"][0]["outputPreview"] == "frozen before"


def test_a_held_checkout_is_passed_over(site, held):
    work = held(site)
    site.workflow("writer", "nodes: [{id: w, bash: 'until [ -e all.go ]; do sleep 0.02; done'}]")
    holder = site.fire("writer", capacity=2)["runId"]
    blocked = site.fire("writer", capacity=2)
    elsewhere = site.fire("writer", resource="another")

    assert blocked["blocker"] == elsewhere["blocker"] == {"kind": "run", "id": holder}
    assert site.fire("held", capacity=2)["status"] == "admitted"
    assert "checkout is taken" in site.fails("workflow", "run", "writer", "--no-worktree")
    work.release()
    site.wait_for(holder, "completed")
    site.archon("trigger", "drain", "--host", HOST)
    site.wait_for(blocked["requestId"], "completed")


@pytest.mark.parametrize(
    ("keys", "event_inputs", "error", "reason"),
    [
        ({"capacity": 2}, {}, "resource_capacity_conflict", "has capacity 1, not 2"),
        ({"inputs": {"typo": 1}}, {}, "launch_preparation_failed", "typo"),
        ({"workflow": "absent"}, {}, "launch_preparation_failed", "absent"),
        ({"workflow": "held"}, {"order": 1}, "launch_preparation_failed", "declares no inputs"),
    ],
)
def test_rejections_are_recorded_with_their_reason(site, held, keys, event_inputs, error, reason):
    held(site)
    site.workflow("echo", ECHO)
    site.fire("echo")
    config = site.fire_file(**{"workflow": "echo"} | keys)
    fire = ("trigger", "fire", "--config", config, "--inputs", "/dev/stdin")
    done = site.archon(*fire, stdin=json.dumps(event_inputs), check=False)

    (binding,) = json.loads(done.stdout)["bindings"]
    assert (done.returncode, binding["status"], binding["error"]) == (1, "rejected", error)
    assert reason in binding["explanation"]
    assert site.sql("SELECT id FROM line") == []


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("overlap", "overlpa"), "unknown field `overlpa`"),
        (lambda text: text.replace('"queue"', '"wait"'), "binding.overlap"),
        (lambda text: text.replace('"cwd": "/', '"cwd": "'), "absolute"),
        (lambda text: text.replace('"runAsUserId": "', '"runAsUserId": "0'), "unknown user"),
        (lambda text: text.replace('"shared"', '"provider:x"'), "reserved"),
        (lambda text: text[:-9], "truncated"),
        (lambda text: text.replace("{}", '{"a":' + "[" * 9999 + "]" * 9999 + "}"), "deep"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_leaves_no_receipt(site, edit, message):
    config = site.fire_file("echo")
    config.write_text(edit(config.read_text()))
    assert message in site.fails("trigger", "fire", "--config", config)
    assert site.sql("SELECT id FROM receipts") == []


def test_a_dead_preparer_is_visible_and_recoverable(site):
    site.workflow("echo", ECHO)
    os.mkfifo(pipe := site.folder / "run.yaml")
    launch = site.binding("echo")["launch"] | {"configSource": str(pipe)}
    stuck = site.spawn("trigger", "fire", "--config", site.fire_file("echo", launch=launch))
    query = "SELECT receipt_id, owner FROM requests WHERE status = 'preparing'"
    ((receipt, owner),) = until(lambda: site.sql(query))
    stuck.kill()
    stuck.communicate()

    assert site.json("trigger", "inspect", receipt)["bindings"][0]["ownerId"] == owner
    recover = ("trigger", "recover-preparation", receipt, "echo", "--owner")
    assert "--yes" in site.fails(*recover, owner)
    assert owner in site.fails(*recover, "someone-else", "--yes")
    assert site.json(*recover, owner, "--yes") == {"recovered": True}
    pipe.unlink()
    pipe.write_text("env: {}")
    site.archon("trigger", "drain", "--host", HOST)
    site.wait_for_runs(1)


def test_execute_admits_one_claimant(site, held):
    work = held(site)
    run_id = site.fire("held")["runId"]
    until(lambda: work.has_started(run_id))
    assert "not pending" in site.fails("trigger", "execute", run_id, "--host", HOST)
    assert "belongs to" in site.fails("trigger", "execute", run_id, "--host", "other")


def test_a_terminated_owner_fails_its_run_and_frees_the_slot(site, held):
    work = held(site)
    run_id = site.fire("held")["runId"]
    until(lambda: work.has_started(run_id))
    site.signal_owner(run_id, signal.SIGTERM)

    assert "Interrupted" in site.wait_for(run_id, "failed")["metadata"]["error"]
    until(lambda: not site.processes())
    assert site.fire("held")["status"] == "admitted"


def test_replay_starts_again_from_the_recorded_inputs(site):
    site.workflow("echo", ECHO)
    fire = ("trigger", "fire", "--config", site.fire_file("echo"), "--inputs", "/dev/stdin")
    first = site.json(*fire, "--delivery-id", "one", stdin='{"order": "kept"}')
    site.wait_for_runs(1)

    again = site.json("trigger", "replay", first["id"])
    assert again["replayOf"] == first["id"]
    run = site.wait_for(again["bindings"][0]["disposition"]["runId"], "completed")
    assert artifact(run) == "kept"


def test_a_repeat_is_known_however_its_inputs_are_spelled_and_drains_its_first_host(site, held):
    work = held(site)
    site.workflow("echo", ECHO)
    running = site.fire("held")["runId"]
    fire = ("trigger", "fire", "--delivery-id", "one", "--inputs", "/dev/stdin", "--config")
    site.archon(*fire, site.fire_file("echo"), stdin='{"order": ["é/", 150, 0.5]}')
    work.release()
    site.wait_for(running, "completed")

    moved = site.fire_file("echo", hostId="other")
    again = site.json(*fire, moved, stdin=r'{"order": ["\u00e9\/", 1.5e2, 0.50]}')
    assert (again["repeat"], again["bindings"][0]["requestStatus"]) == (True, "admitted")
    assert "different" in site.fails(
        *fire, moved, stdin='{"order": ["é/", 150, 0.500000000000000001]}'
    )


def test_a_rejected_item_fails_only_the_first_poll(site):
    fire = ("trigger", "fire", "--delivery-id", "one", "--config", site.fire_file("absent"))
    assert "absent" in site.fails(*fire, "-q")
    assert "Rejected before" in site.archon(*fire).stderr


def test_broken_settings_stop_a_drain_and_reject_nothing(site):
    site.workflow("echo", ECHO)
    config = site.fire_file("echo")
    settings = site.write(site.home / "config.yaml", "maxConcurrentRuns: [")
    assert "config.yaml" in site.fails("trigger", "fire", "--config", config)
    settings.unlink()
    site.archon("trigger", "drain", "--host", HOST)
    (run_id,) = site.wait_for_runs(1)
    assert site.json("trigger", "inspect", run_id[:8])["id"] == run_id
