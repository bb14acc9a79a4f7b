import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from archond.config.home import Home
from archond.system import control_socket
from tests.support.site import HOST, until

LONG_AGO = "2001-01-01T00:00:00.000Z"


def retain(site, limits):
    site.write(site.home / "triggers.toml", f'host = "{HOST}"\n[retention]\n{limits}\n')


def age_everything(site):
    site.sql("UPDATE receipts SET received_at = :then RETURNING id", then=LONG_AGO)
    site.sql(
        "UPDATE runs SET completed_at = :then WHERE completed_at IS NOT NULL RETURNING id",
        then=LONG_AGO,
    )


def files_of(site, run_id):
    return list(site.home.rglob(f"*{run_id}*"))


def disk_use(folder):
    used = subprocess.run(["du", "-sk", folder], capture_output=True, text=True).stdout
    return int(used.split()[0]) * 1024


def test_disk_use_falls_while_the_daemon_is_up(site, held):
    """Each run leaves over 50 KB. ARCHON_TEST_SIZE sets their number."""
    count = int(os.environ.get("ARCHON_TEST_SIZE", 200))
    site.workflow(
        "bulky",
        """
        mutates_checkout: false
        nodes:
          - id: only
            bash: printf '%25000s' "$WORKFLOW_ID" | tee "$ARTIFACTS_DIR/copy"
        """,
    )
    runs = held(site)
    site.source(site.binding("bulky", capacity=4))
    daemon = site.serve()
    live = site.fire("held", resource="other")["requestId"]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda n: daemon.deliver(delivery_id=f"d{n}"), range(count))
        assert {answer.status_code for answer in answers} == {200}
    until(lambda: len(daemon.events("run_ended")) == count, within=count)
    newest = site.sql(
        "SELECT id FROM runs WHERE status = 'completed' ORDER BY completed_at DESC, seq DESC"
    )[:10]
    site.sql("PRAGMA wal_checkpoint(PASSIVE)")
    journal = site.home / "archond.db"
    before, journal_before = disk_use(site.home), journal.stat().st_size

    retain(site, "keep_runs = 10")
    (pruned,) = until(lambda: daemon.events("pruned"), within=count)
    after = disk_use(site.home)
    print(f"\n{count} runs: {before / 1e6:.1f} MB, and {after / 1e6:.1f} MB after pruning")
    assert pruned["runs"] == count - 10
    assert after < before / 5 and journal.stat().st_size < journal_before / 3
    assert set(site.sql("SELECT id FROM runs")) == {*newest, (live,)}

    assert daemon.deliver(delivery_id="d0").status_code == 200
    assert site.sql("SELECT count(*) FROM receipts WHERE delivery_id = 'd0'") == [(0,)]
    runs.release()
    site.wait_for(live, "completed")
    assert site.json("status")["runs"] == {"completed": 11}


def test_old_history_goes_and_what_lives_or_waits_stays(any_site, quick, gated):
    site = any_site
    site.workflow("parent", "nodes: [{id: call, workflow: quick}]")
    site.workflow("broken", "nodes: [{id: only, bash: exit 1}]")
    site.workflow("later", "nodes: [{id: only, bash: echo as captured}]")
    parent = site.fire("parent")["runId"]
    site.wait_for(parent, "completed")
    failed = site.fire("broken")["runId"]
    site.wait_for(failed, "failed")
    gate = site.fire("gated")["runId"]
    site.wait_for(gate, "paused")
    site.workflow("holder", "nodes: [{id: gate, approval: {message: Hold}}]")
    holder = site.fire("holder")["runId"]
    site.wait_for(holder, "paused")
    waiting = site.fire("later")
    assert waiting["status"] == "queued"
    site.workflow("later", "nodes: [{id: only, bash: echo as edited}]")
    ((child,),) = site.sql("SELECT id FROM runs WHERE parent_id IS NOT NULL")
    age_everything(site)
    site.archon("workflow", "run", "quick", "--no-worktree")

    assert "Nothing is deleted" in site.archon("prune").stdout
    retain(site, "days = 90")
    foreseen = site.json("prune", "--dry-run")
    assert (foreseen["runs"], foreseen["receipts"], foreseen["sources"]) == (3, 2, 2)
    assert all(files_of(site, run_id) for run_id in (parent, child, failed))
    assert site.json("prune") == foreseen | {"dryRun": False}
    assert not any(files_of(site, run_id) for run_id in (parent, child, failed))
    assert site.json("status", check=False)["runs"] == {"paused": 2, "completed": 1}
    assert site.json("prune")["runs"] == 0

    site.serve()
    for run_id in (gate, holder):
        site.archon("workflow", "approve", run_id)
    site.wait_for(gate, "completed")
    site.wait_for(waiting["requestId"], "completed")
    assert site.sql("SELECT result FROM runs WHERE workflow_name = 'later'") == [("as captured",)]


def test_a_broken_file_deletes_nothing(quick):
    quick.archon("workflow", "run", "quick")
    retain(quick, "keep_runs = 0\ndays = ")
    assert "triggers.toml" in quick.fails("prune")
    assert len(quick.wait_for_runs(1)) == 1


def test_a_clean_worktree_goes_and_unmerged_work_stays(site):
    git = ["git", "-c", "user.name=T", "-c", "user.email=t@example.org"]
    site.workflow("clean", "nodes: [{id: only, bash: 'true'}]")
    site.workflow("dirty", "nodes: [{id: only, bash: echo precious > work}]")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        subprocess.run([*git, *command], cwd=site.project, env=site.env, check=True)
    for name in ("clean", "dirty"):
        site.archon("workflow", "run", name, "--branch", name)
    retain(site, "keep_runs = 0")
    (removed,) = site.json("prune")["worktrees"]
    assert removed.endswith("task-clean") and not (site.home / removed).exists()
    assert [file.read_text() for file in site.home.rglob("work")] == ["precious\n"]


def test_deleting_a_run_removes_its_files_and_follows_no_link(site):
    kept = site.write("kept/file", "mine")
    site.workflow(
        "linking",
        """
        nodes:
          - id: only
            bash: cd "$ARTIFACTS_DIR"; ln -s "$OLDPWD/kept" link; mkdir -p a/b; chmod 500 a
        """,
    )
    site.serve()
    run_id = site.fire("linking")["requestId"]
    site.wait_for(run_id, "completed")
    assert files_of(site, run_id)
    control_socket.post(
        control_socket.connect(Home(site.home)),
        "run.delete",
        {"id": run_id},
        module="archond.operations.admin.retention",
        timeout=60,
    )
    assert (files_of(site, run_id), kept.read_text()) == ([], "mine")


def test_one_start_with_a_clock_far_ahead_prunes_nothing(quick):
    quick.archon("workflow", "run", "quick")
    retain(quick, "days = 90")
    age_everything(quick)
    quick.sql("UPDATE homes SET trusted_at = :then RETURNING id", then=LONG_AGO)

    daemon = quick.serve()
    until(lambda: daemon.events("clock_in_doubt"))
    assert daemon.stop() == 0
    assert "--trust-clock" in quick.archon("prune").stderr
    assert len(quick.sql("SELECT id FROM runs")) == 1
    assert quick.json("prune", "--trust-clock")["runs"] == 1
