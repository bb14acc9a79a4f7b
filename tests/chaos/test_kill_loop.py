"""Kill or stop the daemon at random moments under load. The size is the number of kills."""

import signal
import subprocess
import time
from contextlib import closing

import pytest

from tests.chaos import load
from tests.support.site import HOST

BACKLOG = 30


@pytest.mark.parametrize("victims", ["daemon", "keeper_too"])
def test_kill_loop(any_site, size, chance, victims):
    site, kills = any_site, size(5)
    witness = load.Witness(site.folder / "witness")
    witness.workflow(site)
    bindings = {
        "plain": witness.binding(site, "pair", 2),
        "resuming": witness.binding(site, "single", onCrash="resume"),
        "detached": witness.binding(site, "pair", 2, detach=True),
    }
    load.add_sources(site, bindings)

    start_up, events = 0, []
    mix = ["plain"] * 20 + ["resuming"] * 10 + ["detached"]
    with closing(load.Sender(chance, mix)) as sender:
        for _ in range(kills):
            if start_up and chance.random() < 0.15:
                _kill_while_starting(site, after=chance.uniform(0.5, 1) * start_up)
                continue
            began = time.monotonic()
            daemon = site.serve()
            sender.addresses = [daemon.address("webhooks")]
            start_up = time.monotonic() - began
            sender.offer(BACKLOG - sender.unsent - load.unfinished(site))
            time.sleep(chance.uniform(0, 0.5))
            if victims == "keeper_too" and chance.random() < 0.5:
                site.kill_keepers()
                time.sleep(chance.choice([0, chance.uniform(0, 0.3)]))
            sender.addresses = []
            daemon.stop(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
            events += daemon.events()

        daemon = site.serve()
        sender.addresses = [daemon.address("webhooks")]
        sender.finish()
    load.settle(site)
    assert daemon.stop() == 0
    endings = load.check(site, witness, sender.acknowledged)
    whole_logs = load.check_logs(site)
    if victims == "daemon":
        assert endings == {"completed": whole_logs} == {"completed": len(sender.acknowledged)}
    load.check_nothing_left(site)
    events += daemon.events()
    assert not [event for event in events if "trace" in event]
    load.report(
        "Kill loop",
        kills=kills,
        signals=len(sender.acknowledged),
        attempts_unanswered=sender.answers[None],
        leftovers_stopped=sum(event.get("processes_stopped", 0) for event in events),
        taken_over=sum(event["event"] == "run_taken_over" for event in events),
        **endings,
    )


def _kill_while_starting(site, *, after):
    process = site.spawn("serve", env={"ARCHON_TRIGGER_HOST": HOST}, stdout=subprocess.DEVNULL)
    time.sleep(after)
    assert process.poll() is None
    process.kill()
    process.wait()
