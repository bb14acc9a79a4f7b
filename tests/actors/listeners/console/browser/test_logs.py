"""A run's log and artifacts, as a person reads them."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, sign_in, visit

LONG = r"""
    mutates_checkout: false
    nodes:
      - id: fetch
        bash: |
          printf 'half a '; sleep .7; printf 'line\n10%%\r\033[K60%%\r\033[1;32m100%%\033[0m done\n'
          echo '<img src=x onerror=alert(1)>'; printf 'w%.0s' {1..3000}; echo
          cd "$ARTIFACTS_DIR"; echo notes > notes.txt; echo %PDF-1.4 > a.pdf; echo odd > $'caf\xe9'
      - id: copy
        depends_on: [fetch]
        bash: seq 20000; echo 'Needle in the middle'; seq 20001 60000; echo No space >&2; exit 3
      - {id: clean, depends_on: [copy], trigger_rule: all_done, bash: seq 25000}
"""
LIVE = r"""
    mutates_checkout: false
    nodes:
      - id: sync
        bash: |
          await() { until test -e $1; do sleep .05; done; }
          printf 'begun\n\r 10%%'; await half; printf '\r 50%%'; await whole; printf '\r100%%\n'
"""


@pytest.fixture(scope="module")
def failed(console):
    return console.wait_for(console.start("nightly-backup", LONG), "failed")


def saved_by(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.suggested_filename, started.value.path().read_text()


def test_a_log_opens_at_the_failure_and_all_of_it_is_in_reach(console, page, failed):
    page.set_viewport_size(PHONE)
    sign_in(page, console, at=f"/runs/{failed['id']}")
    log, step = page.get_by_role("log"), page.get_by_label("Step", exact=True)
    expect(step).to_have_value("copy")
    expect(log.locator(".stderr")).to_contain_text("No space")
    log.scroll_into_view_if_needed()
    expect(log.locator(".error")).to_be_in_viewport()
    assert "Needle" not in log.text_content()

    earlier = log.get_by_role("button", name="Show earlier lines")
    while earlier.is_visible():
        parts = log.locator(".part").count()
        earlier.click()
        expect(log.locator(".part")).to_have_count(parts + 1)
    printed = "".join(log.locator(".stdout p").all_text_contents()).splitlines()
    numbers = [*map(str, range(1, 60001))]
    assert printed == [*numbers[:20000], "Needle in the middle", *numbers[20000:]]

    page.reload()
    log.get_by_role("button", name="Go to the start").click()
    expect(log.locator(".stdout p").first).to_contain_text("1 2 3")
    log.get_by_role("button", name="Show later lines").click()
    expect(log).to_contain_text("Needle")
    log.get_by_role("button", name="Go to the end").click()
    expect(log.locator(".stderr")).to_contain_text("No space")

    page.get_by_label("Search the log").fill("needle")
    expect(log.locator(".line p")).to_have_text(["Needle in the middle"])
    page.reload()
    log.get_by_role("button", name="In context").click()
    expect(log).to_contain_text("20001")
    expect(log.locator("mark")).to_be_in_viewport()

    page.get_by_label("Search the log").fill("")
    step.select_option("fetch")
    expect(log.locator(".stdout").first).to_contain_text("half a line")
    assert "".join(log.locator(".stdout p").all_text_contents()).splitlines() == [
        "half a line",
        "100% done",
        "<img src=x onerror=alert(1)>",
        "w" * 3000,
    ]
    expect(log.get_by_text("100%", exact=True)).to_have_css("color", "rgb(95, 207, 134)")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert log.evaluate("(box) => box.scrollWidth === box.clientWidth")

    name, text = saved_by(page, page.locator("#log").get_by_role("link", name="Download"))
    assert name == f"nightly-backup-{failed['started_at'][:10]}-{failed['id'][:8]}-fetch.log"
    assert "fetch | 100% done\n" in text and "\x1b" not in text and "Needle" not in text
    for shown, content in (("notes.txt", "notes"), ("a.pdf", "%PDF-1.4"), ("caf\ufffd", "odd")):
        name, text = saved_by(page, page.get_by_role("link", name=f"Download {shown}"))
        assert (name[:3], text) == (shown[:3], f"{content}\n")

    run_id = console.start("live", LIVE)
    visit(page, console, f"/runs/{run_id}")
    for state, file in ((" 10%", "half"), (" 50%", "whole"), ("100%", "end")):
        expect(log.locator(".stdout p")).to_have_text(["begun", state])
        console.site.write(file, "")
    expect(log.locator(".line").last).to_contain_text("completed")
    expect(log.locator("b:visible")).to_have_text(["live", "sync", "live"])
