"""The settings page in a browser: notifications, devices and routes."""

import json
import subprocess

import pytest
import trustme
from playwright.sync_api import expect

from tests.support.browser import PHONE, press, sign_in
from tests.support.gitea import free_port
from tests.support.notices import configure, wait_for_route
from tests.support.programs import need
from tests.support.site import until

NOTIFICATIONS = """async () => (await (await navigator.serviceWorker.ready).getNotifications())
    .map(({ title, tag, data }) => [title, tag, data.path])"""
SWITCH = "Also notify this browser when the console is closed"
TEST = "Send this browser a test"


@pytest.fixture(autouse=True)
def no_browsers_afterwards(console):
    yield
    for device in console.admin.get("/api/devices").json():
        console.admin.delete(f"/api/devices/{device['id']}")


def sign_in_at_settings(page, console, *options):
    page.goto(console.link(*options).replace("#", "?back=/settings#"))
    expect(page.locator("#connection")).to_have_text("Live")


def subscribed(page, console, push, name, *options):
    """The browser's own push service is out of reach, so ours stands in for that one call."""
    page.expose_function("subscribeAtOurs", lambda key: push.subscribe(name, key))
    page.add_init_script("""
        const made = () => localStorage.made
            ? { ...JSON.parse(localStorage.made), unsubscribe() { delete localStorage.made; } }
            : null;
        PushManager.prototype.getSubscription = async () => made();
        PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
            localStorage.made = JSON.stringify(await subscribeAtOurs(applicationServerKey));
            return made();
        };
    """)
    sign_in_at_settings(page, console, *options)
    page.get_by_label(SWITCH).check()
    expect(page.get_by_role("button", name=TEST)).to_be_visible()


def test_a_subscription_shows_tagged_notifications_and_outlives_its_session(console, page, push):
    subscribed(page, console, push, "pushed")
    expect(page.get_by_text("1 subscribed")).to_be_visible()
    run_id = console.paused("pushed")["id"]
    payload = push.wait_for("pushed").data

    devtools, registrations = page.context.new_cdp_session(page), []
    devtools.on(
        "ServiceWorker.workerRegistrationUpdated",
        lambda update: registrations.extend(update["registrations"]),
    )
    devtools.send("ServiceWorker.enable")
    until(lambda: page.title() and registrations)
    message = {"origin": console.url, "registrationId": registrations[0]["registrationId"]}
    message["data"] = json.dumps(payload)

    def push_and_look():
        # Chromium forgets a notification that is listed while it is being shown.
        devtools.send("ServiceWorker.deliverPushMessage", message)
        page.wait_for_timeout(500)
        return page.evaluate(NOTIFICATIONS)

    shown = until(push_and_look)
    assert shown == [["pushed", run_id, f"runs/{run_id}"]]

    page.goto("about:blank")  # Or it would reload, on finding itself signed out.
    console.site.sql(
        "UPDATE credentials SET expires_at = '2001' WHERE kind = 'session' RETURNING 1"
    )
    assert [each["signedInAt"] for each in console.admin.get("/api/devices").json()] == [None]
    sign_in_at_settings(page, console)
    expect(page.get_by_label(SWITCH)).to_be_checked()
    (device,) = console.admin.get("/api/devices").json()
    assert device["push"] and device["signedInAt"]

    page.get_by_label(SWITCH).uncheck()
    expect(page.get_by_text("no subscribers")).to_be_visible()
    expect(page.get_by_role("button", name=TEST)).to_be_hidden()


def test_the_switch_and_the_test_speak_of_this_browser_and_revoking_ends_its_pushes(
    console, browser, page, push
):
    subscribed(page, console, push, "desk")
    user_id, _ = console.member("grace")
    with browser.new_context(permissions=["notifications"]) as other:
        subscribed(phone := other.new_page(), console, push, "phone", "--user", user_id)
        expect(phone.locator("#devices [id^=device-]")).to_have_count(1)
        press(phone, TEST)
        expect(phone.locator("#toast")).to_have_text("A test notice was sent to this browser")
        assert (len(push.seen("phone")), push.seen("desk")) == (1, [])
        press(page, TEST)
        expect(page.locator("#toast")).to_have_text("A test notice was sent to this browser")
        assert (len(push.seen("phone")), len(push.seen("desk"))) == (1, 1)
        expect(page.locator("#try-push")).not_to_have_attribute("aria-busy", "true")

        push.refusals["desk"] = 410, {}, b""
        press(page, TEST)
        expect(page.locator("#toast")).to_contain_text("no longer knows this browser")
        expect(page.get_by_label(SWITCH)).not_to_be_checked()

        hers = page.locator("#devices li", has_text="grace")
        expect(hers).to_contain_text("Chrome on Linux")
        expect(hers).to_contain_text("Push through 127.0.0.1")
        press(hers, "Revoke")
        expect(phone.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(hers).to_have_count(0)
    assert console.site.sql("SELECT id FROM routes") == []


def test_a_switch_that_cant_work_says_why(console, browser, tmp_path):
    port, pem, log = free_port(), tmp_path / "self-signed.pem", tmp_path / "socat.log"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    listen = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert={pem}"
    argv = [need("socat"), "-d", "-d", "-lf", log, listen, console.url.replace("http://", "TCP:")]
    with subprocess.Popen(argv, env={}) as proxy:
        try:
            until(lambda: log.exists() and "listening" in log.read_text())
            with browser.new_context(ignore_https_errors=True) as wary:
                page = wary.new_page()
                link = console.link("--read-only")
                page.goto(link.replace(console.url, f"https://127.0.0.1:{port}"))
                page.get_by_role("link", name="Settings").click()
                expect(page.locator("#in-tab-note")).to_contain_text("does not trust")
                expect(page.locator("#push-note")).to_contain_text("read-only session")
                expect(page.get_by_label(SWITCH)).to_be_disabled()
        finally:
            proxy.kill()


def test_a_route_that_cant_send_has_no_tick_and_its_reason_has_room_on_a_phone(
    console, page, telegram
):
    site = console.site
    settings = (site.home / "config.yaml").read_text()
    configure(site, "telegram:-7", variables=telegram.environment)
    wait_for_route(site, "telegram:-7", state="active")
    page.set_viewport_size(PHONE)
    sign_in_at_settings(page, console)
    row = page.locator("#routes li", has_text="telegram:-7")
    press(row, "Test")
    expect(page.locator("#toast")).to_contain_text("chat not found")
    expect(row.get_by_role("img")).to_have_accessible_name("failing")
    assert row.get_by_text("chat not found").bounding_box()["width"] > 280
    site.write(site.home / "config.yaml", settings)
    expect(row).to_have_count(0)


def test_an_open_tab_notifies_of_new_questions_only(console, page):
    # Chromium forgets a notification that is listed while it is being shown, so note each instead.
    page.add_init_script("""
        document.hasFocus = () => false;
        const show = ServiceWorkerRegistration.prototype.showNotification;
        ServiceWorkerRegistration.prototype.showNotification = async function (title, options) {
            await show.call(this, title, options);
            (window.shown ??= []).push([title, options.tag, options.data.path]);
        };
    """)
    console.paused()
    sign_in(page, console)
    page.get_by_role("link", name="Settings").click()
    with page.expect_response("**/api/runs/attention"):
        page.get_by_label("while the console is open").check()
    expect(page.locator("#connection")).to_have_text("Live")
    run_id = console.paused()["id"]
    assert until(lambda: page.evaluate("window.shown")) == [["gate", run_id, f"runs/{run_id}"]]
