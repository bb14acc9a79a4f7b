"""Order, conditions, retries, results and resuming."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from tests.support.manual import PROJECT


async def test_a_layer_runs_together_and_the_next_waits_for_all_of_it(shop):
    run = await shop.run("""
        nodes:
          - {id: last, bash: cat a b, depends_on: [a]}
          - {id: a, bash: "echo a > a; until [ -e started ]; do sleep .01; done"}
          - {id: b, bash: "touch started; until [ -e a ]; do sleep .01; done; sleep .1; echo b > b"}
    """)
    assert (run.status, run.ending.result) == ("completed", "a\nb")


async def test_a_chain_costs_one_commit_a_step(shop):
    nodes = [{"id": f"n{i}", "bash": ":", "depends_on": [f"n{i - 1}"][:i]} for i in range(20)]
    run = await shop.run(nodes)
    assert (run.status, run.commits) == ("completed", 20)


async def test_an_end_is_durable_while_a_sibling_still_runs(shop):
    run = shop.admit([{"id": "quick", "bash": ":"}, {"id": "slow", "bash": "sleep 600"}])
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run.go)
        while "quick" not in run.durable or run.durable["quick"].state != "completed":
            await trio.sleep(0.01)
        assert run.durable["slow"].state == "running"
        nursery.cancel_scope.cancel()
    assert run.error("slow") == "stopped"


@pytest.mark.parametrize(
    ("rule", "runs_after"),
    [
        ("all_success", {"ok"}),
        ("one_success", {"ok", "ok bad", "ok off", "ok blocked"}),
        ("none_failed_min_one_success", {"ok", "ok off"}),
        ("all_done", {"ok", "ok bad", "ok off", "ok blocked", "bad", "off"}),
    ],
)
async def test_trigger_rules(shop, rule, runs_after):
    cases = ["ok", "ok bad", "ok off", "ok blocked", "bad", "off"]
    run = await shop.run(
        [
            {"id": "ok", "bash": "echo 1"},
            {"id": "bad", "bash": "exit 1"},
            {"id": "off", "bash": ":", "depends_on": ["ok"], "when": "$ok.output == 2"},
            {"id": "blocked", "bash": ":", "depends_on": ["bad"]},
            *(
                {"id": f"on {case}", "bash": ":", "depends_on": case.split(), "trigger_rule": rule}
                for case in cases
            ),
        ]
    )
    assert {case for case in cases if run.states[f"on {case}"] == "completed"} == runs_after
    assert run.status == "failed"
    assert run.ending.error == "'bad' failed: bash exited with code 1"


@pytest.mark.parametrize(
    ("condition", "state"),
    [
        ("$a.output.word == 'x && y'", "completed"),
        ("$a.word != 'x && y'", "skipped"),
        ("$a.output.n == 1", "skipped"),
        ("$a.output.n == 1.0", "completed"),
        ("$a.output.n >= 1 && $a.output.size < 13", "completed"),
        ("$a.output.deep.on == true", "completed"),
        ("$a.output.n == 2 && $a.output.absent == 1 || $INPUTS.mode == ''", "completed"),
        ("$a.output.word > 1 || $a.output.n == 1.0", "skipped"),
        ("$a.output.absent == 1", "failed"),
        ("$a.output.deep == 'x'", "failed"),
    ],
)
async def test_conditions(shop, condition, state):
    run = await shop.run(f"""
        inputs: {{mode: {{}}}}
        nodes:
          - id: a
            bash: |
              echo '{{"word": "x && y", "n": 1.0, "size": "12px", "deep": {{"on": true}}}}'
          - {{id: b, bash: ":", depends_on: [a], when: "{condition}"}}
    """)
    assert run.states["b"] == state


async def test_a_run_in_which_nothing_ran_fails(shop):
    run = await shop.run([{"id": "a", "bash": ":", "when": "$INPUTS.x == 1"}], inputs={"x": 2})
    assert "Every node was skipped" in run.ending.error


async def test_references_to_skipped_and_failed_nodes(shop):
    after = {"depends_on": ["off", "bad"], "trigger_rule": "all_done"}
    fallback = {"v": {"from": "$off.output.x", "if_skipped": [1]}}
    run = await shop.run(
        [
            {"id": "off", "bash": ":", "when": "$INPUTS.x == 1"},
            {"id": "bad", "bash": "false"},
            {"id": "whole", "bash": "echo [$off.output]", **after},
            {"id": "field", "bash": "echo $off.output.x", **after},
            {"id": "broken", "bash": "echo $bad.output", **after},
            {"id": "fallback", "bash": 'echo "$INPUTS_V"', "with": fallback, **after},
            {"id": "bare", "bash": ":", "with": {"v": {"from": "$off.output"}}, **after},
        ],
        inputs={"x": 2},
    )
    assert (run.output("whole"), run.output("fallback")) == ("[]", "[1]")
    assert "did not run" in run.error("field")
    assert "the node failed" in run.error("broken")
    assert "if_skipped" in run.error("bare")


async def test_retry_doubles_its_delay_and_by_default_takes_any_failure_of_a_script(shop):
    run = await shop.run("""
        nodes:
          - {id: plain, bash: echo x >> plain; false, retry: {max_attempts: 2, on_error: transient}}
          - id: flaky
            bash: echo x >> flaky; [ $(wc -l < flaky) = 3 ]
            retry: {max_attempts: 5, delay_ms: 1000}
          - {id: slow, bash: sleep 600, timeout: 50, retry: {max_attempts: 1, delay_ms: 1000}}
          - {id: optional, bash: sleep 600, timeout: 50, on_timeout: skip}
    """)
    assert (len(shop.lines("plain")), len(shop.lines("flaky"))) == (1, 3)
    notes = [(row.step, row.content[-3:]) for row in run.rows if row.type == "note"]
    assert sorted(notes) == [("flaky", "1 s"), ("flaky", "2 s"), ("slow", "1 s")]
    assert run.error("slow") == "timed out after 50 ms"
    assert (run.states["flaky"], run.states["optional"]) == ("completed", "skipped")


async def test_cancel_stops_its_siblings(shop):
    run = await shop.run("""
        nodes:
          - {id: why, bash: echo no changes}
          - {id: slow, bash: sleep 600, depends_on: [why]}
          - {id: stop, cancel: "Nothing to do: $why.output", depends_on: [why]}
          - {id: never, bash: ":", depends_on: [stop]}
    """)
    assert (run.status, run.ending.error) == ("cancelled", "Nothing to do: no changes")
    assert "never" not in run.steps


async def test_output_format_returns_and_outcome(shop):
    body = """
        returns: judge
        outcome_field: ok
        nodes:
          - id: judge
            bash: echo "$INPUTS_SAY"
            output_type: verdict
            output_format:
              type: object
              required: [ok]
              properties: {ok: {type: boolean}, note: {type: string}}
          - {id: after, bash: 'echo "[$judge.output.note]"', depends_on: [judge]}
    """
    run = await shop.run(body, inputs={"say": '```json\n{"ok": false, "n": 1.10}\n```'})
    assert (run.status, run.ending.outcome) == ("completed", "failed")
    assert (run.ending.result, run.output("after")) == ('{"ok":false,"n":1.10}', "[]")
    copies = Path(run.run.artifacts_path, "nodes")
    assert (copies / "judge.md").read_text() == run.ending.result
    assert json.loads((copies / "judge.meta.json").read_text())["outputType"] == "verdict"
    assert run.steps["judge"].memo.output_type == "verdict"
    wrong = await shop.run(inputs={"say": '{"ok": 1}'})
    assert "at $.ok, 1 is not of type 'boolean'" in wrong.error("judge")


async def test_a_typed_output_is_not_written_through_a_link(shop):
    target = shop.write("precious", "keep")
    plant = f'mkdir "$ARTIFACTS_DIR/nodes"; ln -s {target} "$ARTIFACTS_DIR/nodes/a.md"; echo new'
    run = await shop.run([{"id": "a", "bash": plant, "output_type": "note"}])
    assert (run.status, target.read_text()) == ("completed", "keep")


async def test_variables_of_the_run_and_the_step(shop):
    run = await shop.run(
        """
        evidence_policy: {required: true}
        nodes:
          - {id: a, bash: 'echo [1]', output_type: note, output_format: {type: array}}
          - id: b
            depends_on: [a]
            bash: |
              test -d "$STATE_DIR" && test -d "$NODE_SCRATCH_DIR" || exit 1
              echo '$WORKFLOW_ID' "$ARGUMENTS" $DOCS_DIR
              cat "$TYPED_ARTIFACTS_FILE"; echo; cat "$NODE_OUTCOMES_FILE"
        """,
        message="$a.output",
    )
    first, typed, outcomes = run.output("b").split("\n")
    assert first == f"{run.run.id} $a.output docs/"
    assert json.loads(typed)["artifactsByType"]["note"][0]["path"] == "nodes/a.md"
    assert json.loads(outcomes)["nodes"][0]["output"] == [1]
    assert "requires evidence" in run.ending.error
    assert [path.name for path in Path(run.run.artifacts_path).iterdir()] == ["nodes"]


async def test_a_node_may_promise_to_leave_the_checkout_alone(shop):
    subprocess.run(["git", "init", "-q", shop.project], check=True)
    run = await shop.run("""
        nodes:
          - {id: reads, bash: ls, mutates_checkout: false}
          - {id: writes, bash: touch new, mutates_checkout: false, depends_on: [reads]}
    """)
    assert run.states["reads"] == "completed"
    assert "the checkout changed" in run.error("writes")


async def test_resume_repeats_only_what_failed_or_changed(shop):
    run = await shop.run("""
        nodes:
          - {id: once, bash: echo once >> ran}
          - {id: same, bash: echo same >> ran, always_run: true, depends_on: [once]}
          - {id: kept, bash: echo kept >> ran, depends_on: [same]}
          - {id: moves, bash: wc -l < ran, always_run: true, depends_on: [kept]}
          - {id: stale, bash: echo stale >> ran, depends_on: [moves]}
          - {id: breaks, bash: test -e fixed, depends_on: [stale]}
          - {id: after, bash: echo after >> ran, depends_on: [breaks]}
    """)
    assert (run.status, run.states["after"]) == ("failed", "skipped")
    shop.write("fixed", "")
    shop.workflow([{"id": "edited", "bash": "false"}])
    await run.go()
    assert run.status == "completed"
    assert shop.lines("ran") == ["once", "same", "kept", "stale", "same", "stale", "after"]


async def test_a_stopping_host_finishes_the_step_and_pauses(shop):
    run = shop.admit("""
        nodes:
          - id: a
            always_run: true
            bash: echo a >> ran; until [ -e go ]; do sleep .01; done
          - {id: b, bash: echo b >> ran, depends_on: [a]}
    """)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run.go)
        while not run.durable:
            await trio.sleep(0.01)
        run.stopping.set()
        shop.write("go", "")
    assert (run.pause.kind, run.states) == ("shutdown", {"a": "completed"})
    run.stopping = trio.Event()
    await run.go()
    assert (run.status, shop.lines("ran")) == ("completed", ["a", "b"])


def test_a_plain_workflow_imports_nothing_heavy(tmp_path):
    code = """if True:
        import pathlib, sys, trio
        from tests.support.engine import Workshop
        nodes = [{"id": "a", "bash": 'echo hi > "$ARTIFACTS_DIR/a"'}]
        assert trio.run(Workshop(pathlib.Path(sys.argv[1])).run, nodes).status == "completed"
        print({"jsonschema", "tree_sitter", "psutil", "rich", "httpx"} & set(sys.modules))
    """
    root = PROJECT
    done = subprocess.run([sys.executable, "-c", code, tmp_path], cwd=root, capture_output=True)
    assert done.stdout == b"set()\n", done.stderr


async def test_a_step_can_read_how_the_others_ended(shop):
    run = await shop.run("""
        nodes:
          - {id: text, bash: echo 1}
          - {id: bad, bash: exit 3, depends_on: [text]}
          - {id: report, bash: cat $NODE_OUTCOMES_FILE, depends_on: [bad], trigger_rule: all_done}
    """)
    assert json.loads(run.output("report")) == {
        "run_id": run.run.id,
        "first_failed_node": "bad",
        "nodes": [
            {"node_id": "text", "state": "completed"},
            {"node_id": "bad", "state": "failed", "error": run.error("bad")},
        ],
    }


async def test_a_named_outcome_is_no_verdict(shop):
    run = await shop.run("""
        returns: {node: a, outcome: how}
        nodes:
          - id: a
            bash: echo '{"how":"built"}'
            output_format: {required: [how], properties: {how: {enum: [built, blocked]}}}
    """)
    assert (run.ending.result, run.ending.outcome) == ('{"how":"built"}', None)


async def test_a_schema_whose_reference_leads_astray_fails_only_its_node(shop):
    schema = {"$ref": "#/type", "type": "integer"}
    run = await shop.run([{"id": "a", "bash": "echo 1", "output_format": schema}])
    assert "can't be checked" in run.error("a")
