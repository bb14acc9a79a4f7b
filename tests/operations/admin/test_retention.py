import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from archond import clock
from archond.config.home import Home
from archond.model.retention import LAST_RUNS_KEPT
from archond.system import control_socket
from tests.support.site import HOST, until
from tests.support.triggers import Sender, define, define_hook

LONG_AGO = "2001-01-01T00:00:00.000Z"


def retain(site, limits):
    site.write(site.home / "triggers.toml", f'host = "{HOST}"\n[retention]\n{limits}\n')


def change_limits(site, limits):
    """Unlike `retain`, this keeps the triggers in the file."""
    file = site.home / "triggers.toml"
    file.write_text(re.sub(r"(?<=\[retention\]\n)(.+\n)+", f"{limits}\n", file.read_text()))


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

    assert "Nothing is deleted" in site.archon("prune").stdout
    retain(site, "keep_runs = 0")
    assert site.json("prune", "--dry-run")["runs"] == 2  # An open failure stays.
    site.archon("trigger", "dismiss", "timer")
    foreseen = site.json("prune", "--dry-run")
    assert (foreseen["runs"], foreseen["receipts"], foreseen["sources"]) == (3, 2, 2)
    assert all(files_of(site, run_id) for run_id in (parent, child, failed))
    assert site.json("prune") == foreseen | {"dryRun": False}
    assert not any(files_of(site, run_id) for run_id in (parent, child, failed))
    assert site.json("status", check=False)["runs"] == {"paused": 2}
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
    for _ in range(LAST_RUNS_KEPT + 1):
        quick.archon("workflow", "run", "quick")
    retain(quick, "days = 90")
    age_everything(quick)
    quick.sql("UPDATE homes SET trusted_at = :then RETURNING id", then=LONG_AGO)

    daemon = quick.serve()
    until(lambda: daemon.events("clock_in_doubt"))
    assert daemon.stop() == 0
    assert "--trust-clock" in quick.archon("prune").stderr
    assert len(quick.sql("SELECT id FROM runs")) == LAST_RUNS_KEPT + 1
    assert quick.json("prune", "--trust-clock")["runs"] == 1


def test_a_chatty_job_erases_no_others_history_and_the_last_runs_stay(any_site):
    site = any_site
    define_hook(site, "chatty", "--match", "/kind=wanted", "--overlap", "queue")
    define(site, "backup", "--every", "1d")
    daemon = site.serve(host=None)
    site.archon("trigger", "fire", "backup")
    sender = Sender(daemon)
    site.archon("pause")  # So every run starts after the last delivery.
    for n, kind in enumerate(["wanted"] * 12 + ["other"] * 20):
        sender.post("chatty", {"kind": kind, "n": n})
    site.archon("unpause")
    site.wait_for_runs(13)
    assert daemon.stop() == 0

    def kept(limits):
        change_limits(site, limits)
        site.archon("prune")
        runs = dict(site.sql("SELECT binding_id, count(*) FROM runs GROUP BY binding_id"))
        return runs, site.sql("SELECT count(*) FROM receipts")[0][0]

    assert kept("keep_runs = 8\nkeep_receipts = 3") == ({"backup": 1, "chatty": 8}, 1 + 8 + 3)
    age_everything(site)
    assert kept("days = 1") == ({"backup": 1, "chatty": LAST_RUNS_KEPT}, 1 + LAST_RUNS_KEPT)
    assert site.sql("SELECT count(*) FROM deliveries") == [(32,)]


def test_receipts_go_with_their_runs_when_triggers_share_a_job(any_site):
    site = any_site
    define(site, "nightly", "--every", "1d", "--overlap", "queue")
    for name, every in (("weekly", "7d"), ("monthly", "30d")):
        site.archon("trigger", "set", name, "--binding", "nightly", "--every", every, "--enable")
    for name in ("monthly", "nightly", "weekly", "nightly", "weekly"):
        site.archon("trigger", "fire", name, "--follow")

    change_limits(site, "keep_runs = 2")
    foreseen = site.json("prune", "--dry-run")
    assert (foreseen["runs"], foreseen["receipts"]) == (3, 3)
    assert site.json("prune") == foreseen | {"dryRun": False}
    assert set(site.sql("SELECT id FROM receipts")) == set(site.sql("SELECT receipt_id FROM runs"))


def test_only_a_new_home_is_given_a_retention(quick):
    file = quick.home / "triggers.toml"
    quick.archon("trigger", "set", "job", "--run", "true", "--every", "1d")
    assert "[retention]\ndays = 90\nkeep_runs = 1000\n" in file.read_text()
    file.write_text(f'host = "{HOST}"\n')
    quick.archon("init")
    assert "retention" not in file.read_text()

    file.unlink()
    quick.archon("workflow", "run", "quick")
    quick.archon("init")
    assert "retention" not in file.read_text()


def test_status_and_doctor_give_the_disk_use(any_site):
    site = any_site
    site.workflow(
        "big", "nodes: [{id: a, bash: 'head -c 2000000 /dev/urandom > $ARTIFACTS_DIR/f'}]"
    )
    for _ in range(2):
        site.archon("workflow", "run", "big")
    yesterday = clock.after(clock.now(), -86_400)
    site.sql("UPDATE runs SET started_at = :then RETURNING id", then=yesterday)

    disk = site.json("status", check=False)["disk"]
    assert 4e6 < disk["fileBytes"] < 4.2e6 and disk["journalBytes"] > 1e5
    assert 0.99 < disk["bytesPerDay"] / (disk["fileBytes"] + disk["journalBytes"]) <= 1
    said = site.archon("doctor", check=False).stdout
    assert "logs and artifacts about 4.0 MB" in said and "MB a day" in said
