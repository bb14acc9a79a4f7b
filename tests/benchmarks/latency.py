"""From a POST, or from the end of a run, to the next step's first instruction."""

import statistics
import time
from functools import partial
from itertools import pairwise

from tests.benchmarks import peers
from tests.benchmarks.measuring import (
    KILOBYTE,
    STORES,
    connect,
    medians,
    now_and_before,
    report,
    report_before,
)
from tests.benchmarks.throughput import deliveries, run_rate, serve_noop

COUNT = 50
TARGETS = {"sqlite": "<= 3.5", "postgresql": "<= 5"}
STAMP = "echo $EPOCHREALTIME >> stamps"


def stamps(site):
    return [float(line) for line in (site.project / "stamps").read_text().split()]


def post_to_instruction(site, address, make=deliveries):
    site.write("stamps", "")
    sent = []
    with connect(address) as connection:
        for request in make(COUNT):
            sent.append(time.time())
            connection.sendall(b"".join(request))
            time.sleep(0.03)
            connection.recv(65536)
            while len(stamps(site)) < len(sent):
                time.sleep(0.03)
    return 1000 * statistics.median(b - a for a, b in zip(sent, stamps(site), strict=True))


def end_to_instruction(site, address):
    site.write("stamps", "")
    run_rate(site, address, 2 * COUNT)
    # The step is one instruction, so its stamp is both its start and its end.
    return 1000 * statistics.median(b - a for a, b in pairwise(stamps(site)))


def for_webhook(count):
    return [peers.webhook_request(KILOBYTE)] * count


def main():
    for store in STORES:
        with now_and_before(store) as sites, peers.webhook(sites[0], STAMP) as (theirs, _):
            served = [(s, serve_noop(s, STAMP, capacity=1).address("webhooks")) for s in sites]
            peer, ours, *before = medians(
                partial(post_to_instruction, sites[0], theirs, for_webhook),
                *(partial(post_to_instruction, *each) for each in served),
            )
            what = f"POST to first instruction, {store}"
            report(what, ours, "ms", "webhook", peer, TARGETS[store])
            report_before(ours, "ms", before)

            gap, *before = medians(*(partial(end_to_instruction, *each) for each in served))
            what = f"a run's end to the next one's start, {store}"
            report(what, gap, "ms", "webhook", peer, "<= 8")
            report_before(gap, "ms", before)
