"""A sender's text, from a signed delivery to a step, through the real command and daemon."""

import json
import tomllib

from tests.support.repository import repository
from tests.support.site import until
from tests.support.triggers import define_hook, ran

HOSTILE = "a[$(touch pwned)]"


def test_a_delivery_is_never_code(site):
    site.serve()
    compare = '[[ $INPUTS_N -gt 5 ]] && echo "$ARGUMENTS" >> ran'
    keys = "--map", "n=/n", "--message", "/text", "--overlap", "queue"
    hook = define_hook(site, "job", *keys, "--finally", 'eval "echo $INPUTS_N"', run=compare)
    assert [each.partition(", where")[0] for each in hook["warnings"]] == [
        "`run`: line 1: $INPUTS_N reaches arithmetic",
        "`finally`: line 1: $INPUTS_N reaches code that eval runs",
    ]

    def send(n, text):
        body = site.write("body.json", json.dumps({"n": n, "text": text}))
        site.archon("trigger", "send", "job", "--body", body)

    send(HOSTILE, "first")
    send(7, HOSTILE)
    assert ran(site, 1) == [HOSTILE]
    ((error,),) = site.sql("SELECT error FROM steps WHERE error IS NOT NULL")
    assert f"only a number will pass, and it is {HOSTILE!r}" in error and "runs_values" in error
    site.archon(
        "trigger", "fire", "job", "--message=by hand", "--inputs", site.write("n", '{"n": 6}')
    )
    assert ran(site, 2) == [HOSTILE, "by hand"]

    meant = site.json("trigger", "set", "job", "--runs-values", "--run", "true")["triggers"][0]
    assert not meant["warnings"]
    send("$(touch meant)", "")
    until((site.project / "meant").exists, what="`finally` to run the value")
    assert not (site.project / "pwned").exists()


def test_a_workflow_with_agents_gets_a_worktree_in_a_repository(site):
    site.workflow("fix", "inputs: {n: {type: integer, required: true}}\nnodes: [{id: a, bash: a}]")
    site.workflow("ask", "nodes: [{id: a, prompt: $ARGUMENTS}]")
    site.workflow("here", "worktree: {enabled: false}\nnodes: [{id: a, prompt: Go}]")

    def define(name, workflow, *options):
        site.archon("trigger", "set", name, "--workflow", workflow, "--every=1w", *options)

    define("outside", "ask")
    repository(site.project)
    define("agents", "ask", "--message", "/time")
    define("steps", "fix", "--map", "n=/missed", "--enable")
    define("refused", "here")
    define("chosen", "ask", "--in-place")
    bindings = tomllib.loads((site.home / "triggers.toml").read_text())["bindings"]
    kinds = {each["name"]: each["isolation"]["kind"] for each in bindings if "isolation" in each}
    assert kinds == {"agents": "worktree", "chosen": "in-place"}
    assert "message: the event has no '/a'" in site.fails(
        "trigger", "set", "agents", "--message=/a"
    )
    assert "bundles none of Archon's" in site.fails("workflow", "run", "archon-fix-github-issue")
