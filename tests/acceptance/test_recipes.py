"""Archon's published recipes and files, as printed but for paths, URLs and ids."""

import hmac
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.programs import need, shared
from tests.support.site import ARCHON, SECRET

GUIDE = shared("spec/archon-triggers.txt").read_text()
ORDERS = [{"id": "order-1", "version": "1"}, {"id": "o'r\"der $(2)", "version": "7"}]


def printed(site, first_line, containing, last_line):
    """The block of the guide that runs between two lines and holds some text."""
    pattern = rf"^{re.escape(first_line)}.*?^{re.escape(last_line)}[^\n]*\n"
    blocks = re.findall(pattern, GUIDE, re.MULTILINE | re.DOTALL)
    (block,) = [block for block in blocks if containing in block][:1]
    for theirs, ours in {
        "2a568f73-e217-40ca-b17d-a784d19fd43a": site.user_id,
        "/opt/archon/bin/archon": ARCHON,
        "/srv/archon/polled-orders.json": site.folder / "polled-orders.json",
        "/srv/archon/orders": site.project,
        "/srv/archon/widgets": site.project,
        "/Users/alice/Projects/widgets": site.project,
    }.items():
        block = block.replace(theirs, str(ours))
    return block


def printed_json(site, containing):
    return site.write(site.folder / f"{containing}.json", printed(site, "{\n", containing, "}"))


def shell(site, script, **variables):
    for program in ("curl", "jq", "openssl"):
        need(program)
    subprocess.run(["sh", "-c", script], env=site.env | variables, check=True, capture_output=True)


def recorded_orders(site):
    return sorted(path.read_text()[:-1] for path in site.home.rglob("order.txt"))


@pytest.fixture
def orders(site):
    workflow = printed(site, "name: process-order", "order_id", "    bash:")
    site.write(".archon/workflows/process-order.yaml", workflow)
    site.archon("validate", "workflows", "process-order", "--cwd", site.project)

    class Orders(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(ORDERS).encode())

    with HTTPServer(("127.0.0.1", 0), Orders) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        site.env["ORDERS_URL"] = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()


@pytest.fixture
def orders_url(orders):
    sources = printed_json(orders, "orders-production")
    orders.env |= {"ARCHON_WEBHOOK_SOURCES": str(sources), "ORDER_SIGNING_SECRET": SECRET}
    daemon = orders.serve(host="orders-host")
    return f"{daemon.address('webhooks')}/webhooks/sources/orders-production"


def test_signing_from_a_shell(orders, orders_url):
    recipe = printed(orders, "body='", "openssl", "  --data-binary")
    shell(orders, re.sub(r"https://[^']+", orders_url, recipe))
    orders.wait_for_runs(1)
    assert recorded_orders(orders) == ["order-123"]


def test_polling_into_a_daemon(orders, orders_url):
    recipe = printed(orders, "#!/bin/sh", "ARCHON_WEBHOOK_URL", "done <")
    for _ in range(2):
        shell(orders, recipe, ARCHON_WEBHOOK_URL=orders_url)
    orders.wait_for_runs(2)
    assert len(orders.json("trigger", "list")) == 2
    assert recorded_orders(orders) == sorted(order["id"] for order in ORDERS)


def test_polling_with_the_command_alone(orders):
    printed_json(orders, "polled-orders")
    recipe = printed(orders, "#!/bin/sh", "trigger fire", "/opt/archon/bin/archon trigger drain")
    for finished in (1, 2):
        shell(orders, recipe)
        orders.wait_for_runs(finished)
    assert len(orders.json("trigger", "list")) == 2
    assert recorded_orders(orders) == sorted(order["id"] for order in ORDERS)


def as_repository(site):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for args in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "First"]):
        subprocess.run(git + args, cwd=site.project, env=site.env, check=True, capture_output=True)


def test_the_schedule_file_runs_in_a_worktree(site):
    site.workflow(
        "refresh-repository-state",
        "inputs: {repository: {required: true}}\nnodes: [{id: a, bash: echo $INPUTS_REPOSITORY}]",
    )
    as_repository(site)
    site.archon("trigger", "fire", "--config", printed_json(site, "macbook-repository-refresh"))
    run = site.wait_for(site.wait_for_runs(1)[0], "completed")
    assert run["nodes"][0]["outputPreview"] == "acme/widgets"
    assert run["working_path"].startswith(str(site.home))


def test_the_github_file_starts_a_review(site):
    site.workflow(
        "review-pull-request",
        """
        inputs: {pull_request_number: {}, repository: {}}
        nodes: [{id: a, bash: 'echo $INPUTS_REPOSITORY $INPUTS_PULL_REQUEST_NUMBER'}]
        """,
    )
    as_repository(site)
    sources = printed_json(site, "github-production")
    site.env |= {"ARCHON_WEBHOOK_SOURCES": str(sources), "WEBHOOK_SECRET": "hush"}
    event = json.loads(shared("data/github/pull_request/opened.payload.json").read_text())
    event["repository"]["full_name"], event["pull_request"]["base"]["ref"] = "acme/widgets", "main"
    body = json.dumps(event).encode()
    signature = "sha256=" + hmac.digest(b"hush", body, "sha256").hex()
    headers = {"x-github-event": "pull_request", "x-hub-signature-256": signature}

    daemon = site.serve(host="build-host-1")
    assert daemon.deliver(body, source="github-production", headers=headers).status_code == 200
    run = site.wait_for(site.wait_for_runs(1)[0], "completed")
    assert run["nodes"][0]["outputPreview"] == f"acme/widgets {event['number']}"
