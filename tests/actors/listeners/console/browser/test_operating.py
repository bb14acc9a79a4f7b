"""Triggers, receipts, resources and the lists, as an operator uses them."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from actors.listeners.console.pages.frame import PAGE
from archond.model.run import LIVE
from tests.support.browser import PHONE, accessibility_faults, press, sign_in, visit
from tests.support.console import RUNS, Console
from tests.support.site import HOST, Site, until

SECRET = "the-hook-secret-of-this-home"
HOSTILE = "<img src=x onerror=alert(1)>" + "w" * 300


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Besides the triggers that each test defines, it has a source with two bindings."""
    with closing(Site(tmp_path_factory.mktemp("lab"))) as site:
        for name, command in (("good", "'true'"), ("bad", "exit 3")):
            site.workflow(name, f"mutates_checkout: false\nnodes: [{{id: a, bash: {command}}}]")
        site.source(site.binding("good"), site.binding("bad"))
        site.write(site.home / ".env", f"HOOK_SECRET={SECRET}")
        site.write(site.home / "triggers.toml", f'host = "{HOST}"\n[webhook]\nenable = true')
        console = Console(site)
        console.reader = console.with_token("reader", "--read-only")
        yield console
        assert console.daemon.events("request_crashed") == []


def define(console, name, settings=None, **binding):
    body = {
        "settings": {"enabled": True} | (settings or {"every": "300d"}),
        "binding": {"cwd": str(console.site.project)} | binding,
    }
    answer = console.admin.put(f"/api/triggers/{name}", json=body)
    assert answer.is_success, answer.text
    return answer.json()["triggers"][0]


def fire(console, name, **inputs):
    receipt = console.admin.post(f"/api/triggers/{name}/fire", json={"inputs": inputs}).json()
    return receipt["bindings"][0]["requestId"]


def row_of(page, some_id):
    return page.locator(f"a.row[href$='{some_id}']")


def fits_a_phone(page):
    has_markup = page.locator("main img").count()
    return page.evaluate("document.documentElement.scrollWidth") == 360 and not has_markup


def test_a_failing_job_is_found_mended_and_retried(lab, page):
    site = lab.site
    define(
        lab, "nightly-backup", run='echo "to $INPUTS_DISK"; test -e mended', inputs={"disk": "a"}
    )
    page.set_viewport_size(PHONE)
    sign_in(page, lab, at="/triggers/nightly-backup")
    expect(page.locator("#command")).to_contain_text("test -e mended")
    page.locator("#fire summary").click()
    page.get_by_label("disk").fill(HOSTILE)
    page.get_by_label("Other inputs").fill("no equals sign")
    press(page, "Run with these")
    expect(page.locator("#toast")).to_contain_text("NAME=VALUE")
    page.get_by_label("Other inputs").fill("")
    expect(page.locator("#fire form")).not_to_have_attribute("aria-busy", "true")
    press(page, "Run with these")
    page.wait_for_url(re.compile("/(runs|receipts)/"))
    run_id = lab.wait_for(site.sql("SELECT id FROM requests ORDER BY seq DESC")[0][0], "failed")[
        "id"
    ]
    assert lab.run(run_id)["metadata"]["inputs"] == {"disk": HOSTILE}

    visit(page, lab, f"/receipts/{run_id}")
    expect(page.locator("#status")).to_have_text("failed")
    assert fits_a_phone(page)
    visit(page, lab, "/")
    expect(page.locator("#attention")).to_contain_text("nightly-backup failing")
    expect(page.locator("#timeline li", has_text="nightly").locator("a.failed")).to_have_count(1)
    assert fits_a_phone(page)
    page.locator("#attention a").first.click()
    expect(page.locator("#recent-runs a.failed")).to_have_attribute("href", f"/runs/{run_id}")
    assert fits_a_phone(page)

    stale = lab.admin.post("/triggers/nightly-backup/dismiss", data={"seen": 0})
    assert (stale.status_code, "Another failure" in stale.text) == (409, True)
    site.write("mended", "")
    press(page.locator("#failures"), "Retry")
    page.wait_for_url(f"**/runs/{run_id}")
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#actions strong")).to_have_text(["Fired", "Resumed"])

    site.project.joinpath("mended").unlink()
    visit(page, lab, f"/receipts/{run_id}")
    press(page, "Replay")
    expect(page.locator("#status")).to_have_text("failed")
    page.get_by_role("link", name="an earlier receipt").first.click()
    expect(page.locator("#replays")).to_contain_text("failed")
    visit(page, lab, "/triggers/nightly-backup")
    press(page.locator("#failures"), "Dismiss")
    expect(page.locator("#status")).to_have_text("active")
    press(page, "Disable")
    expect(page.locator("#status")).to_have_text("disabled")
    press(page, "Enable")
    expect(page.locator("#status")).to_have_text("active")

    visit(page, lab, "/")
    expect(page.locator("#all-well")).to_be_visible()
    page.get_by_text("Pause everything").click()
    press(page, "For an hour")
    expect(page.locator("#paused")).to_contain_text("archond is paused until")
    expect(page.locator("#all-well")).to_have_count(0)
    held = fire(lab, "nightly-backup")
    visit(page, lab, "/resources")
    expect(row_of(page, held)).to_contain_text("archond is paused", use_inner_text=True)
    lab.admin.post(f"/api/requests/{held}/withdraw").raise_for_status()
    visit(page, lab, "/")
    press(page, "Unpause")
    expect(page.locator("#all-well")).to_be_visible()


