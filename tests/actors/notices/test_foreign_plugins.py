"""A plugin that archond did not write: installing it, talking to it, and outliving its faults."""

import hashlib
import json

import pytest

from archond.config.home import Home
from archond.notices import protocol
from archond.notices.errors import Undelivered
from archond.notices.plugins import find_plugin
from archond.notices.process import open_plugin
from tests.support.foreign_plugin import DESCRIPTOR
from tests.support.notices import Pigeon, configure, pause, wait_for_route
from tests.support.site import until

ROUTE, NOTICE = "pigeon:the loft", "chat/attention_notice"
MANIFEST = {
    "schemaVersion": 1,
    "kind": "chat",
    "name": "pigeon",
    "description": "Carries notices.",
    "executable": "archon-chat-pigeon",
}


def install_as_archon_does(site, descriptor=DESCRIPTOR, plugin_id="acme/birds/pigeon"):
    plugin = Pigeon(site.folder)
    site.write(site.home / "plugins/archon-chat-pigeon", plugin.executable.read_text()).chmod(0o755)
    receipt = {
        "schemaVersion": 1,
        "id": plugin_id,
        "manifest": MANIFEST | {"compatibility": {"archon": ">=0.11.0"}},
        "tag": "v1.0.0",
        "commit": "0" * 40,
        "installedAt": "2027-01-01T00:00:00.000Z",
        "files": [{"path": "archon-chat-pigeon", "sha256": "0" * 64}],
        "descriptor": descriptor,
    }
    site.write(site.home / f"plugins/installed/{plugin_id}/receipt.json", json.dumps(receipt))
    return plugin


def test_a_plugin_that_archon_installed_gets_archons_messages_and_no_secret_of_ours(site):
    pigeon = install_as_archon_does(site)
    site.write(
        site.home / "plugins/installed/acme/pack/receipt.json", '{"manifest":{"kind":"forge"}}'
    )
    ours = {"SLACK_BOT_TOKEN": "xoxb-dummy", "WEBHOOK_SECRET": "dummy"}
    configure(site, ROUTE, variables=pigeon.variables | ours | {"PIGEON_FRIENDS": "p1"})
    site.archon("user", "link", site.user_id, "pigeon:p1")
    site.serve()
    action = json.dumps({"action": "reject", "response": {"text": "no"}})
    run_id = pause(site, action)

    asked = pigeon.wait_for(NOTICE)["params"]
    assert len(asked["notice"].pop("pauseId")) == 36
    assert asked == {
        "destination": "the loft",
        "notice": {
            "type": "gate",
            "runId": run_id,
            "workflowName": "deploy",
            "nodeId": "ask",
            "gateType": "approval",
            "message": action,
            "decisions": [
                {"id": "approve", "label": "Approve"},
                {"id": "reject", "label": "Reject"},
            ],
        },
    }
    flags = dict.fromkeys(("maxAttemptsReached", "writeBack", "newMode", "resumed"), False)
    assert pigeon.wait_for(None)["result"] == {
        "status": "done",
        "result": {"kind": "rejected", "cancelled": True, **flags},
    }
    ended = {"type": "terminal", "runId": run_id, "workflowName": "deploy", "status": "cancelled"}
    assert pigeon.wait_for(NOTICE, 2)["params"] == {
        "destination": "the loft",
        "conversationId": f"loft-{run_id}",
        "notice": ended,
    }
    assert not ours.keys() & pigeon.wait_for("chat/start")["environment"].keys()

    message_wait = {"attention": json.dumps({"action": "resume"})}
    others = [
        ({"wait": message_wait}, "resumed", "completed"),
        ({"approval": {"message": '{"action": "approve"}'}}, "approved", "completed"),
        ({"approval": {"message": '{"action": "cancel"}'}}, "cooperative", "cancelled"),
    ]
    for number, (node, kind, status) in enumerate(others, 2):
        run_id = pause(site, node=node)
        assert pigeon.wait_for(None, number)["result"]["result"]["kind"] == kind
        until(lambda run_id=run_id, status=status: site.status_of(run_id) == status)


