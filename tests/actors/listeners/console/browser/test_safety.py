"""Other people's text and other sites' pages, in a browser."""

import json

from playwright.sync_api import expect

from tests.support.browser import card_of, sign_in
from tests.support.console import RUNS
from tests.support.services import Service

HOSTILE = "<img src=x onerror=document.title='ran'><b data-next=/x data-after=0>\"'{{7*7}}"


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
    for path in (
        "/",
        f"/receipts/{run_id}",
        "/resources/all",
        f"/runs?source={HOSTILE}",
        "/runs/<b>",
    ):
        page.goto(console.url + path)
        assert "<" in page.locator("main").inner_text(), path
        assert page.locator("main img, main b").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.goto(f"{console.url}/runs/{run_id}")
    expect(page.locator("#log")).to_contain_text(text)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="<b>.html", exact=True).click()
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
