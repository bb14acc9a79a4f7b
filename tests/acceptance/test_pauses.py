"""Slots across pauses, and the commands that answer."""

import pytest

from tests.support.site import HOST, until

GATED = """
    mutates_checkout: false
    nodes:
      - {id: before, bash: echo before >> order}
      - {id: gate, depends_on: [before], approval: {message: "Ship it?"}}
      - {id: after, depends_on: [gate], bash: 'echo "after $WORKFLOW_ID" >> order'}
    """


def pause(site, workflow="gated", **keys):
    run_id = site.fire(workflow, **keys)["requestId"]
    site.wait_for(run_id, "paused")
    return run_id


def test_an_approved_run_continues_ahead_of_the_queue_across_a_restart(any_site, held):
    site, work = any_site, held(any_site)
    site.workflow("gated", GATED)
    site.workflow("next", "mutates_checkout: false\nnodes: [{id: a, bash: echo next >> order}]")
    daemon = site.serve()
    gated = pause(site)
    holder = site.fire("held", detach=True)["runId"]
    queued = site.fire("next")["requestId"]
    assert daemon.stop() == 0

    site.serve()
    assert site.json("workflow", "approve", gated)["resumable"]
    assert site.status_of(gated) == "paused"
    work.release(holder)
    site.wait_for(queued, "completed")
    assert (site.project / "order").read_text() == f"before\nafter {gated}\nnext\n"


def test_waiters_take_slots_in_the_order_of_first_refusal(site, held):
    work = held(site)
    site.workflow("gated", GATED)
    first, second = pause(site), pause(site)
    holder = site.fire("held")["runId"]
    for run_id in (second, first):
        assert "waiting_for_capacity" in site.archon("workflow", "approve", run_id).stdout
    outcomes = site.json("workflow", "wake")["outcomes"]
    assert [(each["runId"], each["kind"]) for each in outcomes] == [
        (second, "waiting_for_capacity"),
        (first, "waiting_for_capacity"),
    ]

    work.release(holder)
    site.wait_for(holder, "completed")
    assert site.fire("held")["blocker"] == {"kind": "run", "id": second}
    assert site.archon("workflow", "resume", first, check=False).returncode == 1
    assert site.json("workflow", "wake")["outcomes"][0] == {
        "runId": second,
        "kind": "accepted",
        "status": "completed",
    }
    site.archon("workflow", "resume", first)
    assert site.status_of(first) == "completed"


def test_a_paused_run_keeps_its_checkout(site):
    site.workflow("gated", GATED.replace("mutates_checkout: false", ""))
    paused = pause(site)
    waiting = site.fire("gated")
    assert waiting["blocker"] == {"kind": "run", "id": paused}

    assert site.json("workflow", "reject", paused, "--reason", "no")["cancelled"]
    site.archon("trigger", "drain", "--host", HOST)
    site.wait_for(waiting["requestId"], "paused")


def test_a_parent_blocked_on_a_child_keeps_its_slot(site, held):
    held(site).release()
    site.workflow("gated", GATED)
    site.workflow("parent", "mutates_checkout: false\nnodes: [{id: sub, workflow: gated}]")
    site.serve()
    parent = pause(site, "parent")
    waiting = site.fire("held")
    assert waiting["blocker"] == {"kind": "run", "id": parent}

    (question,) = site.json("workflow", "attention", parent)["items"]
    assert question["run"]["workflow"] == "gated"
    site.json("workflow", "approve", parent, "--occurrence", question["run"]["occurrence"])
    site.wait_for(parent, "completed")
    site.wait_for(waiting["requestId"], "completed")


@pytest.mark.parametrize("daemon", [False, True])
def test_stale_wrong_and_repeated_answers_are_refused(site, daemon):
    site.workflow(
        "asks",
        """
        nodes:
          - id: pick
            wait:
              attention: Which?
              form: multi_select
              options: [{id: red}, {id: blue}]
              labels: {team: paint}
          - {id: then, depends_on: [pick], wait: {attention: "Anything else?"}}
          - {id: show, depends_on: [then], bash: echo $pick.output.decisions $then.output.text}
        """,
    )
    if daemon:
        site.serve()
    assert "Which?" in site.archon("workflow", "run", "asks").stderr
    assert site.json("workflow", "attention", "--label", "team=other")["items"] == []
    (question,) = site.json("workflow", "attention", "--label", "team=paint")["items"]
    run_id = question["run"]["id"]
    answer = ("workflow", "answer", run_id, "--occurrence", question["run"]["occurrence"])

    assert "red, blue" in site.fails(*answer, "--choose", "green")
    assert "needs a choice" in site.fails(*answer)
    assert "waits for an answer" in site.fails("workflow", "resume", run_id)
    site.archon(*answer, "--choose", "blue", "--choose", "red")
    assert "no longer open" in site.fails(*answer, "--choose", "red")
    assert site.archon("workflow", "approve", run_id, "done").stdout == '["blue","red"] done\n'


