"""From a POST, or from the end of a run, to the next step's first instruction."""

import statistics
import time
from itertools import pairwise

from tests.benchmarks import peers
from tests.benchmarks.measuring import KILOBYTE, STORES, connect, report, scratch
from tests.benchmarks.throughput import deliveries, run_rate, serve_noop

COUNT = 100
STAMP = "echo $EPOCHREALTIME >> stamps"


def stamps(site):
    return [float(line) for line in (site.project / "stamps").read_text().split()]


def post_to_instruction(site, address, requests):
    site.write("stamps", "")
    sent = []
    with connect(address) as connection:
        for request in requests:
            sent.append(time.time())
            connection.sendall(b"".join(request))
            time.sleep(0.03)
            connection.recv(65536)
            while len(stamps(site)) < len(sent):
                time.sleep(0.03)
    return 1000 * statistics.median(b - a for a, b in zip(sent, stamps(site), strict=True))


def main():
    for store in STORES:
        with scratch(store) as site, peers.webhook(site, STAMP) as (theirs, _):
            peer = post_to_instruction(site, theirs, [peers.webhook_request(KILOBYTE)] * COUNT)
            address = serve_noop(site, STAMP, capacity=1).address("webhooks")
            ours = post_to_instruction(site, address, deliveries(COUNT))
            report(f"POST to first instruction, {store}", ours, "ms", "webhook", peer, "<= 8")

            site.write("stamps", "")
            run_rate(site, address, 3 * COUNT)
            # The step is one instruction, so its stamp is both its start and its end.
            gap = 1000 * statistics.median(b - a for a, b in pairwise(stamps(site)))
            report(
                f"a run's end to the next one's start, {store}", gap, "ms", "webhook", peer, "<= 8"
            )
