"""Two homes on one PostgreSQL."""

from contextlib import closing

import pytest

from tests.support.site import HOST, Site, until
from tests.support.stopping import impatient


@pytest.fixture
def other(site, postgres):
    site.env["DATABASE_URL"] = postgres.new_database()
    with closing(Site(site.folder / "other", DATABASE_URL=site.env["DATABASE_URL"])) as other:
        yield other


@pytest.mark.parametrize("detach", [False, True])
def test_a_run_is_cancelled_from_another_host(site, other, held, detach):
    runs = held(site)
    daemon = site.serve()
    run_id = site.fire("held", detach=detach)["requestId"]
    until(lambda: runs.has_started(run_id))
    assert other.json("workflow", "cancel", run_id)["status"] == "cancelled"
    until(lambda: {p.pid for p in {*site.processes()} - {*site.keepers()}} == {daemon.process.pid})


def test_another_host_takes_the_delivery_and_the_answer_and_the_run_stays_home(gated, other):
    site = gated
    other.source(site.binding("gated"))
    site.serve()
    assert other.serve(host="other").deliver().status_code == 200
    (run_id,) = site.wait_for_runs(1, "paused")
    other.archon("workflow", "approve", run_id)
    site.wait_for(run_id, "completed")
    assert (site.project / "after").exists()
    assert list(site.home.rglob(f"{run_id}.jsonl")) and not list(other.home.rglob(f"{run_id}*"))


def test_one_daemon_serves_a_host(site, other):
    site.serve()
    until(lambda: site.sql("SELECT id FROM hosts"))
    assert "Another daemon serves" in other.fails("serve", env={"ARCHON_TRIGGER_HOST": HOST})


def test_a_silent_hosts_run_is_never_taken_over(site, other, held):
    runs = held(site)
    held(other).release()
    daemon = site.serve()
    stuck = site.fire("held")["requestId"]
    until(lambda: runs.has_started(stuck) and site.sql("SELECT id FROM hosts"))
    daemon.kill()
    site.kill_keepers()
    long_ago = "2001-01-01T00:00:00.000Z"
    site.sql("UPDATE hosts SET seen_at = :then RETURNING id", then=long_ago)
    site.sql("UPDATE runs SET last_activity_at = :then RETURNING id", then=long_ago)

    other.serve(host="other")
    behind = other.fire("held", hostId="other")
    for host in (HOST, "other"):
        other.archon("trigger", "drain", "--host", host)
    assert [host["id"] for host in other.json("status")["hosts"] if host["silent"]] == [HOST]
    assert (other.status_of(stuck), other.status_of(behind["requestId"])) == ("running", None)
    shown = other.json("trigger", "inspect", behind["requestId"])
    assert f"archon workflow abandon {stuck}" in str(shown)

    site.archon("trigger", "drain", "--host", HOST)
    other.wait_for(behind["requestId"], "completed")
    assert other.status_of(stuck) == "failed"


def test_a_run_that_was_abandoned_while_its_host_was_away_stops_at_its_return(site, other, held):
    runs = held(site)
    daemon = site.serve()
    run_id = site.fire("held", **{"finally": "touch tidied"})["requestId"]
    until(lambda: runs.has_started(run_id))
    daemon.kill()

    refusal = other.fails("workflow", "cancel", run_id, env=impatient(other))
    assert f"archon workflow abandon {run_id}" in refusal
    done = other.json("workflow", "abandon", run_id, env=impatient(other))
    assert (done["status"], done["owner"]["outcome"]) == ("cancelled", "no_owner_answered")
    assert site.processes("bash", having="all.go")

    site.serve()
    until((site.project / "tidied").exists)
    assert site.processes("bash", having="all.go") == []
    assert site.status_of(run_id) == "cancelled"


def test_each_host_prunes_only_its_own_history(quick, other):
    site = quick
    other.workflow("quick", "nodes: [{id: only, bash: 'true'}]")
    mine, theirs = site.fire("quick"), other.fire("quick", hostId="other", resource="theirs")
    site.wait_for_runs(2)
    other.write(other.home / "triggers.toml", 'host = "other"\n[retention]\nkeep_runs = 0\n')
    pruned = other.json("prune")
    assert (pruned["runs"], pruned["receipts"], pruned["sources"]) == (1, 1, 1)
    assert (site.status_of(mine["runId"]), site.status_of(theirs["runId"])) == ("completed", None)
    assert site.sql("SELECT id FROM requests") == [(mine["requestId"],)]


def test_a_pause_holds_for_every_host(site, other):
    site.workflow("quick", "nodes: [{id: only, bash: 'true'}]")
    site.serve()
    other.archon("pause")
    waiting = site.fire("quick")
    assert waiting["status"] == "queued"
    other.archon("unpause")
    site.wait_for(waiting["requestId"], "completed")