def test_a_foreground_run_stays_through_waits_and_keeps_its_environment(site):
    site.workflow(
        "waits",
        """
        nodes:
          - {id: nap, wait: {duration_ms: 50}}
          - {id: hear, depends_on: [nap], wait: {event: built, deadline_ms: 600000}}
          - {id: show, depends_on: [hear], bash: echo $MINE $hear.output.payload}
        """,
    )
    site.serve()
    command = site.spawn("workflow", "run", "waits", "-q", env={"MINE": "mine"})
    ((run_id,),) = until(lambda: site.sql("SELECT id FROM runs WHERE awaited_event = 'built'"))
    assert site.archon("workflow", "wait", run_id, "--timeout", 0, check=False).returncode == 3
    assert "not waiting" in site.fails("workflow", "signal", run_id, "--event", "other")
    assert site.json("workflow", "signal", run_id, "--event", "built", "--data", "[1]")["signaled"]
    assert command.communicate()[0] == "mine [1]\n"


def test_the_daemon_continues_a_timer_whose_holder_died(site):
    site.workflow("nap", "nodes: [{id: nap, wait: {duration_ms: 1000}}]")
    command = site.spawn("workflow", "run", "nap")
    until(lambda: site.home.exists() and "‖" in command.stdout.readline())
    until(lambda: site.sql("SELECT id FROM runs WHERE status <> 'running'"))
    command.kill()
    command.communicate()
    site.serve(host=None)
    site.wait_for_runs(1)


def test_a_failed_run_resumes_behind_the_queue_without_repeating_steps(site, held):
    work = held(site)
    site.workflow(
        "flaky",
        """
        mutates_checkout: false
        nodes:
          - {id: once, bash: echo once >> order}
          - {id: check, depends_on: [once], bash: test -e fixed}
        """,
    )
    failed = site.fire("flaky")["runId"]
    site.wait_for(failed, "failed")
    site.write("fixed", "")
    holder = site.fire("held")["runId"]
    assert holder in site.fails("workflow", "resume", failed)

    work.release()
    site.wait_for(holder, "completed")
    assert site.json("workflow", "run", "flaky", "--resume", "--detach")["runId"] == failed
    site.wait_for(failed, "completed")
    assert (site.project / "order").read_text() == "once\n"


def test_a_watcher_is_not_held_up_by_a_long_run(site):
    slow = GATED.replace("'echo \"after $WORKFLOW_ID\" >> order'", "sleep 600")
    site.workflow("slow", slow)
    site.workflow("gated", GATED)
    first, second = pause(site, "slow"), pause(site, resource="other")
    site.json("workflow", "approve", first)
    site.spawn("workflow", "wake", "--watch")
    site.wait_for(first, "running")
    site.json("workflow", "approve", second)
    site.wait_for(second, "completed")


def test_an_answer_to_a_parent_must_say_which_of_its_children_it_is_for(site):
    shares = "mutates_checkout: false\nnodes:"
    site.workflow("child", f"{shares} [{{id: ask, approval: {{message: Ship}}}}]")
    each = "{id: each, depends_on: [all], workflow: child, fan_out: {items: $all.output}}"
    site.workflow("parent", f"{shares} [{{id: all, bash: 'echo [1,2]'}}, {each}]")
    parent = site.json("workflow", "run", "parent")["runId"]
    first, second = (item["run"] for item in site.json("workflow", "attention")["items"])

    assert "Several child runs ask" in site.fails("workflow", "approve", parent)
    site.archon("workflow", "approve", parent, "--occurrence", second["occurrence"])
    assert [site.status_of(run["id"]) for run in (first, second)] == ["paused", "completed"]
    site.archon("workflow", "approve", parent)
    assert site.status_of(parent) == "completed"
