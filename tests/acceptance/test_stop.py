"""SIGTERM, and what the next start makes of it."""

import signal

import httpx
import pytest

from tests.support.site import until

TWO_STEPS = """
    nodes:
      - id: first
        bash: echo first >> steps; until [ -e go ]; do sleep 0.02; done
      - {id: second, depends_on: [first], bash: echo second >> steps}
"""


def begin(site, **keys):
    site.workflow("two", TWO_STEPS)
    site.source(site.binding("two", **keys))
    daemon = site.serve()
    assert daemon.deliver().status_code == 200
    until((site.project / "steps").exists)
    return daemon, site.wait_for_runs(1, "running")[0]


def steps(site):
    return (site.project / "steps").read_text().split()


def test_a_step_ends_in_its_grace_and_the_run_goes_on_at_the_next_start(any_site):
    site = any_site
    daemon, run_id = begin(site)
    assert daemon.deliver().status_code == 200
    daemon.process.terminate()
    until(lambda: "webhooks" not in site.json("status")["listeners"])
    with pytest.raises(httpx.TransportError):
        daemon.deliver()

    site.write("go", "")
    assert daemon.process.wait(60) == 0
    assert (site.status_of(run_id), steps(site)) == ("paused", ["first"])

    site.serve()
    assert site.wait_for_runs(2)[0] == run_id
    assert steps(site) == ["first", "second", "first", "second"]


def test_a_second_signal_cuts_the_step_off_and_the_run_can_be_resumed(site):
    daemon, run_id = begin(site)
    daemon.process.terminate()
    until(lambda: daemon.events("daemon_stopping"))
    assert daemon.stop(signal.SIGINT) == 0
    assert site.processes() == []
    assert site.sql("SELECT status, slot, substr(error, 1, 11) FROM runs") == [
        ("failed", None, "Interrupted")
    ]

    site.write("go", "")
    site.archon("workflow", "resume", run_id)
    site.wait_for(run_id, "completed")
    assert steps(site) == ["first", "first", "second"]


def test_the_grace_has_an_end(site):
    site.write("hasty/sitecustomize.py", "import supervisors.daemon as d; d.GRACE_SECONDS = 0.1")
    site.env["PYTHONPATH"] = str(site.project / "hasty")
    daemon, run_id = begin(site)
    assert daemon.stop() == 0
    assert (site.status_of(run_id), site.processes()) == ("failed", [])


def test_a_detached_run_carries_on_through_both_signals(site):
    daemon, run_id = begin(site, detach=True)
    daemon.process.terminate()
    daemon.stop(signal.SIGINT)
    site.write("go", "")
    site.wait_for(run_id, "completed")
    assert steps(site) == ["first", "second"]
