"""Durable acknowledgements over 32 connections, with no host running."""

import json
import time
import uuid
from functools import partial

from tests.benchmarks import peers
from tests.benchmarks.measuring import (
    KILOBYTE,
    STORES,
    medians,
    now_and_before,
    post_all,
    report,
    report_before,
    request,
)
from tests.support.programs import SHARED
from tests.support.site import until

COUNT = 3000
TARGETS = {"sqlite": ">= 0.9", "postgresql": ">= 0.7"}
PULL_REQUEST = SHARED / "data/github/pull_request/opened.payload.json"


def listen(site):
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
    return site.serve(host=None).address("webhooks")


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


def acknowledged(address, make, body):
    return post_all(address, make(body))


def main():
    loads = [("1 KB", standard, KILOBYTE)]
    if PULL_REQUEST.exists():
        loads.append(("25 KB from GitHub", github, PULL_REQUEST.read_bytes()))
    for store in STORES:
        with now_and_before(store) as sites, peers.hypercorn(sites[0]) as (empty, _):
            addresses = [empty, *map(listen, sites)]
            for name, make, body in loads:
                floor, rate, *before = medians(
                    *(partial(acknowledged, each, make, body) for each in addresses)
                )
                report(f"{name}, {store}", rate, "/s", "empty hypercorn", floor, TARGETS[store])
                peer = commands_completed_by_webhook(sites[0], body)
                report("", rate, "/s", "webhook's commands", peer, ">= 1")
                report_before(rate, "/s", before)