def test_all_failures_are_retried_or_dismissed_and_old_runs_stay_in_reach(lab, page):
    define(lab, "copy", run='test -e "$INPUTS_N"', overlap="queue")
    sign_in(page, lab, at="/triggers/copy")
    press(page, "Run now")
    expect(page.locator("#status")).to_have_text("failed")
    for n in ("one", "two", "three"):
        lab.wait_for(fire(lab, "copy", n=n), "failed")

    lab.site.write("one", "")
    visit(page, lab, "/triggers/copy")
    failures = page.locator("#failures li")
    expect(failures).to_have_count(4)
    press(page, "Retry all")
    expect(failures).to_have_count(2)
    until(lambda: not lab.site.sql("SELECT 1 FROM line"))
    until(lambda: not lab.admin.get(RUNS, params={"status": [*LIVE]}).json()["runs"])
    press(page, "Dismiss all")
    expect(page.locator("#status")).to_have_text("active")

    define(lab, "copy", run="true")
    newest = [fire(lab, "copy") for _ in range(PAGE)]
    lab.wait_for(newest[-1], "completed")
    visit(page, lab, "/receipts?trigger=copy")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("a.row")).to_have_count(4)
    page.locator("a.row").last.click()
    expect(page.locator("#connection")).to_have_text("Live")
    asked = page.url
    press(page, "Run as recorded")
    expect(page).not_to_have_url(asked)
    expect(page.locator("#status")).to_have_text("failed")
    lab.admin.delete("/api/triggers/copy").raise_for_status()


