"""Answering questions in the console."""

import json
import re

from playwright.sync_api import expect

from tests.support.browser import PHONE, card_of, press, sign_in, visit
from tests.support.console import RUNS
from tests.support.site import until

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
TWO_GATES = """
    mutates_checkout: false
    nodes:
      - {id: staging, approval: {message: To staging?}}
      - {id: production, depends_on: [staging], approval: {message: To production?}}
"""
LOOP = """
    mutates_checkout: false
    nodes:
      - id: draft
        loop_group:
          max_iterations: 2
          until_bash: "true"
          interactive: true
          gate_message: "Draft: $write.output"
          nodes: [{id: write, bash: 'echo "version $LOOP_USER_INPUT"'}]
"""
REWORK = """
    mutates_checkout: false
    provider: say
    nodes:
      - {id: plan, prompt: Make a plan}
      - id: review
        depends_on: [plan]
        approval:
          message: Good?
          on_reject: {prompt: "Mend: $REJECTION_REASON", max_attempts: 2}
"""
CHILD = """
    mutates_checkout: false
    inputs: {region: {}}
    nodes:
      - {id: ask, approval: {message: Ship it?}}
      - {id: ship, depends_on: [ask], bash: exit 3}
"""
FAN_OUT = """
    mutates_checkout: false
    nodes:
      - {id: list, bash: 'echo ''["eu", "us"]'''}
      - {id: each, depends_on: [list], workflow: child, fan_out: {items: $list.output, as: region}}
"""


def middle_of(button):
    """Once the button takes taps."""
    expect(button).to_be_enabled()
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def open_question(console, run_id):
    return (console.run(run_id)["attention"] or {}).get("message")


def test_a_second_tap_answers_nothing_more(console, page):
    first, second = console.paused()["id"], console.paused("gates", TWO_GATES)["id"]
    page.set_viewport_size(PHONE)
    sign_in(page, console)
    finger = middle_of(card_of(page, first).get_by_role("button", name="Approve"))
    page.mouse.click(*finger)
    expect(card_of(page, first)).to_contain_text("Approved by")
    expect(card_of(page, first)).to_be_focused()
    assert page.evaluate("([x, y]) => !document.elementFromPoint(x, y).closest('button')", finger)
    page.mouse.click(*finger)

    # The run's next question takes the place of its last. The second tap comes as it does.
    visit(page, console, f"/runs/{second}")
    finger = middle_of(page.get_by_role("button", name="Approve"))
    page.evaluate("""addEventListener("archond:updated", () => {
        if (!document.body.innerText.includes("To production?") || window.tapped) return;
        window.tapped = document.querySelector("button[value=approve]");
        const tap = { bubbles: true, cancelable: true, detail: 2 };
        tapped.dispatchEvent(new MouseEvent("click", tap));
    })""")
    page.mouse.click(*finger)
    page.wait_for_function("() => window.tapped")
    expect(card_of(page, second)).to_be_focused()
    assert page.locator("form[aria-busy]").count() == 0
    assert [each["nodeId"] for each in console.run(second)["actions"]] == ["staging"]
    assert open_question(console, second) == "To production?"


def test_a_tap_meant_for_what_another_has_just_answered_does_nothing(console, page):
    first, second = console.paused()["id"], console.paused()["id"]
    sign_in(page, console)
    finger = middle_of(card_of(page, first).get_by_role("button", name="Approve"))
    console.admin.post(f"{RUNS}/{first}/approve").raise_for_status()
    expect(card_of(page, first).get_by_role("button", name="Approve")).to_have_count(0)
    assert page.evaluate("([x, y]) => !document.elementFromPoint(x, y).closest('button')", finger)
    console.admin.post(f"{RUNS}/{second}/abandon").raise_for_status()


def test_a_stale_abandon_ends_nothing_and_the_run_says_who_did_what(console, page):
    run_id = console.paused("gates", TWO_GATES)["id"]
    page.route(
        f"**/runs/{run_id}",
        lambda route: route.continue_() if route.request.is_navigation_request() else route.abort(),
    )
    sign_in(page, console)
    page.goto(f"{console.url}/runs/{run_id}")  # It can't refresh, and so is not "Live" for long.
    console.admin.post(f"{RUNS}/{run_id}/approve", json={"comment": "Tests are green"})
    until(lambda: open_question(console, run_id) == "To production?")
    page.get_by_role("textbox").fill("Wrong branch")
    press(page, "Abandon")
    expect(page.locator("#toast")).to_contain_text("the run has moved on since you looked")
    assert open_question(console, run_id) == "To production?"

    page.unroute_all()
    settled = page.locator(".question.settled")
    expect(settled).to_contain_text("through the API with the token admin")
    expect(settled.get_by_role("textbox")).to_have_value("Wrong branch")
    page.locator(".question:not(.settled)").get_by_role("textbox").fill("Not on a Friday")
    press(page, "Reject")
    record = page.locator("#actions li")
    expect(record.first).to_contain_text(re.compile("Approved at staging.*Tests are green", re.S))
    expect(record.last).to_contain_text(re.compile("Rejected.*the console.*Not on a Friday", re.S))
    expect(page.locator(".steps .aside").last).to_have_text("cancelled")
    ending = page.locator("#log .line", has_text="cancelled: Rejected at production")
    expect(ending).to_have_count(1)
    with page.expect_response("**/log?*"):
        page.evaluate("dispatchEvent(new Event('archond:updated'))")
    expect(page.locator("#log .line").last).to_contain_text("cancelled: Rejected at production")
    expect(ending).to_have_count(1)


