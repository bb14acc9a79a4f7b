"""A run by hand says what its worktree lacks."""

from tests.support.repository import git

NODES = "nodes: [{id: a, bash: 'true'}]"


def test_a_run_by_hand_names_what_a_trigger_would_have(site):
    def remarks(*words):
        return site.archon("workflow", "run", *words).stderr

    def commit():
        git(site.project, "add", ".gitignore")
        git(site.project, "-c", "user.name=a", "-c", "user.email=a@a", "commit", "-qm", "Ignore")

    site.workflow("plain", NODES)
    site.workflow("apart", f"worktree: {{enabled: true}}\n{NODES}")
    site.write(
        site.project / ".archon/config.yaml", "worktree: {baseBranch: main, copyFiles: [key]}"
    )
    git(site.project, "init", "-qb", "main")
    site.write(site.project / ".gitignore", "key\n")
    site.write(site.project / "key", "")
    commit()
    assert "lacks" not in remarks("plain")

    git(site.project, "checkout", "-qb", "feature")
    site.write(site.project / ".gitignore", "key\n.env\n")
    commit()
    for name in ".env", "draft.txt":
        site.write(site.project / name, "")
    assert (
        "lacks this folder's:\n- uncommitted changes (draft.txt)\n- ignored files (.env)\n"
        "- commits that are not on main (1)\nA trigger's run works in the folder itself. "
        "To do the same, add --no-worktree."
    ) in remarks("plain")
    assert "lacks" not in remarks("plain", "--no-worktree") + remarks("apart")
