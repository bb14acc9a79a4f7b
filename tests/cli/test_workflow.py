"""The language through the real command, the real journal and the real daemon."""

import json

from tests.support.site import until

BROKEN = """\
    nodes:
      - id: a
        bash: make
        depends_on: [b]
"""


def states(site, run_id):
    nodes = site.json("workflow", "get", run_id, "--verbose")["nodes"]
    return {node["nodeId"]: node["state"] for node in nodes}


def runs_of(site, name):
    runs = site.json("workflow", "runs", "--limit", 100)["runs"]
    return [run for run in runs if run["workflow_name"] == name]


def test_validate_reports_each_file_by_itself(site):
    site.workflow("good", "nodes: [{id: a, bash: make}]")
    site.workflow("boxed", "budget: {max_work_units: 1}\nnodes: [{id: a, bash: make}]")
    site.workflow("broken", BROKEN)
    site.write(".archon/workflows/garbled.yaml", "name: [")
    site.write(".archon/workflows/latin.yaml", "").write_bytes(b"name: caf\xe9")
    done = site.archon("validate", "workflows", check=False)
    assert done.returncode == 1
    assert ".archon/workflows/broken.yaml:6: error: node 'a': depends on unknown" in done.stdout
    report = site.json("validate", "workflows", check=False)
    assert report["summary"] == {"total": 5, "valid": 2, "errors": 3, "warnings": 1}
    assert site.json("validate", "workflows", "boxed")["results"][0]["valid"]
    assert "can't count work units" in site.fails("workflow", "run", "boxed")
    listing = site.json("workflow", "list")
    assert [workflow["name"] for workflow in listing["workflows"]] == ["boxed", "good"]
    assert len(listing["errors"]) == 3


def test_list_shows_inputs_and_keeps_text_harmless(site):
    site.write(
        ".archon/workflows/a.yaml",
        """
        name: ship
        description: "Ships\\e]0;title\\a it."
        inputs: {to: {required: true, description: Where.}, count: {default: 2}}
        nodes: [{id: a, bash: make}]
        """,
    )
    assert "Ships\\x1b]0;title\\x07 it." in site.archon("workflow", "list").stdout
    full = site.archon("workflow", "list", "--full").stdout
    assert "--input to=... (required)  Where." in full
    assert "--input count=... (default 2)" in full


def test_a_dry_run_follows_stubs_and_records_nothing(site):
    site.workflow(
        "triage",
        """
        nodes:
          - {id: kind, bash: touch ran}
          - {id: fix, prompt: Fix $ARGUMENTS, depends_on: [kind], when: $kind.output == 'bug'}
        """,
    )
    dry = ("workflow", "run", "triage", "it", "--dry-run")
    assert "Dry run completed" in site.archon(*dry).stdout
    site.archon(*dry, "--stubs-init", "stubs.yaml")
    stubs = site.project / "stubs.yaml"
    stubs.write_text(stubs.read_text().replace("stub", "bug", 1))
    trace = site.json(*dry, "--stubs", stubs)["trace"]
    assert (trace[1]["state"], trace[1]["resolvedText"]) == ("stubbed", "Fix it")
    assert not (site.project / "ran").exists()
    assert runs_of(site, "triage") == []


def test_values_are_utf_8_in_any_locale(site):
    site.workflow(
        "greet", "inputs: {to: {default: é}}\nnodes: [{id: a, bash: echo ü$INPUTS.to$CITY > out}]"
    )
    site.write(site.home / ".env", "CITY=Łódź")
    site.archon("workflow", "run", "greet", env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert (site.project / "out").read_bytes() == "üéŁódź\n".encode()


def test_a_failed_run_resumes_with_its_frozen_source(any_site):
    site = any_site
    site.workflow(
        "build",
        r"""
        nodes:
          - {id: once, bash: 'echo x >> ran; printf "a\0\377"; echo "$INPUTS_V" >&2'}
          - {id: long, bash: seq 20000}
          - {id: gate, bash: 'printf "no\0\377" >&2; test -e fixed', depends_on: [once, long]}
          - {id: last, bash: echo $long.output | wc -l; echo $INPUTS.v, depends_on: [gate]}
        """,
    )
    site.fails("workflow", "run", "build", "--input", "v=$(touch pwned)'")
    site.write("fixed", "")
    site.workflow("build", BROKEN)
    done = site.archon("workflow", "resume", runs_of(site, "build")[0]["id"])
    assert done.stdout.split(None, 1) == ["20000", "$(touch pwned)'\n"]
    assert (site.project / "ran").read_text() == "x\n"


def test_a_gate_in_a_childs_loop_outlives_the_daemon(site):
    site.workflow(
        "kid",
        """
        nodes:
          - id: rounds
            loop_group:
              max_iterations: 3
              until_bash: test $ask.output.decision = approve
              nodes:
                - {id: work, bash: echo $ARGUMENTS >> ran}
                - {id: ask, wait: {attention: Good?, form: approval}, depends_on: [work]}
        """,
    )
    site.workflow(
        "parent",
        """
        nodes:
          - {id: kid, workflow: kid, input: hello}
          - {id: nap, wait: {duration_ms: 50}, depends_on: [kid]}
          - {id: last, bash: echo $kid.output.text $nap.output.status >> ran, depends_on: [nap]}
        """,
    )
    daemon = site.serve()
    run_id = site.fire("parent")["runId"]
    site.wait_for(run_id, "paused")
    kid = runs_of(site, "kid")[0]["id"]
    site.json("workflow", "reject", kid)
    until(lambda: (site.project / "ran").read_text() == "hello\n" * 2)
    site.wait_for(run_id, "paused")
    daemon.kill()
    site.serve()
    site.json("workflow", "approve", kid, "fine")
    site.wait_for(run_id, "completed")
    assert (site.project / "ran").read_text() == "hello\nhello\nfine satisfied\n"
    assert set(states(site, kid)) == {"rounds", "rounds.work", "rounds.ask"}


def test_fan_out_children_are_runs_and_only_the_failed_are_driven_again(site):
    site.workflow(
        "item",
        """
        mutates_checkout: false
        nodes: [{id: a, bash: 'echo $ARGUMENTS >> ran; [ $ARGUMENTS != 3 -o -e fixed ] && echo ok'}]
        """,
    )
    site.workflow(
        "all", "nodes: [{id: all, workflow: item, fan_out: {items: [1, 2, 3], join: all_success}}]"
    )
    assert "1 of 3 items failed" in site.fails("workflow", "run", "all")
    site.write("fixed", "")
    done = site.archon("workflow", "resume", runs_of(site, "all")[0]["id"])
    assert json.loads(done.stdout) == ["ok"] * 3
    assert sorted((site.project / "ran").read_text().split()) == ["1", "2", "3", "3"]
    assert [run["status"] for run in runs_of(site, "item")] == ["completed"] * 3


def test_a_cancel_node_takes_running_children_with_it(site):
    site.workflow("slow", "nodes: [{id: a, bash: touch started; sleep 600}]")
    site.workflow(
        "stop",
        """
        nodes:
          - {id: wait, bash: "until [ -e started ]; do sleep .01; done"}
          - {id: stop, cancel: Enough, depends_on: [wait]}
        """,
    )
    site.workflow("both", "nodes: [{id: slow, workflow: slow}, {id: stop, include: stop}]")
    done = site.archon("workflow", "run", "both", check=False)
    assert "Enough" in done.stderr
    assert [run["status"] for run in site.json("workflow", "runs")["runs"]] == ["cancelled"] * 2
    assert not site.processes()
