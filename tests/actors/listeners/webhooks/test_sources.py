import json
import re
import textwrap

from archond import clock
from archond.sources.github_events import ACTIONS
from tests.support.manual import PROJECT, blocks
from tests.support.programs import shared
from tests.support.site import until
from tests.support.sources import (
    expected_github_event,
    github_delivery,
    github_source,
    standard_delivery,
    standard_source,
    write_sources,
)

MANUAL = (PROJECT / "docs/webhooks.md").read_text()
ECHO = """
inputs: {value: {}}
nodes:
  - id: echo
    bash: printf %s "$INPUTS_VALUE" > value
"""


def serve(site, *sources, **options):
    """Gives a function that posts a delivery to a path below /webhooks."""
    site.home.mkdir(exist_ok=True)
    site.env["ARCHON_WEBHOOK_SOURCES"] = str(write_sources(site.home, *sources))
    daemon = site.serve(**options)
    address = daemon.address("webhooks")
    return lambda path, delivery: daemon.http.post(
        f"{address}/webhooks/{path}", content=delivery.body, headers=delivery.headers
    )


def test_the_standard_webhooks_library_starts_a_run(site):
    site.workflow("echo", ECHO)
    post = serve(site, standard_source(site.binding("echo", inputMapping={"value": "/order"})))
    order = '{"id":9007199254740993,"price":0.10,"note":"é $(x)"}'
    for _ in range(2):
        assert post("sources/orders", standard_delivery(f'{{"order": {order}}}')).text == "OK"
    assert post("sources/orders", standard_delivery("{}")).status_code == 409
    assert post("sources/orders", standard_delivery("{", "msg_2")).status_code == 400
    site.wait_for_runs(1)
    assert (site.project / "value").read_text() == order
    assert [each["outcome"] for each in site.json("trigger", "list")] == ["malformed", "matched"]


def test_every_real_github_payload_gets_its_receipt(site):
    files = sorted(shared("data/github").glob("*/*.json"))
    bindings = [
        site.binding(
            "work",
            bindingId=f"{kind} {action}",
            selector={"kind": kind, "actions": [action]},
            inputMapping={"value": {"source": "field", "field": "repository.path"}},
        )
        for kind, actions in ACTIONS.items()
        for action in actions
    ]
    post = serve(site, github_source(*bindings), host=None)
    expected = {}
    for file in files:
        event, body = file.parent.name, file.read_bytes()
        delivery_id, payload = f"{event}/{file.name}", json.loads(body)
        assert post("sources/hub", github_delivery(event, body, delivery_id)).status_code == 200
        if kind := expected_github_event(event, payload):
            inputs = {"value": payload["repository"]["full_name"]}
            expected[delivery_id] = "matched", " ".join(kind), inputs
        else:
            expected[delivery_id] = "unsupported", None, None

    rows = site.sql(
        "SELECT delivery_id, outcome, binding, event_inputs FROM receipts"
        " LEFT JOIN requests ON receipt_id = receipts.id"
    )
    assert len(rows) == len(files) > 30
    assert {
        delivery_id: (
            outcome,
            binding and json.loads(binding)["bindingId"],
            json.loads(inputs or "null"),
        )
        for delivery_id, outcome, binding, inputs in rows
    } == expected


def test_the_manuals_source_works(site):
    site.workflow("echo", ECHO.replace("value:", "text:").replace("_VALUE", "_TEXT"))
    module = site.write("doorbell.py", re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    site.env["BELL"] = "ding"
    config = {"tokenSecretEnv": "BELL", "binding": site.binding("echo")}
    post = serve(site, {"sourceInstanceId": "door", "module": str(module), "config": config})
    for token, answer in [("dong", 401), ("ding", 200)]:
        delivery = github_delivery("", b'{"text": "hello"}', **{"x-token": token})
        assert post("sources/door", delivery).status_code == answer
    site.wait_for_runs(1)
    assert (site.project / "value").read_text() == "hello"


def test_a_finished_check_signals_the_one_run_that_owns_the_pull_request(site):
    site.workflow(
        "review",
        """
        mutates_checkout: false
        nodes:
          - id: open
            bash: >-
              echo '{"repo": {"host": "GitHub.com", "path": "acme/Site"}, "number": '$INPUTS_N'}'
            output_type: pull-request
          - id: checks
            depends_on: [open]
            wait: {event: checks.complete, deadline_ms: 600000}
        """,
    )
    post = serve(site)
    owner, *rivals = (site.fire("review", inputs={"n": n})["requestId"] for n in (1, 2, 2))
    site.wait_for_runs(3, "paused")

    def finish(at):
        run = {"id": 1, "name": "ci", "head_sha": "a", "status": "completed", "completed_at": at}
        run |= {"conclusion": "failure", "pull_requests": [{"number": 1}, {"number": 2}]}
        payload = {
            "action": "completed",
            "repository": {"full_name": "Acme/site"},
            "check_run": run,
        }
        assert post("github", github_delivery("check_run", json.dumps(payload).encode())).is_success
        return {run_id for (run_id,) in site.sql("SELECT id FROM runs WHERE awaited_event <> ''")}

    assert finish("2020-01-01T00:00:00Z") == {owner, *rivals}
    assert finish(clock.now()) == set(rivals)
    site.wait_for_runs(1)
    ((output,),) = site.sql(
        "SELECT output FROM steps WHERE run_id = :id AND path = 'checks'", id=owner
    )
    assert json.loads(output)["payload"] == {"name": "ci", "revision": "a", "conclusion": "failure"}
    assert post("github", standard_delivery("{}")).status_code == 401


def test_the_manuals_workflow_waits_for_all_checks(site):
    (loop,) = (each.text for each in blocks("yaml") if "gh pr checks" in each.text)
    opening = """
        - id: open
          bash: >-
            echo '{"repo": {"host": "github.com", "path": "acme/site"}, "number": 1}'
          output_type: pull-request
        """
    site.workflow("review", "nodes:" + textwrap.dedent(opening) + loop)
    # As the real one, it exits with 8 while a check is pending, and with 1 once any has failed.
    gh = site.write("bin/gh", '#!/bin/sh\necho "$*" >> asked; exit $(cat state)')
    gh.chmod(0o755)
    site.env["PATH"] = f"{gh.parent}:{site.env['PATH']}"
    post = serve(site)
    run_id = site.fire("review")["requestId"]

    def finish(name, conclusion, state):
        site.write("state", state)
        run = {"id": 1, "name": name, "head_sha": "a", "status": "completed"}
        run |= {"conclusion": conclusion, "pull_requests": [{"number": 1}]}
        payload = {"action": "completed", "repository": {"full_name": "acme/site"}}
        body = json.dumps(payload | {"check_run": run | {"completed_at": clock.now()}})
        assert post("github", github_delivery("check_run", body.encode())).is_success

    site.wait_for_runs(1, "paused")
    finish("lint", "success", "8")
    until((site.project / "asked").exists)
    site.wait_for_runs(1, "paused")
    finish("tests", "failure", "1")
    assert site.wait_for_runs(1, "failed") == [run_id]
    assert (site.project / "asked").read_text() == "pr checks 1\n" * 2
