"""A turn outlives the daemon, and so does the watch on its guards."""

import json

import pytest

from tests.support.programs import need
from tests.support.repository import git, repository
from tests.support.site import until


def leave_a_turn(site, script, then="sleep 600", **agents):
    """Give the run, whose agent goes on with `script` after the daemon has stopped."""
    need("bwrap")
    settings = {"providers": {"shell": {"command": ["bash"]}}, "assistant": "shell"}
    site.write(site.home / "config.yaml", json.dumps(settings | {"agents": agents}))
    prompt = f"[ -e begun ] && exec echo Retried; touch begun; {script}; {then}"
    node = {"id": "ask", "prompt": prompt, "retry": {"max_attempts": 1, "delay_ms": 1000}}
    site.workflow("job", f"nodes: {json.dumps([node])}")
    daemon = site.serve()
    run_id = site.fire("job")["requestId"]
    until((site.project / "begun").exists)
    daemon.stop()
    return run_id


@pytest.mark.parametrize("network", ["public", "open"])
def test_what_it_writes_after_a_lapse_is_put_back_at_once(site, network):
    repository(site.project)
    hook = site.write("pre-commit", "# old")
    (site.project / ".git/hooks/pre-commit").symlink_to(hook)
    plant = "until echo planted >> pre-commit; do sleep 0.02; done 2>&-"
    run_id = leave_a_turn(site, plant, network=network)

    site.write("saved", "# new").replace(hook)
    until(lambda: not site.keepers(), what="the keeper to exit with its last step")
    (new,) = site.project.glob("pre-commit.untrusted-*/files")
    assert hook.read_text() == "# old" and new.read_text().startswith("# new")

    new.replace(hook)
    site.serve()
    error = site.wait_for(run_id, "failed")["metadata"]["error"]
    assert f"{hook} was replaced" in error and str(new) in error
    assert hook.read_text().startswith("# new")


def test_it_is_stopped_once_a_submodule_is_staged_and_retried_later(site):
    repository(site.project)
    run_id = leave_a_turn(site, "true")
    library = repository(site.folder / "library")
    git(site.project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    until(lambda: not site.keepers(), what="the keeper to exit with its last step")
    site.serve()
    site.wait_for(run_id, "completed")
    assert "A submodule was staged" in str(site.log_of(run_id))
    assert git(site.project / "lib", "status", "-sb") == "## main...origin/main"


def test_what_the_operator_makes_after_it_has_ended_is_left_alone(site):
    project = repository(site.project)
    plant = "git init -q own; git -C own config a.b planted; until [ -e go ]; do sleep 0.02; done"
    run_id = leave_a_turn(site, plant, then="echo Done")
    (project / "go").touch()
    until(lambda: not site.keepers(), what="the keeper to exit with its last step")
    git(repository(project / "lib"), "config", "a.b", "mine")
    variables = site.write("app/.archon/.env", "A=b")
    (project / "own").rename(project / "renamed")
    site.serve()
    site.wait_for(run_id, "completed")
    assert git(project / "lib", "config", "a.b") == "mine" and variables.exists()
    assert "planted" not in (project / "renamed/.git/config").read_text()
    assert "renamed: The git setting a.b was not kept" in str(site.log_of(run_id))
