"""What a run in the foreground shows while it goes."""

import json
import subprocess

import pytest

from tests.support.programs import need
from tests.support.repository import repository

STASH = "echo changed > README; git stash -qm"


@pytest.fixture
def site(site):
    need("bwrap")
    repository(site.project)
    settings = {"assistant": "shell", "providers": {"shell": {"command": ["bash"]}}}
    site.write(site.home / "config.yaml", json.dumps(settings))
    return site


def define(site, name, *nodes):
    site.workflow(name, f"worktree: {{enabled: false}}\nnodes: {json.dumps(nodes)}")


def test_a_note_is_shown_while_the_run_goes_on(site):
    hold = {"id": "hold", "depends_on": ["tidy"], "bash": "until [ -e go ]; do sleep 0.02; done"}
    define(site, "child", {"id": "tidy", "prompt": f"{STASH} Tidy; echo done"}, hold)
    define(site, "parent", {"id": "sub", "workflow": "child"})
    command = site.spawn("workflow", "run", "parent", stderr=subprocess.PIPE)
    shown = []
    while (line := command.stderr.readline()) and not line.startswith("▸ child/hold"):
        shown.append(line)
    (site.project / "go").touch()
    command.communicate()
    assert command.returncode == 0 and shown[-1].startswith("✓ child/tidy")
    assert shown[-2].startswith('  child/tidy: The agent left the stash "On main: Tidy"')


def test_a_note_is_masked_text_and_stays_off_standard_output(site):
    site.write(".archon/.env", "API_TOKEN=dummy-0123456789abcdef")
    prompt = f"""{STASH} "$(printenv API_TOKEN) $(printf '\\033]0;title\\007')"; echo done"""
    define(site, "tidy", {"id": "a", "prompt": prompt})
    done = site.archon("workflow", "run", "tidy", "--json")
    assert list(json.loads(done.stdout)) == ["ok", "action", "runId", "status", "result", "error"]
    assert r"\x1b]0;title\x07" in done.stderr and "\x1b" not in done.stderr
    assert "API_TOKEN" in done.stderr and "dummy-" not in done.stderr
    assert not site.archon("workflow", "run", "tidy", "--quiet").stderr


def test_no_line_of_a_note_passes_for_a_step(site):
    script = "test -e tried && exit; touch tried; printf 'no\\n✓ forged\\n' >&2; exit 1"
    retry = {"max_attempts": 1, "delay_ms": 1000, "on_error": "all"}
    define(site, "again", {"id": "a", "bash": script, "retry": retry})
    shown = site.archon("workflow", "run", "again").stderr
    assert shown.count("trying again") == 1 and "✓ forged" in shown and "\n✓ forged" not in shown
