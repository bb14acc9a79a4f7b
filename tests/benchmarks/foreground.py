"""`workflow run`, as a whole command."""

import json
import os

from tests.benchmarks import peers
from tests.benchmarks.measuring import (
    command,
    medians_ms,
    now_and_before,
    report,
    report_before,
    scratch,
    seconds,
)

TARGETS = {1: "<= 0.35", 100: "<= 0.4"}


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


def in_place(name):
    return "workflow", "run", name, "--no-worktree"


def beside_archon():
    with now_and_before() as sites:
        for site in sites:
            for length in TARGETS:
                chain(site, length)
            peers.as_repository(site)
        for length, target in TARGETS.items():
            args = in_place(f"chain{length}")
            works = (command(site, *args) for site in sites)
            peer, ours, *before = medians_ms(peers.archon(sites[0], *args), *works)
            report(f"{length} chained steps", ours, "ms", "Archon", peer, target)
            report_before(ours, "ms", before)


def each_further_ms(site, kind):
    """Among 100 steps, and among 1,000."""
    works = (command(site, *in_place(f"{kind}{size}")) for size in (1, 100, 1000))
    one, hundred, thousand = medians_ms(*works, times=3)
    return (hundred - one) / 99, (thousand - one) / 999


def main():
    beside_archon()
    with scratch() as site:
        for size in (1, 100, 1000):
            chain(site, size)
            fan(site, size)
        peers.as_repository(site)
        few, many = each_further_ms(site, "chain")
        floor = 1000 / peers.spawn_rate(500, 1) + sync_ms(site)
        report("each further step, of 100", few, "ms", "a spawn and a sync", floor, "<= 1.4")
        report("each further step, of 1,000", many, "ms", "each of 100", few, "1")
        few, many = each_further_ms(site, "fan")
        report("each fan-out item, of 1,000", many, "ms", "each of 100", few, "1")
