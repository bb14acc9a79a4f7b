"""Kill whichever process is about to commit, spawn, ask the keeper or record, or has just done so.

Each scenario is played once to list its points, and then once for each point. The size is the
number of points tried in each scenario.
"""

import json

import pytest

from tests.chaos import load
from tests.support.site import HOST, PROBES, until

A_CUT_STEP = "after spawn bash #1"
IN_THE_KEEPER = ("spawn bash", "recording")


class Stage:
    def __init__(self, site):
        self.site = site
        self.signals = []
        self.daemon = None
        self._deaths_at_start = 0
        self.witness = load.Witness(site.folder / "witness")
        self.witness.workflow(site, {"id": "rest", "wait": {"duration_ms": 100}})
        self.bindings = {
            "plain": self.witness.binding(site, "one"),
            "resuming": self.witness.binding(site, "one", onCrash="resume"),
            "detached": self.witness.binding(site, "one", detach=True),
        }
        load.add_sources(site, self.bindings)
        self._passed = site.write(site.folder / "tripwire/passed", "")
        self._armed = site.write(site.folder / "tripwire/armed", "")
        site.env |= {"PYTHONPATH": PROBES, "ARCHON_TEST_TRIPWIRE": str(self._armed.parent)}

    def play(self, source, armed):
        """Send one signal and see it through. Gives the points that were passed."""
        signal = f"s{len(self.signals)}"
        self.signals.append(signal)
        if source != "cold":
            self._serving()
        self._armed.write_text("\n".join(armed))
        self._passed.write_text("")
        self._deaths_at_start = len(armed)
        if source == "cold":
            self._fire(signal)
        else:
            until(lambda: load.deliver(self._serving(), source, signal) == 200)
            until(lambda: self._serving() and not load.unfinished(self.site))
        self._armed.write_text("")
        return self._passed.read_text().splitlines()

    def _serving(self):
        """The webhook address, of a new daemon if the last has died."""
        while self.daemon is None or self.daemon.process.poll() is not None:
            self.daemon = None
            try:
                daemon = self.site.serve()
                self.daemon, self._address = daemon, daemon.address("webhooks")
            except AssertionError:
                # It may meet an armed point as it starts, but each of those kills only once.
                self._deaths_at_start -= 1
                if self._deaths_at_start < 0:
                    raise
        return self._address

    def _fire(self, signal):
        site = self.site
        config = json.loads(site.fire_file("witnessed").read_text())
        config["binding"] = self.bindings["plain"]
        command = ["trigger", "fire", "--delivery-id", signal]
        command += ["--config", site.write("fire.json", json.dumps(config))]
        command += ["--inputs", site.write("inputs.json", json.dumps({"signal": signal}))]
        until(lambda: site.archon(*command, check=False).returncode == 0)

        def as_cron_would():
            site.archon("trigger", "drain", "--host", HOST, check=False)
            site.archon("workflow", "wake", check=False)
            return not load.unfinished(site)

        until(as_cron_would)


def test_crash_points(any_site, size, chance):
    stage = Stage(any_site)
    scenarios = [("cold", []), ("plain", []), ("detached", []), ("resuming", [A_CUT_STEP])]
    tried, reached, kinds = 0, 0, set()
    for source, earlier in scenarios:
        points = stage.play(source, earlier)
        if earlier:
            points = points[points.index(A_CUT_STEP) + 1 :]  # Recovery, and all that follows it.
        assert len(points) >= 10, points
        lost_before = load.check(any_site, stage.witness, stage.signals)["owner_lost"]
        for point in chance.sample(points, min(size(1), len(points))):
            tried += 1
            # Which of two actors does a thing first can differ from one play to the next.
            if point in stage.play(source, [*earlier, point]):
                reached += 1
                kinds.add(point.partition(" #")[0].partition(" ")[2])
            endings = load.check(any_site, stage.witness, stage.signals)
            if source == "plain" and not any(word in point for word in IN_THE_KEEPER):
                assert endings["owner_lost"] == lost_before, f"the daemon died {point}"
            lost_before = endings["owner_lost"]

    assert reached
    stage.daemon.stop()
    endings = load.check(any_site, stage.witness, stage.signals)
    load.check_nothing_left(any_site)
    load.report("Crash points", tried=tried, killed_at=reached, kinds=sorted(kinds), **endings)


@pytest.mark.parametrize("point", ["row node_complete #1", "Logged #3"])
def test_a_keeper_that_dies_between_two_steps_leaves_a_whole_log(site, point):
    site.write(site.folder / "tripwire/passed", "")
    armed = site.write(site.folder / "tripwire/armed", f"before recording {point}")
    site.workflow("two", "nodes: [{id: a, bash: ':'}, {id: b, bash: ':', depends_on: [a]}]")
    daemon = site.serve(env={"PYTHONPATH": PROBES, "ARCHON_TEST_TRIPWIRE": str(armed.parent)})
    run_id = site.fire("two")["requestId"]
    site.wait_for(run_id, "completed")
    assert len(daemon.events("keeper_started")) == 2
    steps = [(kind, step) for step in "ab" for kind in ("node_start", "node_complete")]
    rows = [("workflow_start", None), *steps, ("workflow_complete", None)]
    assert [(kind, step) for kind, step, _ in site.log_of(run_id)] == rows
