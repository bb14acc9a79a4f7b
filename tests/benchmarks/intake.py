"""Durable acknowledgements over 32 connections, with no host running."""

import json
import statistics
import time
import uuid

from tests.benchmarks import peers
from tests.benchmarks.measuring import KILOBYTE, STORES, post_all, report, request, scratch
from tests.support.programs import SHARED
from tests.support.site import until

COUNT, ROUNDS = 3000, 3
PULL_REQUEST = SHARED / "data/github/pull_request/opened.payload.json"


def configure(site):
    site.source(site.binding("noop", inputMapping={"n": "/n"}))
    path = site.folder / "sources.json"
    sources = json.loads(path.read_text())
    binding = site.binding(
        "noop",
        selector={"kind": "pr.lifecycle", "actions": ["opened"]},
        inputMapping={"n": {"source": "field", "field": "subject.number"}},
    )
    config = {"version": 1, "host": "github.com", "webhookSecretEnv": "HUB", "bindings": [binding]}
    sources["sources"].append({"sourceInstanceId": "github", "module": "github", "config": config})
    path.write_text(json.dumps(sources))
    site.env["HUB"] = peers.HUB_SECRET


def standard(body):
    return [request("/webhooks/sources/orders", body) for _ in range(COUNT)]


def github(body):
    headers = peers.hub_signed(body) | {"x-github-event": "pull_request"}
    return [
        request("/webhooks/sources/github", body, headers | {"x-github-delivery": uuid.uuid4()})
        for _ in range(COUNT)
    ]


def commands_completed_by_webhook(site, body):
    done = site.write("done", "")
    with peers.webhook(site, "echo >> done") as (address, _):
        started = time.perf_counter()
        post_all(address, [peers.webhook_request(body)] * COUNT)
        until(lambda: done.stat().st_size >= COUNT)
        return COUNT / (time.perf_counter() - started)


def main():
    loads = [("1 KB", standard, KILOBYTE)]
    if PULL_REQUEST.exists():
        loads.append(("25 KB from GitHub", github, PULL_REQUEST.read_bytes()))
    for store in STORES:
        with scratch(store) as site, peers.hypercorn(site) as (empty, _):
            configure(site)
            ours = site.serve(host=None).address("webhooks")
            for name, make, body in loads:
                rounds = [[post_all(at, make(body)) for at in (ours, empty)] for _ in range(ROUNDS)]
                rate, floor = map(statistics.median, zip(*rounds, strict=True))
                report(f"{name}, {store}", rate, "/s", "empty hypercorn", floor, ">= 0.8")
                peer = commands_completed_by_webhook(site, body)
                report("", rate, "/s", "webhook's commands", peer, ">= 1")