def test_a_webhook_explains_itself_in_plain_words(lab, page):
    site = lab.site
    workflow = site.workflow("ship", "inputs: {commit: {}}\nnodes: [{id: a, bash: 'true'}]")
    settings = {
        "auth": "token",
        "credential": {"type": "env", "name": "HOOK_SECRET"},
        "match": {"/ref": "main"},
        "inputs": {"commit": "/after"},
    }
    url = define(lab, "push", settings, workflow="ship", **{"finally": f"echo {SECRET}"})["url"]
    post, proof = lab.daemon.http.post, {"X-Archon-Token": SECRET}
    assert post(url, content="{}").status_code == 401
    post(url, content="<html>", headers=proof | {"Content-Type": "application/json"})
    post(url, json={"ref": "main ", "after": "1"}, headers=proof)
    run_id = post(url, json={"ref": "main", "after": "2"}, headers=proof).json()["job"]
    lab.wait_for(run_id, "completed")

    sign_in(page, lab, at="/triggers")
    expect(page.locator("#trigger-push")).to_contain_text("Refused 1 delivery: no signature")
    page.get_by_role("link", name="push").click()
    for shown in (url, "HOOK_SECRET", "its body is not JSON", "wanted main, saw 'main '"):
        expect(page.locator("main")).to_contain_text(shown)
    assert accessibility_faults(page) == []
    expect(page.locator("#rules")).to_have_text("/refmain")
    page.get_by_text("Try a sample").click()
    for ref, verdict in (("dev", "start nothing"), ("main", "ask for a run")):
        page.get_by_label("s body").fill(f'{{"ref": "{ref}", "after": "{HOSTILE}"}}')
        press(page, "Try it")
        expect(page.locator("#sample-result")).to_contain_text(verdict)
    expect(page.locator("#sample-result")).to_contain_text(HOSTILE)
    assert site.sql("SELECT count(*) FROM receipts WHERE source LIKE '%/push'") == [(3,)]

    reader = lab.reader
    shown = reader.get("/triggers/push").text
    assert "${HOOK_SECRET}" in shown and SECRET not in shown and "<button" not in shown
    for action in ("fire", "enable", "disable", "retry", "dismiss", "try"):
        assert reader.post(f"/triggers/push/{action}").status_code == 403
    assert reader.post("/pause").status_code == 403

    visit(page, lab, f"/receipts/{run_id}")
    workflow.write_text("nodes: [")
    press(page, "Replay")
    expect(page.locator("#toast")).to_contain_text("rejected")
    expect(page.locator("#status")).to_have_text("rejected")

    file = site.home / "triggers.toml"
    good = file.read_text()
    file.write_text(good + "[[[")
    visit(page, lab, "/triggers/push")
    expect(page.locator("main")).to_contain_text("triggers.toml is broken")
    file.write_text(good)
    lab.admin.delete("/api/triggers/push").raise_for_status()


def test_one_failed_binding_fails_its_receipt_and_starts_anew_alone(lab, page):
    lab.daemon.deliver().raise_for_status()
    sign_in(page, lab, at="/receipts?search=order")
    expect(page.locator("a.row")).to_contain_text(re.compile("bad: its run failed.*failed", re.S))
    expect(page.locator("a.row .mark")).to_have_class("mark bad")
    page.locator("a.row").click()
    replay = page.get_by_role("button", name="Replay")
    expect(replay).to_have_attribute("data-sure", re.compile("all 2 of its bindings"))

    page.locator("article", has_text="bad").get_by_role("link", name="Open the run").click()
    expect(page.locator("#connection")).to_have_text("Live")
    press(page, "Start anew")
    expect(page.locator("#actions")).to_contain_text("an earlier receipt")
    expect(page.locator("#status")).to_have_text("failed")
    ran = lab.admin.get(RUNS, params={"source": "orders"}).json()["runs"]
    assert sorted(run["workflow_name"] for run in ran) == ["bad", "bad", "good"]
    lab.admin.post("/api/triggers/orders/dismiss").raise_for_status()


