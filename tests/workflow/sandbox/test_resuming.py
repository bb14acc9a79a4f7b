"""A run that the sandbox has failed pushes nothing wrong when it is resumed."""

import json

from tests.support.programs import need
from tests.support.repository import commit, git, repository
from tests.support.site import until
from tests.workflow.sandbox.following import follow


def test_neither_a_revert_nor_another_branch_is_pushed(site):
    need("bwrap")
    project, origin, other = repository(site.project), site.folder / "origin", site.folder / "other"
    settings = {"providers": {"shell": {"command": ["bash"]}}, "assistant": "shell"}
    site.write(site.home / "config.yaml", json.dumps(settings))
    prompt = """touch begun; until [ -e go ]; do sleep 0.02; done
        git add -A; git commit -qm Mine; git pull -q --rebase origin main; echo Done"""
    push = {"id": "push", "depends_on": ["ask"], "bash": "git push -q origin HEAD"}
    site.workflow("job", f"nodes: {json.dumps([{'id': 'ask', 'prompt': prompt}, push])}")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Set up")
    git(site.folder, "clone", "-q", "--bare", project, origin)
    git(project, "remote", "add", "origin", origin)
    git(project, "worktree", "add", "-qd", other)
    commit(other, ".archon/commands/theirs.md")
    git(other, "push", "-q", "origin", "HEAD:main")

    with site.spawn("workflow", "run", "job", "--no-worktree") as running:
        until((project / "begun").exists)
        git(project, "switch", "-qc", "private")
        (project / "go").touch()
        assert "switched from main to private" in running.communicate()[0]
    ((run_id,),) = site.sql("SELECT id FROM runs")
    follow(site.fails("workflow", "resume", run_id), "go back with ")
    follow(site.fails("workflow", "resume", run_id), then=" accepts it")
    site.archon("workflow", "resume", run_id)
    assert git(origin, "branch") == "* main"
    assert {"go", ".archon/commands/theirs.md"} < set(git(origin, "ls-tree", "-r", "main").split())
