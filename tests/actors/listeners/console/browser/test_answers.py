"""Answering questions in the console."""

import json

from playwright.sync_api import expect

from tests.support.browser import card_of, press, sign_in
from tests.support.console import RUNS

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
        press(card, button)

    answer("Ship it?", "Approve", text="go")
    answer("Any notes?", "Send answer", text="two\nlines")
    answer("Announce it?", "Reject")
    answer("Which ring?", "Canary")
    answer("Which day?", "Send answer", tick=["thu"])
    answer("Which hosts?", "Send answer")
    expect(page.locator("#toast")).to_contain_text("needs a choice")
    answer("Which hosts?", "Send answer", tick=["nas", "pi"])
    expect(card).to_contain_text("Chose Nas, Pi by")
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
    expect(card_of(page, later)).to_contain_text("Abandoned by")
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
    press(card, "Abandon")
    expect(page.locator("#toast")).to_have_text("Abandoned gate")
    assert console.run(run_id)["status"] == "cancelled"