def test_resources_say_what_waits_and_for_what(lab, page):
    site = lab.site
    sharing = {"overlap": "queue", "per": "region", "inputs": {"region": ""}}
    define(lab, "sync", run="sleep 600", resource="zz-nas", cwd=str(site.folder), **sharing)
    site.workflow("release", "nodes: [{id: ask, approval: {message: Ship it?}}]")
    define(lab, "release", workflow="release", overlap="queue")
    holder, first, second = (fire(lab, "sync", region="eu", n=n) for n in ("1", "2", HOSTILE))
    other_lane = fire(lab, "sync", region="us", key=SECRET)
    asking = lab.wait_for(fire(lab, "release"), "paused")["id"]
    behind = fire(lab, "release")

    page.set_viewport_size(PHONE)
    sign_in(page, lab, at="/resources")
    europe, america = (page.get_by_role("list", name=f"Lane {each}") for each in ("eu", "us"))
    expect(europe.locator("a")).to_have_count(3)
    expect(row_of(america, other_lane)).to_contain_text("region=us")
    expect(row_of(europe, first)).to_contain_text(re.compile(f"sync.*n=2.*run {holder[:8]}", re.S))
    expect(row_of(europe, second)).to_contain_text(
        re.compile(f"^\\s*2.*waits for run {holder[:8]}", re.S)
    )
    expect(row_of(europe, second).locator("time")).to_have_text(re.compile("just now|min ago"))
    expect(row_of(page, behind)).to_contain_text(
        f"checkout is taken; it waits for run {asking[:8]}"
    )
    expect(row_of(page.locator("#checkouts"), asking)).to_contain_text("waits for an answer")
    expect(page.locator("article h2")).to_have_text(["test-host/release", "zz-nas"])
    assert fits_a_phone(page)
    assert accessibility_faults(page) == []
    assert "key=${HOOK_SECRET}" in lab.reader.get("/resources").text
    row_of(page, second).click()
    press(page, "Withdraw")
    expect(page.locator("#status")).to_have_text("withdrawn")

    for name in ("sync", "release"):
        lab.admin.post(f"/api/triggers/{name}/disable", json={"withdraw": True})
    for run_id in (holder, asking):
        lab.admin.post(f"{RUNS}/{run_id}/abandon")


def test_runs_are_found_and_times_are_the_readers(lab, browser):
    zone = ZoneInfo("Asia/Kolkata")
    due = (datetime.now(UTC) + timedelta(hours=34, minutes=15)).replace(second=0)
    cron = {"cron": f"{due.minute} {due.hour} * * {due.isoweekday()}", "timezone": "UTC"}
    define(lab, "weekly-photos", cron, run="true", spend="5/1d")
    define(lab, "tick", run="true")
    photos, tick = (
        lab.wait_for(fire(lab, name), "completed") for name in ("weekly-photos", "tick")
    )
    today = datetime.fromisoformat(tick["started_at"]).astimezone(zone).date()

    with browser.new_context(timezone_id=zone.key, locale="en-GB", viewport=PHONE) as context:
        page = context.new_page()
        sign_in(page, lab)
        noon = page.locator("#timeline .noon").first
        expect(noon).to_have_text("12:00")
        hour = datetime.fromisoformat(noon.get_attribute("data-hour"))
        assert f"{hour.astimezone(zone):%H:%M}" == "12:30"
        visit(page, lab, "/triggers/weekly-photos")
        expect(page.locator("#next")).to_have_text(
            f"Next {due.astimezone(zone):%a %H:%M} · in 34 h"
        )

        expect(page.locator(".spend")).to_have_text("Spent $0.00 of $5.00 in the last 1d")

        visit(page, lab, "/runs")
        search, rows = page.get_by_role("searchbox"), page.locator("a.row strong")
        for word, name in (("PHOTO", "weekly-photos"), (tick["id"][:8], "tick")):
            search.fill(word)
            expect(rows).to_have_text([name])
        search.fill(f"{today - timedelta(days=2)}")
        expect(page.get_by_text("No run matches")).to_be_visible()
        page.get_by_label("Day").fill(f"{today}")
        page.get_by_label("Trigger", exact=True).select_option("tick")
        expect(rows).to_have_text(["tick"])
        assert f"since={today - timedelta(days=1)}T18%3A30" in page.url

        page.set_viewport_size({"width": 360, "height": 300})
        page.evaluate("scrollTo(0, 60)")
        completed = page.get_by_role("link", name="Completed", exact=True)
        completed.dispatch_event("click")
        expect(completed).to_have_attribute("aria-current", "true")
        assert page.evaluate("scrollY") == 60
        filtered = page.url
        rows.click()
        until(lambda: page.evaluate("document.querySelector('a.back')?.search"))
        page.locator("a.back").click()
        expect(page).to_have_url(filtered)
        expect(page.get_by_label("Day")).to_have_value(f"{today}")

        visit(page, lab, f"/receipts?search={photos['id'][:8]}")
        expect(rows).to_have_text(["weekly-photos"])
