"""The daemon as a host, fed by deliveries and commands."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tests.support.site import HOST, SECRET, Site, signed, until

COUNT = """
    mutates_checkout: false
    inputs: {n: {}}
    nodes:
      - id: count
        bash: echo "$INPUTS_N $WORKFLOW_ID" >> ran
    """


@pytest.fixture
def counting(site):
    site.workflow("count", COUNT)
    site.source(site.binding("count", inputMapping={"n": "/n"}))
    return site


def ran(site):
    return [line.split() for line in (site.project / "ran").read_text().splitlines()]


def test_the_table_of_answers(counting):
    daemon = counting.serve()
    assert daemon.deliver({"n": 1}, "first").text == "OK"
    assert daemon.deliver({"n": 1}, "first").status_code == 200
    assert daemon.deliver(b'{"n":1}', "first").status_code == 409
    assert daemon.deliver({"n": 2}, source="other").status_code == 404
    assert daemon.deliver({"n": 3}, headers={"webhook-signature": "v1,AAAA"}).status_code == 401
    assert daemon.deliver(b"\xff\xfe").json() == {"error": "Body is not UTF-8"}
    assert daemon.deliver(b"{").json() == {"error": "Malformed payload"}
    assert daemon.deliver({"other": 4}).status_code == 200

    counting.wait_for_runs(1)
    outcomes = [receipt["outcome"] for receipt in counting.json("trigger", "list")]
    assert outcomes == ["unmatched", "malformed", "matched"]
    assert [n for n, _ in ran(counting)] == ["1"]
    assert SECRET not in daemon.log_path.read_text()


def test_the_size_limit_is_inclusive_and_holds_for_streams(counting):
    daemon = counting.serve(host=None)
    largest = b'{"n": 1}'.ljust(32 * 2**20)
    assert daemon.deliver(largest).status_code == 200
    assert daemon.deliver(largest + b" ").status_code == 413

    url = f"{daemon.address('webhooks')}/webhooks/sources/orders"
    assert daemon.http.post(url, content=iter([largest, b" "])).status_code == 413
    assert len(counting.json("trigger", "list")) == 1


@pytest.mark.parametrize(
    "garbage",
    [
        b"\x00\xff\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nx",
        b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\nHTTP2-Settings: !\r\n\r\n",
        b"POST /webhooks/sources/\xff HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n",
        b"POST /webhooks/sources/orders HTTP/1.1\r\nHost: a\r\nContent-Length: -1\r\n\r\n",
        b"POST /webhooks/sources/orders HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nshort",
        b"POST /webhooks/sources/orders HTTP/1.1\r\nHost: a\r\nX: " + b"y" * 100_000,
    ],
    ids=["binary", "websocket", "h2c", "path", "length", "short", "header"],
)
def test_a_malformed_request_harms_no_listener(counting, garbage):
    daemon = counting.serve(host=None)
    with socket.create_connection(("127.0.0.1", urlsplit(daemon.address("webhooks")).port)) as raw:
        raw.sendall(garbage)
    assert daemon.deliver({"n": 1}).status_code == 200
    assert daemon.stop() == 0
    assert [event for event in daemon.events() if event["level"] == "error"] == []


def test_without_a_host_it_records_and_starts_nothing(counting):
    daemon = counting.serve(host=None)
    daemon.deliver({"n": 1})
    (receipt,) = counting.json("trigger", "list")
    assert counting.json("trigger", "inspect", receipt["id"])["bindings"][0]["status"] == "pending"

    counting.archon("trigger", "drain", "--host", HOST)
    counting.wait_for_runs(1)
    assert daemon.events("run_started") == []


def test_what_was_acknowledged_survives_a_kill_and_runs_in_order(any_site):
    site = any_site
    site.workflow("count", COUNT)
    site.source(site.binding("count", inputMapping={"n": "/n"}))
    recorder = site.serve(host=None)
    for n in range(40):
        assert recorder.deliver({"n": n}).status_code == 200
    recorder.kill()

    site.serve()
    site.wait_for_runs(40)
    assert [int(n) for n, _ in ran(site)] == list(range(40))


def test_an_unknown_run_as_user_gives_500_and_no_receipt(site):
    stranger = "2a568f73-e217-40ca-b17d-a784d19fd43a"
    site.workflow("count", COUNT)
    site.source(site.binding("count", runAsUserId=stranger))
    daemon = site.serve()
    assert daemon.deliver({}, "one").status_code == 500
    assert stranger in daemon.events("delivery_failed")[0]["error"]

    site.archon("user", "add", "orders", "--id", stranger)
    assert daemon.deliver({}, "one").status_code == 200
    site.wait_for_runs(1)


def test_a_daemon_and_eight_commands_run_each_request_once(any_site):
    site = any_site
    site.workflow(
        "count",
        """
        mutates_checkout: false
        nodes:
          - id: count
            bash: echo "+ $WORKFLOW_ID" >> ran; sleep 0.05; echo "- $WORKFLOW_ID" >> ran
        """,
    )
    site.source(site.binding("count", capacity=2))
    config = site.fire_file("count", capacity=2)
    daemon = site.serve()
    # With no record of a daemon to defer to, each command admits and starts runs by itself.
    record = site.home / "run" / "daemon.lock"

    def fire(n):
        return site.json("trigger", "fire", "--config", config, "--delivery-id", n // 2)["id"]

    with ThreadPoolExecutor(8) as pool:
        receipts = set(pool.map(fire, range(8)))
        record.write_text("")
        racing = pool.map(fire, range(8, 24))
        for _ in range(20):
            assert daemon.deliver().status_code == 200
        receipts |= set(racing)

    assert len(receipts) == 12
    run_ids = site.wait_for_runs(32)
    assert sorted(run_id for sign, run_id in ran(site) if sign == "+") == sorted(run_ids)
    running = 0
    for sign, _ in ran(site):
        running += 1 if sign == "+" else -1
        assert running <= 2


def test_a_second_daemon_is_refused(site):
    daemon = site.serve()
    assert f"pid {daemon.process.pid}" in site.fails("serve")
    status = site.json("status")
    assert (status["pid"], status["host"]) == (daemon.process.pid, HOST)
    assert {"journal", "hosts", "runs", "listeners"} <= {each["name"] for each in status["actors"]}
    assert (site.home / "run").stat().st_mode & 0o777 == 0o700
    assert (site.home / "archond.db").stat().st_mode & 0o777 == 0o600

    assert daemon.stop() == 0
    assert "not running" in site.archon("status", check=False).stdout


def test_a_home_too_deep_for_a_socket_address_still_works(tmp_path):
    site = Site(tmp_path / ("deep" * 30))
    try:
        daemon = site.serve()
        assert site.json("status")["pid"] == daemon.process.pid
    finally:
        site.close()


def test_a_missing_secret_stops_the_start(counting):
    del counting.env["ORDER_SIGNING_SECRET"]
    assert "ORDER_SIGNING_SECRET" in counting.fails("serve")


def test_the_listeners_may_not_share_a_port(site):
    assert "both set" in site.fails("serve", "--port", 18787, env={"ARCHON_WEBHOOK_PORT": "18787"})


def test_a_detached_binding_outlives_the_daemon(site, held):
    work = held(site)
    daemon = site.serve()
    run_id = site.fire("held", detach=True)["runId"]
    until(lambda: work.has_started(run_id))
    assert daemon.stop() == 0

    site.serve()
    waiting = site.fire("held")
    assert waiting["blocker"] == {"kind": "run", "id": run_id}
    work.release()
    site.wait_for(run_id, "completed")
    site.wait_for(waiting["requestId"], "completed")


def test_the_host_limit_bounds_lanes(site, held):
    work = held(site)
    site.write(site.home / "config.yaml", "maxConcurrentRuns: 2")
    site.serve()
    lanes = [site.fire("held", per="k", inputs={"k": key}) for key in "abcd"]
    assert [lane["status"] for lane in lanes] == ["admitted", "admitted", "queued", "queued"]
    waiting = site.json("trigger", "inspect", lanes[2]["requestId"])
    assert "maxConcurrentRuns" in waiting["explanation"]

    work.release(lanes[0]["runId"])
    until(lambda: work.has_started(lanes[2]["requestId"]))
    assert site.status_of(lanes[3]["requestId"]) is None


def test_steps_get_no_secret(counting):
    counting.workflow("count", "inputs: {n: {}}\nnodes: [{id: env, bash: env > seen}]")
    daemon = counting.serve()
    body = json.dumps({"n": 1}).encode()
    daemon.deliver(body, headers=signed(body))
    counting.wait_for_runs(1)
    seen = (counting.project / "seen").read_text()
    assert "INPUTS_N=1" in seen
    assert SECRET not in seen


def test_room_is_not_kept_for_an_absent_host(site, held):
    work = held(site)
    site.write(site.home / "config.yaml", "maxConcurrentRuns: 1")
    site.serve()
    running = site.fire("held")["runId"]
    assert site.fire("held", hostId="cron", resource="theirs")["status"] == "queued"
    ours = site.fire("held", resource="ours")["requestId"]
    work.release(running)
    until(lambda: work.has_started(ours), within=30)


def test_the_daemon_leaves_detached_runs_to_their_own_processes(site):
    site.workflow("who", "mutates_checkout: false\nnodes: [{id: a, bash: echo $MINE >> ran}]")
    config = site.fire_file("who", capacity=9)
    daemon = site.serve(host=None)
    for _ in range(4):
        site.archon("workflow", "run", "who", "--detach", env={"MINE": "mine"})
        site.archon("trigger", "fire", "--config", config, env={"MINE": "mine"})
    site.wait_for_runs(8)
    assert (ran(site), daemon.events("run_started")) == ([["mine"]] * 8, [])
