"""`workflow run`, as a whole command."""

import json
import os

from tests.benchmarks import peers
from tests.benchmarks.measuring import medians_ms, quietly, report, scratch, seconds
from tests.support.site import ARCHON


def chain(site, length):
    nodes = [
        f"  - id: n{n}\n    bash: ':'\n" + f"    depends_on: [n{n - 1}]\n" * bool(n)
        for n in range(length)
    ]
    site.workflow(f"chain{length}", "nodes:\n" + "".join(nodes))


def fan(site, width):
    items = json.dumps(json.dumps(list(range(width))))
    site.workflow("leaf", "mutates_checkout: false\nnodes: [{id: a, bash: ':'}]")
    site.workflow(f"fan{width}", f"nodes: [{{id: f, workflow: leaf, fan_out: {{items: {items}}}}}]")


def sync_ms(site):
    with (site.folder / "synced").open("wb", buffering=0) as file:
        return seconds(lambda: [(file.write(bytes(4096)), os.fsync(file)) for _ in range(1000)])


def main():
    with scratch() as site:
        for size in (1, 100, 1000):
            chain(site, size)
            fan(site, size)
        peers.as_repository(site)

        def beside_archon(name, times):
            args = ("workflow", "run", name, "--no-worktree")
            works = (quietly([ARCHON, *args], site.project, site.env), peers.archon(site, *args))
            return [*medians_ms(*filter(None, works), times=times), None][:2]

        took = {}
        for length in (1, 100):
            took[length], peer = beside_archon(f"chain{length}", 7)
            report(f"{length} chained steps", took[length], "ms", "Archon", peer, "<= 0.5")

        def alone(name):
            return quietly(
                [ARCHON, "workflow", "run", name, "--no-worktree"], site.project, site.env
            )

        names = [f"{kind}{size}" for kind in ("chain", "fan") for size in (1, 100, 1000)]
        ms = dict(zip(names, medians_ms(*map(alone, names), times=3), strict=True))
        each = {
            name: (ms[name] - ms[name.rstrip("0")]) / (int(name.lstrip("chainf")) - 1)
            for name in names
            if name.endswith("0")
        }
        floor = 1000 / peers.spawn_rate(500, 1) + sync_ms(site)
        report(
            "each further step, of 100",
            each["chain100"],
            "ms",
            "a spawn and a sync",
            floor,
            "<= 1.4",
        )
        report(
            "each further step, of 1,000",
            each["chain1000"],
            "ms",
            "each of 100",
            each["chain100"],
            "1",
        )
        report(
            "each fan-out item, of 1,000", each["fan1000"], "ms", "each of 100", each["fan100"], "1"
        )
