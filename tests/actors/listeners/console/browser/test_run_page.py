"""A run's page tells what became of the run and of each step."""

import json
import re
from contextlib import closing

from playwright.sync_api import expect

from tests.support.browser import PHONE, accessibility_faults, card_of, press, sign_in, visit
from tests.support.console import GATE, Console
from tests.support.programs import need
from tests.support.site import Site
from tests.support.write_back import ask_write_back

MENDABLE = """
    mutates_checkout: false
    nodes:
      - id: fetch
        bash: 'test -e mended || {{ seq 200 >&2; exit {}; }}; until test -e go; do sleep .05; done'
      - {{id: store, depends_on: [fetch], bash: "true"}}
"""
REGIONS = ["eu-west", "eu-north", "us-east", "us-west", "ap-south"]


def test_steps_show_what_became_of_their_run(console, page):
    run_id = console.start("mendable", MENDABLE.format(3))
    failed = console.wait_for(run_id, "failed")
    sign_in(page, console, at=f"/runs/{run_id}")
    states = page.locator(".steps .aside")
    expect(states.last).to_have_text("skipped")
    assert page.locator(".notice.bad").bounding_box()["height"] < 300
    assert "edited" not in page.locator("#advice").inner_text()
    page.get_by_role("link", name="Read its log").click()
    expect(page.locator("#log")).to_be_in_viewport()

    console.site.workflow("mendable", MENDABLE.format(4))
    page.reload()
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.locator("#advice")).to_contain_text("has been edited since it began")
    expect(page.locator("button.primary")).to_have_text("Start anew")
    press(page, "Start anew")
    expect(page.locator("#toast")).to_have_text("This is the new run.")
    expect(page.locator(".notice.bad")).to_contain_text("4: ")
    anew = page.url.rpartition("/")[2]
    assert anew != run_id
    console.site.write("mended", "")
    long_ago = "UPDATE runs SET started_at = '2001-01-01T00:00:00.000Z' WHERE id = :id RETURNING 1"
    console.site.sql(long_ago, id=anew)
    press(page, "Resume")
    expect(states).to_have_text(["running"])
    expect(page.locator(".graph > .wide .node.ahead")).to_contain_text("store")
    press(page, "Cancel run")
    expect(states).to_have_text(["cancelled"])
    expect(page.locator("#actions strong")).to_have_text(["Resumed", "Cancelled"])
    expect(page.locator("dt:text-is('Took') + dd")).to_have_text(re.compile(r"\d (ms|s|min)\s*$"))

    visit(page, console, f"/runs/{run_id}")
    press(page, "Abandon")
    expect(page.locator("#status")).to_have_text("cancelled")
    expect(page.locator(".steps .mark").first).to_have_attribute("aria-label", "failed")
    abandoned = console.run(run_id)
    assert abandoned["metadata"]["error"] == failed["metadata"]["error"]
    assert abandoned["completed_at"] == failed["completed_at"]


def test_a_phone_shows_whole_names_and_the_failed_node(console, page):
    names = [f"deploy-to-region-{region}" for region in REGIONS]
    nodes = [{"id": name, "bash": f"test {name} != {names[-1]}"} for name in names]
    run_id = console.start(
        "deploy-to-every-region-at-the-same-time",
        f"mutates_checkout: false\nnodes: {json.dumps(nodes)}",
    )
    console.wait_for(run_id, "failed")
    page.set_viewport_size(PHONE)
    sign_in(page, console, at=f"/runs/{run_id}")
    expect(page.locator(".narrow .node text:not(.kind)")).to_have_text(names)
    box = page.locator(".narrow .node.bad").bounding_box()
    assert 0 <= box["x"] <= PHONE["width"] - box["width"]
    is_whole = "(all) => all.map((name) => name.scrollWidth <= name.clientWidth)"
    assert page.locator(".steps strong").evaluate_all(is_whole) == [True] * len(names)
    page.get_by_label("Step", exact=True).select_option("")
    speakers = page.locator("#log b:visible")
    expect(speakers.filter(has_text=names[0]).first).to_be_attached()
    assert all(speakers.evaluate_all(is_whole))
    visit(page, console, "/runs")
    assert all(page.locator("a.row strong").evaluate_all(is_whole))


def test_a_write_back_shows_its_diff_and_is_applied(console, page):
    need("bwrap")
    run_id = ask_write_back(console.site)
    page.set_viewport_size(PHONE)
    sign_in(page, console)
    card_of(page, run_id).get_by_role("link", name="diff").press("Enter")
    expect(page.locator(".diff .good")).to_have_text(["+2", "+<b>new</b>"])
    expect(page.locator("#changes li", has_text="stale.tmp")).to_contain_text("deleted")
    expect(page.locator("#connection")).to_have_text("Live")
    assert accessibility_faults(page) == []
    press(page, "Write back")
    expect(page.locator("#status")).to_have_text("completed")
    assert (console.site.project / "notes.txt").read_text() == "one\n2\nthree\n"


def test_another_hosts_run_is_seen_and_answered_on_postgresql(site, postgres, tmp_path, page):
    site.env["DATABASE_URL"] = postgres.new_database()
    console = Console(site)
    sign_in(page, console)
    with closing(Site(tmp_path / "other", DATABASE_URL=site.env["DATABASE_URL"])) as other:
        other.workflow("gate", GATE)
        other.fire("gate", hostId="lab-2")
        page.locator(".question header a").click()
        expect(page.locator("main")).to_contain_text("They stay on lab-2")
        expect(page.locator("#connection")).to_have_text("Live")
        press(page, "Approve")
        expect(page.locator("main")).to_contain_text("It has its answer")
        other.archon("workflow", "wake")
        expect(page.locator("#status")).to_have_text("completed")
        expect(page.locator("#actions")).to_contain_text("through the console")
