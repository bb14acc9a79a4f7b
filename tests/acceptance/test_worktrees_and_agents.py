"""Worktrees, variables and agents, through the real command and daemon."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.model_api import ModelApi
from tests.support.programs import need
from tests.support.repository import git, repository
from tests.support.site import until

ASK = "nodes: [{id: ask, prompt: Hello}]"
TWO_NODES = """
nodes:
  - id: where
    prompt: Name a city.
    output_format:
      type: object
      properties: {city: {type: string}, note: {type: string}}
      required: [city]
  - id: size
    depends_on: [where]
    prompt: How many live in $where.output.city?
    output_format:
      type: object
      properties: {people: {type: integer}}
      required: [people]
"""


def configure(site, **settings):
    site.write(site.home / "config.yaml", json.dumps(settings))


def latest_run(site):
    return site.json("workflow", "get", site.json("workflow", "runs")["runs"][0]["id"], "--verbose")


def states(site):
    found = site.json("isolation", "list")["worktrees"]
    return {each["branch"].removeprefix("archon/task-"): each["state"] for each in found}


@pytest.mark.parametrize("program", ["claude", "codex"])
def test_the_real_program_completes_two_nodes_with_structured_output(site, program):
    repository(site.project)
    site.workflow("census", f"provider: {program}{TWO_NODES}")
    with ModelApi() as api:
        site.env |= api.environment(site.folder, program)
        api.script = [{"city": "Oslo"}, {"people": 717710}]
        site.archon("workflow", "run", "census", "--model", f"large={program}/unused")
    run = latest_run(site)
    assert run["status"] == "completed" and "/worktrees/" in run["working_path"]
    outputs = [json.loads(node["outputPreview"]) for node in run["nodes"]]
    assert outputs == [{"city": "Oslo"}, {"people": 717710}]
    conversation = json.dumps(api.requests[1])
    assert "How many live in Oslo?" in conversation and "Name a city." in conversation
    costs = [cost for (cost,) in site.sql("SELECT cost_usd FROM steps")]
    assert all(costs) if program == "claude" else not any(costs)


def test_a_daemons_agent_has_its_users_key_and_no_way_to_the_daemon(site):
    need("bwrap")
    repository(site.project)
    configure(
        site, providers={"shell": {"command": ["bash"]}}, agents={"readable": [str(site.folder)]}
    )
    site.workflow(
        "look",
        """
        provider: shell
        nodes:
          - id: look
            prompt: echo "$MODEL_KEY ${ORDER_SIGNING_SECRET-none}" $(ls $ARCHON_HOME)
        """,
    )
    site.source(site.binding("look", isolation={"kind": "worktree"}))
    site.write(site.home / "users" / f"{site.user_id}.env", "MODEL_KEY=dummy").chmod(0o600)
    site.serve().deliver()
    site.wait_for_runs(1)
    assert site.sql("SELECT output FROM steps") == [("${MODEL_KEY} none workspaces",)]


def test_a_confined_agent_reads_its_packs_files(site):
    need("bwrap")
    configure(site, assistant="shell", providers={"shell": {"command": ["bash"]}})
    site.write(".archon/workflows/pack/.shared/scripts/note.py", "# heron")
    site.write(
        ".archon/workflows/pack/read/read.yaml",
        "name: read\ndescription: Reads.\nnodes: [{id: a, prompt: grep -rhx '# heron' $PACK_DIR}]",
    )
    site.archon("workflow", "run", "read")
    assert site.sql("SELECT output FROM steps") == [("# heron",)]


def test_cancel_ends_a_confined_agent(site):
    need("bwrap")
    configure(site, assistant="shell", providers={"shell": {"command": ["bash"]}})
    site.workflow("hang", "nodes: [{id: hang, prompt: 'setsid sleep 600 & sleep 600'}]")
    site.serve()
    run_id = site.fire("hang")["runId"]
    until(lambda: len(site.processes("sleep")) == 2)
    site.archon("workflow", "cancel", run_id)
    site.wait_for(run_id, "cancelled")
    assert not site.processes("sleep")


def test_a_missing_program_warns_in_validate_and_refuses_the_run(site):
    configure(site, assistant="mine", providers={"mine": {"command": ["no-such-agent"]}})
    site.workflow("ask", "nodes: [{id: first, bash: touch began}, {id: ask, prompt: Hello}]")
    assert "no-such-agent" in site.archon("validate", "workflows").stdout
    assert "no-such-agent" in site.fails("workflow", "run", "ask")
    assert not (site.project / "began").exists()


def test_a_model_is_rebound_for_one_run(site):
    say = {"command": ["echo"], "modelFlag": "model"}
    configure(site, providers={"say": say}, agents={"confine": False})
    site.workflow("ask", f"model: large\n{ASK}")
    site.archon("workflow", "run", "ask", "--model", "large=say/vendor/big")
    assert site.sql("SELECT output FROM steps") == [("model vendor/big",)]
    assert "large=claude/opus" in site.fails("workflow", "run", "ask", "--model", "huge=opus")


def test_a_daemon_outlasts_a_broken_config(site):
    site.workflow("say", "nodes: [{id: say, bash: echo $WORD}]")
    configure(site, env={"WORD": "kept"})
    site.source(site.binding("say"))
    daemon = site.serve()
    site.write(site.home / "config.yaml", "env: [")
    daemon.deliver()
    site.wait_for_runs(1)
    assert site.sql("SELECT output FROM steps") == [("kept",)]
    assert len(daemon.events("settings_broken")) == 1


@pytest.mark.parametrize("daemon", [False, True])
def test_cleanup_removes_only_what_is_done_with(any_site, daemon):
    site = any_site
    repository(site.project)
    site.workflow("do", 'nodes: [{id: do, bash: eval "$ARGUMENTS", runs_values: true}]')
    site.workflow("gate", "nodes: [{id: gate, approval: {message: Go on}}]")
    if daemon:
        site.serve()
    work = {"idle": "true", "dirty": "touch new", "ahead": "git commit --allow-empty -m Work"}
    for branch, command in work.items():
        site.archon("workflow", "run", "do", command, "--branch", branch)
    site.archon("workflow", "run", "gate", "--branch", "live")
    held = {"dirty": "uncommitted", "ahead": "unmerged", "live": "in_use"}
    assert "Removed" not in site.archon("isolation", "cleanup").stdout
    assert site.archon("isolation", "cleanup", "0", "--dry-run").stdout.count("Would remove") == 1
    assert states(site) == held | {"idle": "merged"}
    git(site.project, "merge", "-q", "archon/task-ahead")
    assert site.archon("isolation", "cleanup", "--merged").stdout.count("Removed") == 2
    assert states(site) == {"dirty": "uncommitted", "live": "in_use"}


def test_a_damaged_worktree_is_reported_and_a_lost_project_passed_over(site):
    repository(site.project)
    site.workflow("do", "nodes: [{id: do, bash: 'true'}]")
    site.archon("workflow", "run", "do", "--branch", "broken")
    Path(latest_run(site)["working_path"], ".git").write_text("nonsense")
    assert "git status failed" in site.fails("isolation", "cleanup", "--merged")
    shutil.rmtree(site.project / ".git")
    assert states(site) == {}
