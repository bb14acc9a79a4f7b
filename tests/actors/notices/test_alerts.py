"""One notice when something goes wrong and one when it recovers, on the real daemon."""

import json
import time

import pytest

from archond import clock
from archond.model.changes import Sweep
from archond.operations.admin.daemon import Announce, announce
from tests.support.notices import configure, operate, wait_for_route
from tests.support.services import Service
from tests.support.site import HOST, until

ROUTE = "pigeon:loft"


@pytest.fixture
def told(site, pigeon):
    """Waits until the route has been sent so many alerts, and gives the first line of each."""
    configure(site, ROUTE, variables=pigeon.variables)

    def titles(count):
        pigeon.wait_for("chat/send", count)
        wait_for_route(site, ROUTE, waiting=0)
        sent = [message["params"] for message in pigeon.heard("chat/send")]
        assert {text["conversationId"] for text in sent} == {"loft"}
        return [text["text"].partition("\n")[0] for text in sent]

    return titles


def trigger(site, run="true", **keys):
    settings = {"enabled": True} | ({} if "type" in keys else {"type": "schedule", "every": "30d"})
    lines = [f"{key} = {json.dumps(value)}" for key, value in (settings | keys).items()]
    binding = f'name = "job"\ncwd = "{site.project}"\nrun = {json.dumps(run)}'
    head = [f'host = "{HOST}"', "[[bindings]]", binding, "[[triggers]]", 'name = "nightly"']
    site.write(site.home / "triggers.toml", "\n".join([*head, 'binding = "job"', *lines]))


def backdate(site, table, column, seconds):
    """Let time pass for one kind of row."""
    site.sql(
        f"UPDATE {table} SET {column} = :then RETURNING 1", then=clock.stamp(time.time() - seconds)
    )


def test_an_overdue_trigger_is_told_once_across_restarts_and_again_when_it_recovers(site, told):
    trigger(site, expect_every="1h")
    daemon = site.serve()
    site.archon("trigger", "fire", "nightly")
    site.wait_for_runs(1)
    daemon.stop()
    backdate(site, "triggers", "enabled_at", 86400)
    backdate(site, "triggers", "last_success_at", 61 * 60)

    daemon = site.serve()
    assert told(1) == ["The trigger nightly is overdue"]
    daemon.kill()
    site.serve()
    assert site.json("notice", "status")["alerts"][0]["alert"]["kind"] == "overdue"
    site.archon("trigger", "fire", "nightly")
    assert told(2) == ["The trigger nightly is overdue", "nightly is no longer overdue"]


def test_a_deadline_that_passes_in_silence_is_noticed_and_disabling_ends_the_alert(
    site, told, pigeon
):
    trigger(site, expect_every="1s")
    site.serve()
    told(1)
    site.archon("trigger", "disable", "nightly")
    assert len(told(2)) == 2
    assert "disabled or removed" in pigeon.heard("chat/send")[1]["params"]["text"]


def test_failures_in_a_row_are_told_once_and_a_lost_owner_counts(any_site, told, pigeon):
    site = any_site
    trigger(site, ". ./behaviour")
    daemon = site.serve()

    def fire(behaviour):
        site.write("behaviour", behaviour)
        site.archon("trigger", "fire", "nightly")

    for count in (1, 2):
        fire("echo the disk is full >&2; exit 1")
        failed = site.wait_for_runs(count, "failed")
    fire("true")
    assert told(2) == ["nightly failed", "nightly works again"]
    text = pigeon.heard("chat/send")[0]["params"]["text"]
    assert "the disk is full" in text and text.endswith(f"/runs/{failed[0]}")

    fire("touch started; sleep 600")
    until((site.project / "started").exists)
    daemon.kill()
    site.kill_keepers()  # Or the next daemon would adopt the step.
    site.serve()
    assert told(3)[2] == "Flapping: nightly failed"
    assert "owner_lost" in pigeon.heard("chat/send")[2]["params"]["text"]


def test_a_request_that_cannot_start_is_told_and_a_manual_failure_is_not(site, told):
    site.serve()
    site.workflow("manual", "nodes: [{id: a, bash: exit 1}]")
    site.archon("workflow", "run", "manual", check=False)
    site.archon("trigger", "fire", "--config", site.fire_file("absent"), check=False)
    assert told(1) == ["absent could not start"]


def test_a_trigger_that_is_failing_or_unavailable_is_told(site, told):
    trigger(site, type="poll", every="1s", max_backoff="1s", command="cat state", format="text")
    site.serve()
    assert told(1) == ["The trigger nightly is failing"]
    site.write("state", "fine")
    assert told(2)[1] == "nightly is no longer failing"

    trigger(site, type="watch", path=str(site.project / "inbox"))
    assert told(3)[2] == "Flapping: The trigger nightly is unavailable"


def test_a_silent_host_at_the_head_of_a_queue_is_told_with_the_way_out(any_site, told, pigeon):
    site = any_site
    site.workflow("job", "nodes: [{id: a, bash: 'true'}]")
    site.source(site.binding("job", hostId="attic"))
    daemon = site.serve()
    daemon.deliver()
    if "DATABASE_URL" in site.env:
        site.sql("INSERT INTO hosts VALUES ('attic', 'its-home', '2020') RETURNING 1")
    else:
        backdate(site, "receipts", "received_at", 600)
    operate(site, announce, Announce([Sweep()]))
    assert told(1) == ["The host attic is silent, and holds up a queue"]

    advice = pigeon.heard("chat/send")[0]["params"]["text"].splitlines()[1]
    site.archon(*advice.partition("run: archon ")[2].split())
    operate(site, announce, Announce([Sweep()]))
    assert told(2)[1] == "The host attic no longer holds up any work"


class Monitor(Service):
    def respond(self, path, headers, body):
        self.record(path, {})
        return (500 if len(self.calls) == 1 else 200), {}, b""


def test_the_heartbeat_goes_on_after_a_refusal_and_its_address_stays_out_of_the_log(site):
    with Monitor() as monitor:
        configure(site, heartbeat={"url": f"{monitor.url}/private-key", "everySeconds": 1})
        daemon = site.serve()
        monitor.wait_for("/private-key", 2)
    assert daemon.events("heartbeat_failed")[0]["error"] == "The monitor answered 500"
    assert "private-key" not in daemon.log_path.read_text()
