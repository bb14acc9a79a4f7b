import signal

import pytest

from tests.support.site import until
from tests.support.stopping import impatient

STUBBORN = """
    mutates_checkout: false
    nodes:
      - id: stubborn
        bash: |
          trap '' TERM
          setsid sleep 601 &
          env -i HOME="$HOME" sleep 602 &
          touch started
          while :; do echo chatter; done
      - {id: never, depends_on: [stubborn], trigger_rule: all_done, bash: touch never}
    """


def leftovers(site):
    return site.processes("sleep", "bash")


@pytest.mark.parametrize("owner", ["daemon", "detached", "foreground"])
def test_cancel_ends_every_process_whoever_owns_the_run(site, owner):
    site.workflow("stubborn", STUBBORN)
    if owner == "daemon":
        site.serve()
    if owner == "foreground":
        command = site.spawn("workflow", "run", "stubborn")
    else:
        site.fire("stubborn")
    until((site.project / "started").exists)
    (run_id,) = site.wait_for_runs(1, "running")

    done = site.json("workflow", "cancel", run_id[:8])
    assert (done["status"], done["owner"]["outcome"]) == ("cancelled", "stopped")
    assert leftovers(site) == []
    assert not (site.project / "never").exists()
    nodes = site.wait_for(run_id, "cancelled")["nodes"]
    assert [node["state"] for node in nodes] == ["cancelled"]
    if owner == "foreground":
        assert "cancelled" in command.communicate()[0]
        assert command.returncode == 1


def test_cancelling_frees_exactly_one_slot(any_site, held):
    site, work = any_site, held(any_site)
    site.serve()
    a, b, c, d, e = (site.fire("held", capacity=2)["requestId"] for _ in range(5))
    site.archon("trigger", "withdraw", d)
    assert site.status_of(c) is None

    site.archon("workflow", "cancel", a)
    assert "already cancelled" in site.fails("workflow", "cancel", a)
    until(lambda: work.has_started(c))
    assert [site.status_of(each) for each in (b, c, d, e)] == ["running", "running", None, None]


def test_abandon_clears_up_after_a_killed_owner(site, held):
    work = held(site)
    run_id = site.fire("held")["runId"]
    until(lambda: work.has_started(run_id))
    site.signal_owner(run_id, signal.SIGKILL)

    assert site.json("workflow", "wait", run_id)["result"] == "owner_lost"
    assert site.json("workflow", "abandon", run_id)["status"] == "cancelled"
    assert leftovers(site) == []
    assert site.fire("held")["status"] == "admitted"


def test_an_owner_that_does_not_answer_is_killed_with_its_steps(site, held):
    work = held(site)
    run_id = site.fire("held")["runId"]
    until(lambda: work.has_started(run_id))
    site.signal_owner(run_id, signal.SIGSTOP)

    assert site.json("workflow", "cancel", run_id, env=impatient(site))["status"] == "cancelled"
    until(lambda: not site.processes())