def test_a_plugin_that_dies_or_babbles_is_replaced_and_the_notice_still_goes_out(site, pigeon):
    configure(site, ROUTE, variables=pigeon.variables)
    daemon = site.serve()
    for number, fault in enumerate(("die", "babble"), 1):
        pause(site, fault)
        assert pigeon.wait_for(NOTICE, number)["params"]["notice"]["message"] == fault
    assert [event["error"] for event in daemon.events("actor_failed")] == [
        "The plugin exited with code 1: lost my way with ${PIGEON_TOKEN}",
        "The plugin wrote a line that is not JSON-RPC",
    ]
    assert len(site.processes(having="archon-chat-pigeon")) == 1

    (site.home / "plugins/archon-chat-pigeon").write_text("#!/bin/sh\necho no wings >&2; exit 3\n")
    pause(site, "poison")
    pause(site, "after the poison")
    until(lambda: "after the poison" in pigeon.log.read_text())
    [plugin] = site.processes(having="archon-chat-pigeon")
    plugin.kill()
    wait_for_route(
        site,
        ROUTE,
        state="plugin_down",
        waiting=1,
        detail="The plugin exited with code 3: no wings",
    )


async def test_a_plugin_that_hangs_is_given_up_and_killed(site, pigeon):
    plugin = find_plugin(Home(site.home), "pigeon")
    variables = {"HOME": str(site.folder), "PIGEON_LOG": str(pigeon.log)}
    hang = {"destination": "loft", "notice": {"message": "hang"}}
    with pytest.raises(Undelivered, match="did not reply to chat/attention_notice"):
        async with open_plugin(plugin.argv, variables, reply_seconds=0.5) as connection:
            await connection.call(protocol.POST, hang)
    assert site.processes() == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": "0.9.0"}, "no longer matches its install receipt"),
        ({"capabilities": {}}, "lacks the attentionNotices capability"),
    ],
)
def test_a_plugin_that_cannot_serve_a_route_says_why(site, change, reason):
    install_as_archon_does(site, DESCRIPTOR | change)
    configure(site, ROUTE)
    assert reason in site.archon("notice", "test", check=False).stdout


def test_adding_and_removing_reach_a_running_daemon_and_write_archons_receipt(site):
    pigeon = Pigeon(site.folder)
    configure(site, ROUTE, variables=pigeon.variables)
    site.serve()
    wait_for_route(site, ROUTE, state="misconfigured")
    site.write(site.folder / "archon-plugin.json", "\ufeff" + json.dumps(MANIFEST) + "\r\n")
    for _ in ("install", "update"):
        assert site.json("plugin", "add", site.folder)["id"] == "local/pigeon"
    wait_for_route(site, ROUTE, state="active")

    receipt = json.loads((site.home / "plugins/installed/local/pigeon/receipt.json").read_text())
    digest = hashlib.sha256(pigeon.executable.read_bytes()).hexdigest()
    assert (receipt["manifest"], receipt["descriptor"]) == (MANIFEST, DESCRIPTOR)
    assert receipt["files"] == [{"path": "archon-chat-pigeon", "sha256": digest}]
    listed = {each["id"]: each["allowlist"] for each in site.json("plugin", "list")}
    assert list(listed) == ["slack", "telegram", "ntfy", "apprise", "local/pigeon"]
    assert listed["local/pigeon"] == "PIGEON_FRIENDS"

    site.archon("plugin", "remove", "pigeon")
    wait_for_route(site, ROUTE, state="misconfigured")
    assert [path for path in (site.home / "plugins").rglob("*") if path.is_file()] == []


def test_what_is_no_plugin_or_would_displace_one_is_refused(site):
    pigeon = install_as_archon_does(site)
    assert "acme/birds/pigeon is already" in site.fails("plugin", "add", pigeon.executable)
    script = site.write("hello", "#!/bin/sh\necho hello\n")
    assert "does not speak archon-chat/1" in site.fails("plugin", "add", script)
    assert "There is no file" in site.fails("plugin", "add", "owner/repo")
    assert "part of archon" in site.fails("plugin", "remove", "slack")

    receipt = site.home / "plugins/installed/acme/birds/pigeon/receipt.json"
    receipt.write_text(receipt.read_text().replace('"path": "', '"path": "../../project/'))
    assert "files[0].path" in site.archon("plugin", "list").stdout
    site.archon("plugin", "remove", "acme/birds/pigeon")
    assert not receipt.exists()
    assert "is not this plugin's" in site.fails("plugin", "add", pigeon.executable)
