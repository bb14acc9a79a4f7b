import json
import re
import socket
from urllib.parse import urlsplit

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from actors.listeners.console import events
from actors.runtime.mailbox import Changes
from archond.model.changes import ROUTINE_SWEEP, RunChanged
from tests.support.console import GATE, RUNS, Console, events_of
from tests.support.site import Site, until

QUICK = "mutates_checkout: false\nnodes: [{id: a, bash: echo private-output}]"


def test_gates_take_archons_requests_and_refuse_stale_ones(console):
    api, run = console.admin, console.paused()
    path, gate = f"{RUNS}/{run['id']}", run["metadata"]["approval"]
    (item,) = api.get("/api/runs/attention", params={"runId": run["id"]}).json()["items"]
    assert (item["message"], item["run"]["occurrence"]) == ("Ship it?", gate["pauseId"])

    stale = {"expectedGate": {"nodeId": "ask", "pauseId": "earlier"}}
    assert api.post(f"{path}/approve", json=stale).status_code == 409
    assert api.post(f"{path}/respond", json={"decision": "maybe"}).status_code == 400
    assert api.delete(path).status_code == 400
    fresh = {"comment": "ok", "expectedGate": {"nodeId": "ask", "pauseId": gate["pauseId"]}}
    assert api.post(f"{path}/approve", json=fresh).json()["success"] is True
    done = console.wait_for(run["id"], "completed")
    assert [node["state"] for node in done["nodes"]] == ["completed", "completed"]
    assert done["terminal_record"]["status"] == "completed"
    assert "shipped\n" in [row.get("content") for row in api.get(path).json()["events"]]
    assert api.post(f"{path}/approve", json=fresh).status_code == 409

    rejected = console.paused()["id"]
    api.post(f"{RUNS}/{rejected}/reject", json={"reason": "not today"})
    assert "not today" in console.wait_for(rejected, "cancelled")["metadata"]["error"]


def test_a_signal_and_an_input_keep_every_digit(console):
    body = """
        inputs: {n: {}}
        nodes:
          - {id: wait, wait: {event: built, deadline_ms: 600000}}
          - {id: say, depends_on: [wait], bash: 'echo $INPUTS_N $wait.output.payload'}
    """
    run = console.paused("signalled", body, inputs={"n": 10**30 + 1})
    path = f"{RUNS}/{run['id']}/signal"
    assert console.admin.post(path, json={"event": "other"}).status_code == 400
    console.admin.post(path, content='{"event": "built", "payload": 0.10000000000000000001}')
    said = console.wait_for(run["id"], "completed")["nodes"][1]["outputPreview"]
    assert said == f"{10**30 + 1} 0.10000000000000000001"


def test_cancel_resume_abandon_and_delete(console):
    api = console.admin
    slow = console.start("slow", "nodes: [{id: a, bash: sleep 600}]")
    console.wait_for(slow, "running")
    assert api.post(f"{RUNS}/{slow}/cancel").json()["message"] == "Cancelled slow"
    assert api.delete(f"{RUNS}/{slow}").status_code == 200
    assert api.get(f"{RUNS}/{slow}").status_code == 404

    flaky = "mutates_checkout: false\nnodes: [{id: a, bash: test -e mended}]"
    first, second = (console.wait_for(console.start("flaky", flaky), "failed")["id"] for _ in "12")
    console.site.write("mended", "")
    api.post(f"{RUNS}/{first}/resume")
    api.post(f"{RUNS}/{second}/abandon")
    assert console.wait_for(first, "completed")
    assert console.run(second)["status"] == "cancelled"
    anew = api.post(f"{RUNS}/{second}/again").json()["runId"]
    assert anew not in (first, second) and console.wait_for(anew, "completed")


def test_lists_filter_and_page(console):
    made = [console.wait_for(console.start("listed", QUICK), "completed") for _ in range(3)]
    oldest, middle, newest = (run["id"] for run in made)

    def ids(**query):
        found = console.admin.get(RUNS, params={"workflow": "listed"} | query).json()
        return [run["id"] for run in found["runs"]]

    assert ids(limit=2, mine="true") == [newest, middle]
    assert ids(before=middle, status=["completed", "failed", "completed"]) == [oldest]
    assert ids(conversationId=made[1]["conversation_id"]) == [middle]
    assert ids(status="failed") == ids(codebaseId="/nowhere") == ids(conversationId="x") == []
    again = console.start("listed", cwd=None, conversationId=made[0]["conversation_id"])
    assert console.run(again)["codebase_id"] == made[0]["codebase_id"]


