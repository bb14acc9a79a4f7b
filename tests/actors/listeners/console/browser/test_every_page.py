"""Each page, empty and crowded: axe-core passes it, it fits a phone, and it rests."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, accessibility_faults, press, sign_in, visit
from tests.support.console import Console
from tests.support.crowd import crowd
from tests.support.site import until

DESKTOP = {"width": 1280, "height": 800}
QUIET_STREAM = """
    const fetchForReal = fetch;
    window.asked = 0;
    window.fetch = async (address, options) => {
        const isStream = String(address).includes("/api/stream/");
        if (!isStream) return asked++, fetchForReal(address, options);
        const heartbeat = new TextEncoder().encode(": idle\\n\\n");
        const start = (stream) => {
            stream.enqueue(heartbeat);
            setInterval(() => stream.enqueue(heartbeat), 5000);
        };
        return new Response(new ReadableStream({ start }));
    };
"""
"""The daemon's heartbeat, on the page's clock, which the test can wind on."""


def sections(page):
    return page.locator(".side nav a").evaluate_all("(all) => all.map((a) => a.pathname)")


def test_each_page_of_a_new_home_is_accessible_on_a_desktop(site, page):
    console, faults = Console(site), []
    page.set_viewport_size(DESKTOP)
    sign_in(page, console)
    for path in (*sections(page), "/resources/all"):
        visit(page, console, path)
        faults.extend((path, each) for each in accessibility_faults(page))
    assert faults == []

    page.locator("h1").evaluate("(heading) => heading.style.color = '#222'")
    assert accessibility_faults(page) == ["dark: color-contrast at h1"]


@pytest.mark.timeout(300)
def test_each_page_is_accessible_fits_a_phone_and_makes_no_request_at_rest(console, page):
    runs, faults = crowd(console), []

    def inspect(path):
        faults.extend((path, each) for each in accessibility_faults(page))
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width == page.viewport_size["width"], path

    def is_at_rest():
        before = page.evaluate("asked")
        page.clock.run_for(65_000)
        return page.evaluate("asked") == before

    page.set_viewport_size(PHONE)
    page.clock.install()
    page.add_init_script(QUIET_STREAM)
    page.goto(console.url)
    inspect("/sign-in")
    sign_in(page, console)
    details = ["/triggers/nightly-backup", "/resources/all", f"/receipts/{runs['triggered']}"]
    details += [f"/runs/{runs[name]}" for name in ("failed", "release", "restart-regions")]
    for path in (*sections(page), *details):
        page.goto(console.url + path)
        expect(page.locator("#connection")).to_have_text("Live")
        until(is_at_rest, what=f"{path} to rest")
        inspect(path)

    visit(page, console, "/triggers/feed")
    expect(page.locator("a.row")).to_contain_text("first look")
    expect(page.locator("main")).not_to_contain_text(re.compile("baseline|unmatched", re.I))
    page.locator("#fire summary").click()
    page.get_by_text("Try a sample").click()
    page.get_by_label("What the poll would get").fill('[{"id": 2}]')
    press(page, "Try it")
    expect(page.locator("#sample-result")).to_contain_text("ask for a run")
    inspect("/triggers/feed, with its forms open")
    page.set_viewport_size(DESKTOP)
    visit(page, console, "/")
    page.get_by_text("Pause everything").click()
    inspect("/, with its menu open")
    press(page, "For an hour")
    expect(page.locator("#paused")).to_be_visible()
    inspect("/, paused")
    page.goto(f"{console.url}/runs/none")
    inspect("/runs/none")
    assert faults == []
