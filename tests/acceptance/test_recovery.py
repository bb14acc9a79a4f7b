"""After a reboot, nothing is "running" that isn't, and no stranger is taken for a leftover."""

import subprocess

import psutil
import pytest

from archond.journal.admission import CRASH_TRIES
from tests.support.site import HOST, until

# B looks for A itself, so the proof that A had gone does not rest on the test's timing.
LONG = """
    mutates_checkout: false
    nodes:
      - id: only
        bash: |
          exec 9> lock
          flock -n 9 || exit 1
          [ -e pid ] && exit
          trap '' $STUBBORN
          echo $$ > new && mv new pid
          exec sleep 600
"""


def a_runs_and_b_waits(site, stubborn="USR2"):
    site.workflow("long", LONG.replace("$STUBBORN", stubborn))
    daemon = site.serve()
    a, b = site.fire("long"), site.fire("long")
    assert (a["status"], b["status"]) == ("admitted", "queued")
    until((site.project / "pid").exists)
    return daemon, a["requestId"], b["requestId"], int((site.project / "pid").read_text())


def check_a_lost_and_b_done(site, a, b):
    site.wait_for(b, "completed")
    assert site.sql("SELECT status, substr(error, 1, 10) FROM runs WHERE id = :a", a=a) == [
        ("failed", "owner_lost")
    ]


@pytest.mark.parametrize("by", ["daemon", "drain"])
def test_a_dead_run_is_marked_lost_and_the_next_starts(any_site, by):
    daemon, a, b, pid = a_runs_and_b_waits(any_site)
    daemon.kill()
    any_site.kill_keepers()
    psutil.Process(pid).kill()
    any_site.serve() if by == "daemon" else any_site.archon("trigger", "drain", "--host", HOST)
    check_a_lost_and_b_done(any_site, a, b)


def test_a_step_that_lives_on_keeps_the_slot_until_it_is_gone(site):
    daemon, a, b, _ = a_runs_and_b_waits(site, stubborn="TERM")
    daemon.kill()
    site.kill_keepers()
    daemon = site.serve()
    check_a_lost_and_b_done(site, a, b)
    assert [event["processes_stopped"] for event in daemon.events("owner_lost")] == [1]


def test_a_stranger_with_the_dead_owners_pid_is_never_signalled(site):
    daemon, a, b, pid = a_runs_and_b_waits(site)
    daemon.kill()
    site.kill_keepers()
    psutil.Process(pid).kill()
    # The only pid on record is the one in the owner's id. Make it a live process's.
    stranger = subprocess.Popen(["sleep", "600"], env=site.env, start_new_session=True)
    ((owner,),) = site.sql("SELECT owner FROM runs")
    reused = f"{stranger.pid}-{owner.partition('-')[2]}"
    (site.home / "run/owners" / owner).rename(site.home / "run/owners" / reused)
    site.sql("UPDATE runs SET owner = :owner RETURNING id", owner=reused)

    site.serve()
    check_a_lost_and_b_done(site, a, b)
    assert stranger.poll() is None
    stranger.kill()
    stranger.wait()


def test_a_run_that_keeps_killing_its_owner_resumes_only_so_often(site):
    site.workflow(
        "fatal",
        """
        nodes:
          - {id: first, bash: echo first >> steps}
          - {id: second, depends_on: [first], bash: 'echo second >> steps; kill -9 $PPID'}
        """,
    )
    run_id = site.fire("fatal", onCrash="resume")["requestId"]

    def given_up():
        site.archon("trigger", "drain", "--host", HOST)
        return site.status_of(run_id) == "failed"

    until(given_up)
    assert (site.project / "steps").read_text().split() == ["first"] + ["second"] * (
        1 + CRASH_TRIES
    )


def test_many_recoverers_at_once_leave_the_next_attempt_alone(site):
    site.workflow(
        "twice",
        """
        nodes:
          - id: only
            bash: |
              [ -e again ] || { trap '' TERM; touch again; exec sleep 600; }
              until [ -e go ]; do sleep 0.02; done
        """,
    )
    daemon = site.serve()
    run_id = site.fire("twice", onCrash="resume")["requestId"]
    until((site.project / "again").exists)
    daemon.kill()
    site.kill_keepers()
    drains = [site.spawn("trigger", "drain", "--host", HOST) for _ in range(3)]
    said = "".join(drain.communicate()[0] for drain in drains)
    assert [drain.returncode for drain in drains] == [0, 0, 0], said
    site.write("go", "")
    site.wait_for(run_id, "completed")
    assert site.sql("SELECT crash_tries FROM runs") == [(CRASH_TRIES - 1,)]


def test_a_run_whose_admission_committed_but_was_never_answered_still_starts(quick):
    quick.write(
        "lossy/sitecustomize.py",
        """
        from actors.runs import manager
        from archond.errors import Unavailable
        from archond.journal.sqlite import SQLite

        def commit(journal, changes, original=SQLite.commit):
            original(journal, changes)
            if any(getattr(change, "status", None) == "running" for change in changes):
                SQLite.commit = original
                raise Unavailable("The answer was lost")

        SQLite.commit, manager.STRAY_AFTER_SECONDS = commit, 0.2
        """,
    )
    quick.source(quick.binding("quick"))
    daemon = quick.serve(env={"PYTHONPATH": str(quick.project / "lossy")})
    assert daemon.deliver().status_code == 200
    assert quick.wait_for_runs(1) == (quick.project / "ran").read_text().split()
    assert len(daemon.events("run_taken_over")) == 1