def test_a_long_question_shows_its_end_and_that_it_has_more(console, page):
    lines = [*(f"commit {number}" for number in range(40)), "WARNING: drops a table"]
    nodes = [{"id": "ask", "approval": {"message": "\n".join(lines)}}]
    run_id = console.paused("long", f"mutates_checkout: false\nnodes: {json.dumps(nodes)}")["id"]
    page.set_viewport_size(PHONE)
    sign_in(page, console, at=f"/runs/{run_id}")
    card = card_of(page, run_id)
    expect(card.get_by_text("WARNING: drops a table")).to_be_in_viewport()
    expect(card.get_by_text("commit 20")).to_be_hidden()
    card.get_by_text("33 more lines").click()
    assert re.findall("commit .*|WARNING.*", card.inner_text()) == lines
    expect(page.locator("#log .pause").last).to_contain_text("commit 0 … WARNING")
    page.get_by_label("Search the log").fill("commit 17")
    expect(page.locator("#log .line p")).to_have_text(["paused: commit 17"])


def test_each_button_says_what_it_does_and_does_that(console, page):
    configure = "providers: {say: {command: [cat]}}\nagents: {confine: false}"
    console.site.write(console.site.home / "config.yaml", configure)
    loop, rework = console.paused("loop", LOOP)["id"], console.paused("rework", REWORK)["id"]
    sign_in(page, console)

    card = card_of(page, loop)
    press(card, "Another round")
    expect(page.locator("#toast")).to_contain_text("Write what the next round should do")
    card.get_by_role("textbox").fill("shorter")
    press(card, "Another round")
    card = card.filter(has_text="Draft: version shorter")
    expect(card.locator(".explained button")).to_have_text(["Accept", "Reject"])
    refusal = console.admin.post(f"{RUNS}/{loop}/approve", json={"comment": "LGTM"})
    assert "the loop has none left" in refusal.json()["error"]
    card.get_by_role("textbox").fill("LGTM")
    press(card, "Accept")
    actions = console.wait_for(loop, "completed")["actions"]
    assert [each["comment"] for each in actions] == ["shorter", "LGTM"]

    visit(page, console, f"/runs/{rework}")
    page.locator(".steps summary").first.click()
    expect(page.locator(".steps .output").first).to_contain_text("Make a plan")
    reject = page.get_by_role("button", name="Reject")
    expect(reject).to_have_accessible_description(re.compile("rework it with your comment"))
    page.get_by_role("textbox").fill("too vague")
    press(page, "Reject")
    expect(reject).to_have_accessible_description("Cancels the run, as it has no attempt left.")
    assert "Mend: too vague" in str(console.site.log_of(rework))


def test_children_are_told_apart_and_go_on_only_with_their_parent(console, page):
    console.site.workflow("child", CHILD)
    console.site.workflow("regions", FAN_OUT)
    parent = console.site.fire("regions")["requestId"]
    console.wait_for(parent, "paused")
    sign_in(page, console, at=f"/runs/{parent}")
    cards = page.locator(".question")
    expect(cards).to_have_count(2)
    eu = cards.filter(has_text=re.compile(r"step each\[0\]\s*region\s*eu"))
    expect(eu.locator("header")).to_contain_text("timer")
    child = eu.get_attribute("data-run")
    press(eu, "Approve")
    console.wait_for(child, "failed")
    console.wait_for(parent, "paused")
    visit(page, console, f"/runs/{child}")
    expect(page.locator("#advice")).to_contain_text("only with its parent, which is paused")
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    expect(page.locator("main")).not_to_contain_text("by hand")


def test_a_run_from_the_command_line_pauses_is_answered_and_finishes(console, page):
    site = console.site
    sign_in(page, console)
    page.evaluate("window.neverReloaded = true")
    site.workflow("forms", EVERY_FORM)
    run_id = site.json("workflow", "run", "forms", "--detach", "--no-worktree")["runId"]
    card = card_of(page, run_id).and_(page.locator(":not(.settled)"))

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
    expect(page.locator("#toast")).to_have_text("This question needs a choice")
    answer("Which hosts?", "Send answer", tick=["nas", "pi"])
    expect(card_of(page, run_id)).to_contain_text("Chose nas, pi by")
    assert page.evaluate("window.neverReloaded")

    page.locator(f"a.row[href$='{run_id}']").click()
    expect(page.locator("#log")).to_contain_text("holding")
    expect(page.locator("#status")).to_have_text("running")
    site.write("go", "")
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#log .line").last).to_contain_text("formscompleted")
    expect(page.locator("#log .stdout")).to_have_count(1)
    expect(page.locator("#actions li", has_text="at few")).to_contain_text("Chose Canary")
    expect(page.locator(".graph > .wide .node.good")).to_have_count(7)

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

    # A run's next question comes last while its typed-in card stays, so no other card moves.
    gates, other = console.paused("gates", TWO_GATES)["id"], console.paused()["id"]
    visit(page, console, "/")
    approve = card_of(page, gates).get_by_role("button", name="Approve")
    expect(approve).to_have_accessible_description("Lets the run go on to the step 'production'.")
    card_of(page, gates).get_by_role("textbox").fill("too slow")
    console.admin.post(f"{RUNS}/{gates}/approve").raise_for_status()
    expect(page.locator(".question").last).to_contain_text("To production?")
    order = page.locator(".question").evaluate_all("(all) => all.map((card) => card.dataset.run)")
    assert order[-3:] == [gates, other, gates]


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
    visit(page, console, f"/runs/{run_id}")
    expect(page.locator(".steps .aside")).to_have_text(["cancelled"])
