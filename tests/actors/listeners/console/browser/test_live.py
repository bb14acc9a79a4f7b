"""Pages stay current, or say that they are not."""

import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, card_of, press, sign_in
from tests.support.console import GATE, RUNS, Console
from tests.support.gitea import free_port
from tests.support.programs import need
from tests.support.site import until


def test_an_update_keeps_the_readers_selection_focus_and_place(console, page):
    runs = [console.paused()["id"] for _ in range(4)]
    member, _ = console.member("grace")
    console.site.archon("user", "role", member, "admin")
    page.set_viewport_size(PHONE)
    sign_in(page, console, "--user", member)
    card = card_of(page, runs[2])
    link = card.get_by_role("link")
    link.focus()
    card.evaluate("(card) => card.scrollIntoView()")
    card.locator(".message").select_text()
    link.focus()
    place = card.bounding_box()

    console.site.archon("pause")  # Its notice comes at the top of the page.
    expect(page.locator("#paused")).to_be_attached()
    assert card.bounding_box() == pytest.approx(place, abs=1)
    assert page.evaluate("String(getSelection())").strip() == "Ship it?"
    expect(link).to_be_focused()
    console.admin.post("/api/unpause")
    expect(page.locator("#paused")).to_have_count(0)

    console.site.archon("user", "role", member, "member")
    expect(card).to_contain_text("starter or an admin can answer")


def test_a_page_says_when_it_is_out_of_date_and_keeps_what_was_typed(console, page):
    run_id = console.paused()["id"]
    page.set_viewport_size(PHONE)
    page.clock.install()
    sign_in(page, console, at=f"/runs/{run_id}")
    page.get_by_role("textbox").fill("half a thought")
    page.mouse.wheel(0, 5000)

    def is_stale():
        page.clock.fast_forward(13_000)
        return "archond does not answer" in page.locator("#stale").inner_text()

    console.daemon.process.send_signal(signal.SIGSTOP)
    try:
        until(is_stale)
        expect(page.locator("#stale")).to_be_in_viewport()
        expect(page.locator("#connection")).not_to_have_text("Live")
        page.evaluate("scrollTo(0, 0)")
        bar, heading = (page.locator(each).bounding_box() for each in ("#stale", "h1"))
        assert bar["y"] > heading["y"] + heading["height"]
    finally:
        console.daemon.process.send_signal(signal.SIGCONT)
    expect(page.locator("#stale")).to_be_hidden()

    page.route("**/answer", lambda route: route.fulfill(status=502, body="<html>Bad Gateway"))
    press(page, "Approve")
    expect(page.locator("#toast")).to_contain_text("archond did not answer")
    console.admin.post(f"{RUNS}/{run_id}/abandon")
    console.admin.delete(f"{RUNS}/{run_id}")
    expect(page.locator("#stale")).to_contain_text("has been deleted")
    expect(page.get_by_role("textbox")).to_have_value("half a thought")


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
        press(page, "Approve")
        expect(page.locator("#log")).to_contain_text("shipped")
        links = page.evaluate("[...document.querySelectorAll('a, link')].map((a) => a.href)")
        scope = page.evaluate("navigator.serviceWorker.ready.then(({ scope }) => scope)")
        manifest = page.context.new_cdp_session(page).send("Page.getAppManifest")
        page.goto("about:blank")

    asked = [(url, status) for url, status in asked if "/session?" not in url]  # It is challenged.
    assert scope == manifest["manifest"]["scope"] == manifest["manifest"]["startUrl"] == f"{base}/"
    assert manifest["errors"] == []
    assert all(url.startswith(f"{base}/") for url in links)
    assert all(url.startswith(f"{base}/") and status < 400 for url, status in asked), asked
    assert any("/api/stream/" in url for url, _ in asked)
