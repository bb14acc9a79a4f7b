"""The console in Chromium."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.console import GATE, RUNS, Console
from tests.support.gitea import free_port
from tests.support.programs import need
from tests.support.push import PushService
from tests.support.services import Service
from tests.support.site import until

expect.set_options(timeout=30_000)

EVERY_FORM = """
    mutates_checkout: false
    nodes:
      - {id: gate, approval: {message: Ship it?, capture_response: true}}
      - {id: text, depends_on: [gate], wait: {attention: Any notes?}}
      - {id: yes-no, depends_on: [text], wait: {attention: Announce it?, form: approval}}
      - id: few
        depends_on: [yes-no]
        wait: {attention: Which ring?, form: select, options: [{id: a, label: Canary}, {id: b}]}
      - id: many
        depends_on: [few]
        wait:
          attention: Which day?
          form: select
          options: [{id: mon}, {id: tue}, {id: wed}, {id: thu}, {id: fri}]
      - id: some
        depends_on: [many]
        wait: {attention: Which hosts?, form: multi_select, options: [{id: nas}, {id: pi}, {id: x}]}
      - {id: hold, depends_on: [some], bash: 'echo holding; until test -e go; do sleep .05; done'}
"""
HOSTILE = "<img src=x onerror=document.title='ran'><b hx-get=/x hx-trigger=load>\"'{{7*7}}"
NOTIFICATIONS = """async () => (await (await navigator.serviceWorker.ready).getNotifications())
    .map(({ title, tag, data }) => [title, tag, data.path])"""


def sign_in(page, console):
    page.goto(console.link())
    expect(page.locator("#connection")).to_have_text("Live")


def card_of(page, run_id):
    return page.locator(".question", has=page.locator(f"a[href$='/runs/{run_id}']"))


def test_a_run_from_the_command_line_pauses_is_answered_and_finishes(console, page):
    site = console.site
    sign_in(page, console)
    page.evaluate("window.neverReloaded = true")
    site.workflow("forms", EVERY_FORM)
    run_id = site.json("workflow", "run", "forms", "--detach", "--no-worktree")["runId"]
    card = card_of(page, run_id)

    def answer(question, button, *, text=None, tick=()):
        expect(card.locator(".message")).to_have_text(question)
        for label in tick:
            card.get_by_label(label).check()
        if text:
            card.get_by_role("textbox").fill(text)
        card.get_by_role("button", name=button).click()

    answer("Ship it?", "Approve", text="go")
    answer("Any notes?", "Send answer", text="two\nlines")
    answer("Announce it?", "Reject")
    answer("Which ring?", "Canary")
    answer("Which day?", "Send answer", tick=["thu"])
    answer("Which hosts?", "Send answer")
    expect(page.locator("#toast")).to_contain_text("needs a choice")
    answer("Which hosts?", "Send answer", tick=["nas", "pi"])
    expect(card).to_have_count(0)
    assert page.evaluate("window.neverReloaded")

    page.locator(f"a.row[href$='{run_id}']").click()
    expect(page.locator("#log")).to_contain_text("holding")
    expect(page.locator("#status")).to_have_text("running")
    site.write("go", "")
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#log .line").last).to_contain_text("formscompleted")
    expect(page.locator("#log .stdout")).to_have_count(1)
    expect(page.locator(".graph .across .node.good")).to_have_count(7)

    go, *answers, _ = (node["outputPreview"] for node in console.run(run_id)["nodes"])
    assert [go, *map(json.loads, answers)] == [
        "go",
        {"text": "two\nlines"},
        {"decision": "reject", "text": ""},
        {"decision": "a", "text": ""},
        {"decision": "thu", "text": ""},
        {"decisions": ["nas", "pi"], "text": ""},
    ]


def test_an_update_keeps_what_is_typed_and_the_keyboard_answers(console, page):
    run_id = console.paused()["id"]
    sign_in(page, console)
    card_of(page, run_id).get_by_role("textbox").focus()
    page.keyboard.type("half a")
    later = console.paused()["id"]
    expect(card_of(page, later)).to_be_visible()
    page.keyboard.type(" thought")
    expect(card_of(page, run_id).get_by_role("textbox")).to_have_value("half a thought")
    page.keyboard.press("Tab")
    console.admin.post(f"{RUNS}/{later}/abandon")
    expect(card_of(page, later)).to_have_count(0)
    page.keyboard.press("Enter")
    assert console.wait_for(run_id, "completed")


def test_dismiss_lasts_until_a_reload_and_abandon_for_good(console, page):
    run_id = console.paused()["id"]
    sign_in(page, console)
    card = card_of(page, run_id)
    card.get_by_role("button", name="Dismiss").click()
    later = console.paused()["id"]
    expect(card_of(page, later)).to_be_visible()
    expect(card).to_be_hidden()
    page.reload()
    card.get_by_role("button", name="Abandon").click()
    expect(page.locator("#toast")).to_have_text("Abandoned gate")
    assert console.run(run_id)["status"] == "cancelled"


def test_hostile_text_stays_text_and_fits_a_phone(console, page):
    site, text = console.site, HOSTILE + "w" * 200
    workflow = {
        "name": HOSTILE.replace("/", ""),
        "description": text,
        "mutates_checkout": False,
        "inputs": {"given": {}},
        "nodes": [
            {"id": "a", "bash": 'echo "$INPUTS_GIVEN" | tee "$ARTIFACTS_DIR/<b>.html"'},
            {
                "id": "b",
                "depends_on": ["a"],
                "wait": {
                    "attention": "$a.output \u202e",
                    "form": "select",
                    "options": [{"id": "x", "label": text}],
                    "labels": {"k": text},
                },
            },
        ],
    }
    site.write(".archon/workflows/hostile.yaml", json.dumps(workflow))
    run_id = site.fire(workflow["name"], inputs={"given": text}, resource=HOSTILE)["requestId"]
    console.wait_for(run_id, "paused")
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, console)
    expect(card_of(page, run_id).locator(".message")).to_have_text(f"{text} \\u202e")
    for path in ("/", f"/receipts/{run_id}", "/resources", f"/?source={HOSTILE}", "/runs/<b>"):
        page.goto(console.url + path)
        assert "<" in page.locator("main").inner_text(), path
        assert page.locator("main img, main b").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.goto(f"{console.url}/runs/{run_id}")
    expect(page.locator("#log")).to_contain_text(text)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="<b>.html").click()
    expect(page.locator("pre")).to_have_text(text)
    assert page.locator("img").count() == 0


def test_a_page_on_another_port_can_neither_act_nor_read(console, page):
    class Elsewhere(Service):
        def get(self, handler):
            handler.send_response(200)
            handler.send_header("Content-Type", "text/html")
            handler.send_header("Content-Length", "0")
            handler.end_headers()

    run = f"{console.url}{RUNS}/{console.paused()['id']}"
    sign_in(page, console)
    with Elsewhere() as elsewhere:
        page.goto(elsewhere.url)
        read = "(url) => fetch(url, {credentials: 'include'}).then(() => 'read', () => 'refused')"
        assert page.evaluate(read, run) == "refused"
        page.set_content(f"<form method=post action='{run}/approve'><button>Win</button></form>")
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("Another site's page may not act here")
    assert console.admin.get(run).json()["run"]["attention"]["kind"] == "awaiting_response"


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


def test_the_page_outlives_a_restart_and_not_its_session(site, page):
    console = Console(site)
    sign_in(page, console)
    console.daemon.stop()
    expect(page.locator("#connection")).to_have_text("Reconnecting…")
    site.workflow("gate", GATE)
    run_id = site.fire("gate")["requestId"]
    site.serve(env={"PORT": str(urlsplit(console.url).port)})
    expect(card_of(page, run_id)).to_be_visible()
    (session,) = (each for each in site.json("token", "list") if each["kind"] == "session")
    site.archon("token", "revoke", session["id"][:8])
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


@contextmanager
def nginx(folder, port, target):
    temporary = "".join(
        f"{kind}_temp_path {folder}/nginx;"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
        http {{
            access_log off; {temporary}
            server {{ listen 127.0.0.1:{port}; location /archond/ {{ proxy_pass {target}; }} }}
        }}
    """)
    argv = [need("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]
    with subprocess.Popen(argv, env={}) as process:
        try:
            until((folder / "nginx.pid").exists)
            yield
        finally:
            process.kill()


@pytest.mark.parametrize("ending", ["/", ""], ids=["strips", "keeps"])
def test_everything_stays_under_a_proxys_sub_path(site, page, ending):
    port = free_port()
    base = f"http://127.0.0.1:{port}/archond"
    site.write(site.home / "config.yaml", f"publicUrl: {base}/")
    console, asked = Console(site), []
    with nginx(site.folder, port, console.url + ending):
        page.on("response", lambda response: asked.append((response.url, response.status)))
        sign_in(page, console)
        run_id = console.paused()["id"]
        card_of(page, run_id).get_by_role("link").click()
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#log")).to_contain_text("shipped")
        links = page.evaluate("[...document.querySelectorAll('a, link')].map((a) => a.href)")
        scope = page.evaluate("navigator.serviceWorker.ready.then(({ scope }) => scope)")
        manifest = page.context.new_cdp_session(page).send("Page.getAppManifest")
        page.goto("about:blank")

    assert [cookie["path"] for cookie in page.context.cookies()] == ["/archond"]
    assert scope == manifest["manifest"]["scope"] == manifest["manifest"]["startUrl"] == f"{base}/"
    assert manifest["errors"] == []
    assert all(url.startswith(f"{base}/") for url in links)
    assert all(url.startswith(f"{base}/") and status < 400 for url, status in asked), asked
    assert any("/api/stream/" in url for url, _ in asked)
