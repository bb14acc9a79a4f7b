"""Signing in and out, and notifications, in a browser."""

import json

from playwright.sync_api import expect

from tests.support.browser import sign_in
from tests.support.push import PushService
from tests.support.site import until

NOTIFICATIONS = """async () => (await (await navigator.serviceWorker.ready).getNotifications())
    .map(({ title, tag, data }) => [title, tag, data.path])"""


def test_a_link_into_the_console_survives_signing_in_and_out(console, page):
    page.goto(f"{console.url}/triggers")
    page.get_by_label("paste it here").fill(console.link())
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_text("No triggers yet")).to_be_visible()
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Appearance").select_option("dark")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 26)")


def test_the_toggle_subscribes_and_a_push_becomes_a_tagged_notification(console, page):
    """The browser's own push service is out of reach, so ours stands in for that one call."""
    with PushService() as service:
        page.expose_function("subscribeAtOurs", lambda key: service.subscribe("chromium", key))
        page.add_init_script("""
            let made = null;
            PushManager.prototype.getSubscription = async () => made;
            PushManager.prototype.subscribe = async ({ applicationServerKey }) => made = {
                ...await subscribeAtOurs(applicationServerKey), unsubscribe() { made = null; }
            };
        """)
        sign_in(page, console)
        page.get_by_role("link", name="Settings").click()
        toggle = page.get_by_label("Also notify this browser when the console is closed")
        toggle.check()
        expect(page.get_by_text("1 subscribed")).to_be_visible()
        run_id = console.paused("pushed")["id"]
        payload = until(lambda: service.calls)[0].data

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

        page.get_by_role("button", name="Send a test").click()
        expect(page.locator("#toast")).to_have_text("A test notice was sent")
        toggle.uncheck()
        expect(page.get_by_text("no subscribers")).to_be_visible()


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
