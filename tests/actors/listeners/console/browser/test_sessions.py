"""Signing a browser in and out, and who else gets to see its session."""

from playwright.sync_api import expect

from tests.support.browser import press, sign_in, visit
from tests.support.services import Service

UNTEACHABLE = """
    const open = XMLHttpRequest.prototype.open;
    XMLHttpRequest.prototype.open = function () { open.call(this, "GET", "/api/me"); };
"""


class Neighbour(Service):
    """A server on another port of the console's address."""

    def respond(self, path, headers, body):
        self.record("visit", {}, headers)
        return 200, {"Content-Type": "text/html"}, b"Hello"


def sessions(console):
    return {
        each for (each,) in console.site.sql("SELECT id FROM credentials WHERE kind = 'session'")
    }


def shows_sign_in(page):
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_link_into_the_console_survives_signing_in_and_out(console, page):
    others = sessions(console)
    page.goto(f"{console.url}/triggers?kept=1")
    page.get_by_label("paste it here").fill("archon_link_wrong")
    press(page, "Sign in")
    expect(page.get_by_text("That link has been used")).to_be_visible()

    page.goto(f"{console.url}/settings?kept=1")
    page.get_by_label("paste it here").fill(console.link())
    press(page, "Sign in")
    page.get_by_label("Appearance").select_option("dark")
    assert page.url == f"{console.url}/settings?kept=1"
    press(page, "Sign out")
    shows_sign_in(page)
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 26)")
    assert sessions(console) == others


def test_no_other_port_gets_the_session_and_it_outlives_the_browser(console, browser, page):
    sign_in(page, console)
    with Neighbour() as neighbour:
        page.goto(neighbour.url)
        assert not {"cookie", "authorization"} & neighbour.wait_for("visit").headers.keys()
    page.goto(f"{console.url}/api/me")
    expect(page.get_by_text("tester")).to_be_visible()

    # What a browser keeps on its disk.
    with browser.new_context(storage_state=page.context.storage_state()) as restarted:
        visit(again := restarted.new_page(), console, "/triggers")
        assert again.url == f"{console.url}/triggers"
        assert restarted.cookies() == []


def test_a_session_in_a_cookie_is_traded_for_one_that_keeps_to_the_port(console, page):
    earlier = console.signed_in()
    (cookie,) = earlier.cookies.jar
    page.context.add_cookies([{"name": cookie.name, "value": cookie.value, "url": console.url}])
    page.goto(f"{console.url}/settings", wait_until="commit")
    expect(page.locator("html:not([data-by-cookie]) #connection")).to_have_text("Live")
    assert page.url == f"{console.url}/settings"
    assert page.context.cookies() == []
    assert earlier.get("/api/me").status_code == 401


def test_a_browser_that_cant_be_taught_its_session_gets_a_cookie(console, page):
    page.add_init_script(UNTEACHABLE)
    sign_in(page, console)
    assert [cookie["httpOnly"] for cookie in page.context.cookies()] == [True]


def test_signing_out_leaves_no_cookie_from_before_the_console_had_a_path(console, page):
    others, file = sessions(console), console.site.home / "config.yaml"
    settings = file.read_text()
    page.add_init_script(UNTEACHABLE)
    sign_in(page, console)
    file.write_text(f"publicUrl: {console.url}/lab/")
    try:
        sign_in(page, console, at="/lab/settings")
        press(page, "Sign out")
        shows_sign_in(page)
    finally:
        file.write_text(settings)
    assert (page.context.cookies(), sessions(console)) == ([], others)


def test_a_second_link_ends_the_first_session_and_an_expired_one_can_sign_out(console, page):
    others = sessions(console)
    sign_in(page, console)
    first = sessions(console) - others
    sign_in(page, console, at="/settings")
    (second,) = sessions(console) - others
    assert {second} != first

    page.route("**/settings", lambda route: route.abort())  # Or the page may notice first.
    expire = "UPDATE credentials SET expires_at = '2001' WHERE id = :id RETURNING 1"
    console.site.sql(expire, id=second)
    press(page, "Sign out")
    page.wait_for_url(f"{console.url}/sign-in")
    shows_sign_in(page)