def test_a_trigger_from_definition_to_receipt(console):
    api, path = console.admin, "/api/triggers/nightly"
    binding = {"run": "sleep 600", "cwd": str(console.site.project), "overlap": "queue"}
    made = api.put(path, json={"settings": {"every": "300d"}, "binding": binding})
    assert made.json()["triggers"][0]["status"] == "disabled"
    assert api.post(f"{path}/fire").status_code == 409
    api.post(f"{path}/enable")
    first, second = (api.post(f"{path}/fire").json() for _ in "12")
    running, waiting = (each["bindings"][0]["requestId"] for each in (first, second))

    (resource,) = (each for each in api.get("/api/resources").json() if "nightly" in each["name"])
    assert [each["id"] for each in resource["holders"] + resource["waiting"]] == [running, waiting]
    assert running in api.get(f"/api/receipts/{waiting}").json()["request"]["explanation"]
    assert "The resource is full" in api.get("/resources").text
    assert f'href="/runs/{running}"' in api.get(f"/receipts/{second['id']}").text

    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["archond_trigger_fired_total", "nightly"] == 2
    assert samples["archond_resource_waiting", resource["name"]] == 1
    health = api.get("/api/health").json()
    assert health["concurrency"]["queuedTotal"] == 1
    assert health["attentionDestinations"] == [{"id": "web-push", "state": "no_subscribers"}]

    assert api.post(f"/api/requests/{waiting}/withdraw").json()["withdrawn"]
    done = api.get(f"/api/receipts/{waiting}").json()["receipt"]["actions"]
    deeds = [(each["kind"], each["token"], each["requestId"]) for each in done]
    assert deeds == [("fired", "admin", None), ("withdrawn", "admin", waiting)]
    assert api.post(f"{RUNS}/{running}/again").json()["hint"] == "replay its receipt"
    assert api.post(f"/api/receipts/{first['id']}/replay").json()["replayOf"] == first["id"]
    assert api.post(f"{path}/disable", json={"withdraw": True}).json()["withdrawn"] == 1
    api.post(f"{RUNS}/{running}/cancel")
    assert api.delete(path).json() == {"removed": "nightly"}


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "said"),
    [
        ("GET", f"{RUNS}?limit=0", None, 400, "limit"),
        ("GET", f"{RUNS}?status=done", None, 400, "status"),
        ("GET", f"{RUNS}/%00", None, 400, "NUL"),
        ("GET", "/static/..%2fapp.py", None, 404, "Not found"),
        ("PATCH", RUNS, None, 405, "not allowed"),
        ("POST", f"{RUNS}/x/answer", b"{}", 400, "occurrence"),
        ("POST", f"{RUNS}/x/approve", b"[1]", 400, "object"),
        ("POST", f"{RUNS}/x/approve", b'{"comment": "\xff"}', 400, "The request"),
        ("POST", f"{RUNS}/x/signal", b'{"payload":' + b"[" * 100_000, 400, "deeply"),
        ("POST", f"{RUNS}/x/approve", b" " * (4 * 2**20 + 1), 413, "too large"),
        ("POST", "/api/workflows/x/run", b"{}", 400, "no folder"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_in_words(console, method, path, body, status, said):
    answer = console.admin.request(method, path, content=body)
    assert (answer.status_code, said in answer.json()["error"]) == (status, True), answer.text


def test_pages_take_any_query_and_form(console):
    run_id = console.paused()["id"]
    queries = ("path=x&self=1&=&root=/", "before=%ff&after=%ff&source=%ff", "offset=-1&limit=1e99")
    queries += (
        "start=99999999999999999999&only=x",
        "search=%ff%25&since=x",
        "after=1&find=(&step=%ff",
    )
    pages = "/ /runs /receipts /resources /resources/all /settings /triggers /triggers/x"
    for path in (*pages.split(), f"/runs/{run_id}/log", f"/runs/{run_id}/log.txt"):
        for query in queries:
            assert console.admin.get(f"{path}?{query}").status_code < 500, (path, query)
    for kind in ("application/x-www-form-urlencoded", "multipart/form-data; boundary=x", "?"):
        for body in (b"link=%ff%00&occurrence=%ff", b"\xff\0", b"--x\r\n\r\n", b"&" * 4000):
            for path in ("/sign-in", f"/runs/{run_id}/answer"):
                answer = console.admin.post(path, content=body, headers={"Content-Type": kind})
                assert 400 <= answer.status_code < 500, (path, kind, body)


def test_a_trigger_definition_takes_any_json(console):
    binding = {"run": "true", "cwd": str(console.site.project)}
    for value in (None, [None], {"a": None}, 10**30, 1.5, "\0", "", [[{}]], {"": {"": []}}, True):
        for table, key in [("settings", "every"), ("settings", "inputs"), ("binding", "inputs")]:
            body = {"settings": {"every": "300d"}, "binding": dict(binding)}
            body[table][key] = value
            assert console.admin.put("/api/triggers/odd", json=body).status_code < 500, body


def test_a_stranger_can_make_the_daemon_buffer_little(console):
    assert console.stranger.post("/sign-in", data={"link": "x" * 5000}).status_code == 413
    with socket.create_connection(("127.0.0.1", urlsplit(console.url).port)) as upgrade:
        upgrade.sendall(
            b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        assert upgrade.recv(12) == b"HTTP/1.1 403"


def test_artifacts_neither_run_nor_lead_out(console):
    script = r"""
        mutates_checkout: false
        nodes:
          - id: a
            bash: |
              echo private > private.txt; outside=$PWD; cd $ARTIFACTS_DIR; mkdir sub
              echo '<script>1</script>' | tee page.html > 'sub/a "b"#?.svg'
              printf '\0' | tee data.bin > shot.png; echo > $'\xff'; mkfifo pipe
              ln -s $outside/private.txt file; ln -s $outside folder
    """
    run_id = console.wait_for(console.start("files", script), "completed")["id"]
    listed = console.admin.get(f"/api/runs/{run_id}/artifacts").json()["files"]
    names = ["data.bin", "page.html", "shot.png", "\ufffd", 'sub/a "b"#?.svg']
    assert [file["path"] for file in listed] == names

    def get(path):
        return console.admin.get(f"/api/artifacts/{run_id}/{path}")

    for path in ("page.html", "sub/a%20%22b%22%23%3F.svg"):
        assert f"/{run_id}/{path}" in console.admin.get(f"/runs/{run_id}").text
        shown = get(path)
        assert shown.text == "<script>1</script>\n"
        assert shown.headers["content-type"] == "text/plain; charset=utf-8"
        assert shown.headers["content-security-policy"].startswith("sandbox;")
        assert shown.headers["x-content-type-options"] == "nosniff"
    assert get("shot.png").headers["content-type"] == "image/png"
    assert get("data.bin").headers["content-disposition"].startswith("attachment")
    log = f"..%2f..%2f..%2flogs/{run_id}.jsonl"
    for path in ("file", "folder/private.txt", "pipe", "sub", "sub//x", "x" * 5000, log):
        assert get(path).status_code == 404, path


def test_a_long_log_is_read_from_its_end_or_in_pieces(console):
    body = "mutates_checkout: false\nnodes: [{id: a, bash: seq 220000}]"
    run_id = console.wait_for(console.start("long", body), "completed")["id"]
    path = f"/api/runs/{run_id}/log"
    tail = console.admin.get(path).json()
    assert tail["start"] > 0 and tail["rows"][-1]["type"] == "workflow_complete"
    rows, piece = [], {"next": 0, "more": True}
    while piece["more"]:
        piece = console.admin.get(path, params={"offset": piece["next"]}).json()
        rows += piece["rows"]
    whole = console.admin.get(f"/api/runs/{run_id}/transcript").text
    assert rows == [json.loads(line) for line in whole.splitlines()]


def test_the_banner_lists_every_question_and_the_feed_pages(site):
    console = Console(site)
    site.workflow("gate", GATE)
    parent = console.start("parent", "nodes: [{id: child, workflow: gate}]")
    made = [console.start("gate") for _ in range(31)]
    child = (set(site.wait_for_runs(33, "paused")) - {parent, *made}).pop()
    assert f'action="/runs/{child}/answer"' in console.admin.get(f"/runs/{parent}").text

    banner, feed = (
        console.admin.get("/").text.split("timeline-title")[0],
        console.admin.get("/runs").text,
    )
    assert set(re.findall(r'href="/runs/(.*?)"', banner)) - {parent} == {child, *made}
    older = console.admin.get(re.search(r'rel="next" href="(.*?)"', feed)[1]).text
    listed = re.findall(r'href="/runs/(.*?)"', feed + older)
    assert sorted(listed) == sorted([parent, child, *made])


def test_the_run_page_says_when_logs_are_on_another_host(site, postgres, tmp_path):
    site.env["DATABASE_URL"] = postgres.new_database()
    console = Console(site)
    other = Site(tmp_path / "other", DATABASE_URL=site.env["DATABASE_URL"])
    other.workflow("gate", GATE)
    try:
        with console.admin.stream("GET", "/api/stream/__dashboard__") as response:
            run_id = other.fire("gate", hostId="lab-2")["requestId"]
            assert {"type": "workflow_status", "runId": run_id} in events_of(response)
        console.wait_for(run_id, "paused")
    finally:
        other.close()
    assert "They stay on lab-2" in console.admin.get(f"/runs/{run_id}").text
    assert "stay on lab-2" in console.admin.get(f"/api/runs/{run_id}/log").json()["error"]
    for path in (
        "/",
        "/runs?search=gat",
        "/triggers",
        "/receipts",
        "/resources",
        "/settings",
        "/metrics",
    ):
        assert console.admin.get(path).status_code == 200


def test_events_name_another_process_run_and_carry_no_content(console):
    console.site.workflow("elsewhere", QUICK)
    with console.admin.stream("GET", "/api/stream/__dashboard__") as response:
        heard = []
        console.site.archon("workflow", "run", "elsewhere", "private-message", "--no-worktree")
        run_id = console.admin.get(RUNS, params={"workflow": "elsewhere"}).json()["runs"][0]["id"]
        for event in events_of(response):
            heard.append(event)
            if event == {"type": "dag_node", "runId": run_id}:
                break
    assert {"type": "workflow_status", "runId": run_id} in heard
    assert "private" not in str(heard)


def test_event_streams_are_limited_and_give_their_room_back(site):
    console = Console(site)
    head = (
        "GET /api/stream/__dashboard__ HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: {console.admin.headers['authorization']}\r\n\r\n"
    )

    def reader():
        connection = socket.create_connection(("127.0.0.1", urlsplit(console.url).port))
        connection.sendall(head.encode())
        return connection, connection.recv(12)[-3:]

    readers = [reader() for _ in range(events.MAX_READERS + 1)]
    assert [status for _, status in readers] == [b"200"] * events.MAX_READERS + [b"429"]
    for connection, _ in readers:
        connection.close()
    until(lambda: reader()[1] == b"200")


async def test_a_stalled_reader_holds_one_mailbox_and_then_refreshes(autojump_clock):
    class Runtime:
        changes = Changes()

    frames = events.frames(Runtime, None)
    await anext(frames)
    Runtime.changes.publish(RunChanged(str(n), "running") for n in range(100_000))
    lines = (await anext(frames)).split(b"\n\n")
    assert len(lines) < 1100 and lines[-2] == b'data: {"type":"refresh"}'
    assert await anext(frames) == b": idle\n\n"
    Runtime.changes.publish(ROUTINE_SWEEP)
    assert await anext(frames) == b": idle\n\n"
    await frames.aclose()


def test_openapi_describes_what_the_routes_answer(console):
    document = console.admin.get("/api/openapi.json").json()
    run_id = console.paused()["id"]
    checked = 0
    for path, methods in document["paths"].items():
        content = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        needs_more = any(part in path for part in ("{name}", "receipts/", "/changes"))
        if "application/json" in content and not needs_more:
            query = {"cwd": str(console.site.project)}
            answer = console.admin.get(path.format(id=run_id), params=query)
            schema = content["application/json"]["schema"] | {"components": document["components"]}
            jsonschema.validate(answer.raise_for_status().json(), schema)
            checked += 1
    assert checked > 15


def test_a_caller_that_hangs_up_leaves_nothing_half_done(console):
    body = json.dumps({"settings": {"every": "300d"}, "binding": {"cwd": "/", "run": "true"}})
    address = console.admin.base_url
    with socket.create_connection((address.host, address.port)) as connection:
        connection.sendall(
            f"PUT /api/triggers/unheard HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: {console.admin.headers['Authorization']}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
    until(lambda: console.admin.get("/api/triggers/unheard").is_success)
    console.admin.delete("/api/triggers/unheard").raise_for_status()


def test_a_list_of_triggers_explains_only_the_newest_wait(console):
    api, path = console.admin, "/api/triggers/busy"
    resource = 'a "b" \\ {c}'
    binding = {"run": "sleep 600", "cwd": str(console.site.project), "overlap": "queue"}
    api.put(path, json={"settings": {"every": "300d"}, "binding": binding | {"resource": resource}})
    api.post(f"{path}/enable")
    running, *_ = [api.post(f"{path}/fire").json()["bindings"][0]["requestId"] for _ in range(3)]

    def explained(path):
        (busy,) = (each for each in api.get(path).json()["triggers"] if each["name"] == "busy")
        return ["is full" in (each["detail"] or "") for each in busy["recent"][:2]]

    assert (explained("/api/triggers"), explained(path)) == ([True, False], [True, True])
    families = text_string_to_metric_families(api.get("/metrics").text)
    (waiting,) = (each for each in families if each.name == "archond_resource_waiting")
    assert ({"resource": resource}, 2) in [(each.labels, each.value) for each in waiting.samples]
    api.post(f"{path}/disable", json={"withdraw": True})
    api.post(f"{RUNS}/{running}/cancel")
    api.delete(path).raise_for_status()
