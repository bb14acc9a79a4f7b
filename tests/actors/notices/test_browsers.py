"""Web Push on the real daemon: a ledger for each browser."""

import pytest
from msgspec.structs import replace

from archond.errors import Invalid
from archond.model.notice import BrowserKeys
from archond.operations.notices import browsers
from tests.support.notices import as_user, configure, pause, route, subscribe, wait_for_route
from tests.support.site import until

LOOPBACK = {"allowPrivate": ["127.0.0.1"]}


def test_each_browser_hears_once_of_what_happens_after_it_subscribes(site, push):
    configure(site, webPush=LOOPBACK)
    daemon = site.serve()
    earlier = pause(site)
    assert route(site, "web-push")["state"] == "no_subscribers"
    assert site.sql("SELECT * FROM notices") == []

    phone, _, _ = (subscribe(site, push, name) for name in ("phone", "flaky", "gone"))
    push.refusals = {"flaky": (503, {}, b"try later"), "gone": (410, {}, b"")}
    run_id = pause(site)
    site.archon("workflow", "approve", earlier)
    assert push.wait_for("phone").data == {
        "runId": run_id,
        "workflowName": "deploy",
        "kind": "gate",
    }
    assert push.wait_for("phone", 2).data["kind"] == "route"  # That one has gone.
    refusal = "127.0.0.1 answered 503 try later"
    flaky = wait_for_route(site, "web-push", state="failing", detail=refusal, waiting=2)
    assert len(flaky["browsers"]) == 2

    daemon.kill()
    push.refusals = {}
    site.serve()
    push.wait_for("flaky")
    site.archon("workflow", "approve", run_id)
    wait_for_route(site, "web-push", waiting=0)
    for browser in ("phone", "flaky"):
        asked, ended = (call.data for call in push.seen(browser) if call.data["runId"])
        assert (asked["kind"], ended["ending"]) == ("gate", "completed")

    as_user(site, browsers.unsubscribe_browser, browsers.Unsubscribe(phone.endpoint))
    site.archon("notice", "test", "web-push")
    assert (len(push.seen("phone")), push.seen("flaky")[-1].data["kind"]) == (3, "test")


def test_a_contact_that_apple_refuses_is_warned_of_and_costs_no_subscription(site, push):
    configure(site, webPush=LOOPBACK | {"subject": "mailto:ops@localhost"})
    subscribe(site, push, "iphone")
    assert "BadJwtToken" in site.archon("notice", "test", check=False).stdout
    daemon = site.serve()
    until(lambda: daemon.events("push_contact_unreachable"))
    assert "mailto:ops@localhost" in route(site, "web-push")["detail"]
    pause(site)
    until(lambda: "403" in route(site, "web-push")["detail"])
    assert "BadJwtToken" in route(site, "web-push")["detail"]

    configure(site, webPush=LOOPBACK | {"subject": "mailto:ops@example.com"})
    assert push.wait_for("iphone").headers["claims"]["sub"] == "mailto:ops@example.com"


def test_a_subscription_that_could_never_work_is_refused(site, push):
    with pytest.raises(Invalid, match="allowPrivate"):
        subscribe(site, push, "phone")
    configure(site, webPush=LOOPBACK)
    good = subscribe(site, push, "phone")
    with pytest.raises(Invalid, match="P-256"):
        as_user(
            site, browsers.subscribe_browser, replace(good, keys=BrowserKeys("B" * 87, "a" * 22))
        )
    assert len(site.json("notice", "status")["routes"][0]["browsers"]) == 1


def test_a_browser_is_made_ready_before_its_first_notice(site, push):
    configure(site, webPush=LOOPBACK)
    daemon = site.serve()
    subscribe(site, push, "phone")
    until(lambda: daemon.events("browser_ready"))
    assert push.calls == []
    run_id = pause(site)
    assert push.wait_for("phone").data["runId"] == run_id


def test_a_damaged_key_file_is_shown_and_costs_no_notice(site, push):
    configure(site, webPush=LOOPBACK)
    subscribe(site, push, "phone")
    path = site.home / "web-push-vapid.json"
    keys = path.read_text()
    path.write_text("{}")
    site.serve()
    run_id = pause(site)
    until(lambda: path.name in (route(site, "web-push")["detail"] or ""))
    path.write_text(keys)
    assert push.wait_for("phone").data["runId"] == run_id
