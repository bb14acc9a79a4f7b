"""One daemon executes run after run, and prunes them. The size is the number of runs."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.chaos import load
from tests.support.site import PROBES, until

SAMPLES = 10
BATCH = 500


def test_soak(site, size, chance):
    site.workflow(
        "quick",
        """
        mutates_checkout: false
        inputs: {signal: {}}
        nodes:
          - {id: only, bash: 'echo "$INPUTS_SIGNAL"'}
        """,
    )
    bindings = {
        "queued": site.binding("quick", capacity=8),
        "laned": site.binding("quick", resource="lanes", per="signal"),
    }
    load.add_sources(site, bindings)
    site.write(site.home / "triggers.toml", "[retention]\nkeep_runs = 1000\n")
    census = site.write("census", "")
    daemon = site.serve(env={"PYTHONPATH": PROBES, "ARCHON_TEST_CENSUS": str(census)})
    address, process = daemon.address("webhooks"), psutil.Process(daemon.process.pid)

    def send(number, source):
        return load.deliver(address, source, f"s{number}")

    samples, each = [], size(400) // SAMPLES
    with ThreadPoolExecutor(8) as senders:
        for first in range(0, SAMPLES * each, each):
            for start in range(first, first + each, BATCH):
                numbers = range(start, min(start + BATCH, first + each))
                sources = chance.choices(list(bindings), [19, 1], k=len(numbers))
                assert set(senders.map(send, numbers, sources)) == {200}
                load.settle(site, within=600)
            process.send_signal(signal.SIGUSR1)
            until(lambda: census.read_text().count("\n") > len(samples))
            counts = json.loads(census.read_text().splitlines()[-1])
            megabytes = round(process.memory_info().rss / 1e6, 1)
            samples.append(counts | {"descriptors": process.num_fds(), "MB": megabytes})
    assert daemon.stop() == 0

    endings = [event["status"] for event in daemon.events("run_ended")]
    assert endings == ["completed"] * SAMPLES * each
    series = {name: [sample[name] for sample in samples] for name in samples[0]}
    pruned = sum(event["runs"] for event in daemon.events("pruned"))
    load.report("Soak", runs=len(endings), pruned=pruned, **series)
    # The slack is for caches that fill once.
    for name, slack in {"tasks": 10, "descriptors": 10, "objects": 5000, "MB": 15}.items():
        assert min(series[name][-2:]) <= max(series[name][:3]) + slack, name
