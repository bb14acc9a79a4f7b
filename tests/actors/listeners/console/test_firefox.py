"""The console's main paths, in Firefox."""

import pytest

from tests.support.firefox import ENTER, firefox


@pytest.mark.timeout(300)
def test_a_person_signs_in_answers_watches_a_run_and_operates_a_trigger(console, tmp_path):
    with firefox(tmp_path) as browser:
        browser.send("url", url=console.link())
        browser.wait_for("#connection", "Live")
        run_id = console.paused()["id"]
        card = f"[data-run='{run_id}']"
        browser.wait_for(card, "Ship it?")
        browser.type(f"{card} textarea", "half a")
        browser.wait_for(f"[data-run='{console.paused()['id']}']", "Ship it?")
        browser.type(":focus", " thought")
        browser.type(f"{card} [value=approve]", ENTER)
        browser.wait_for(card, "Approved by")

        browser.type(f"{card} header a", ENTER)
        browser.wait_for("#status", "completed")
        browser.wait_for("#actions", "half a thought")
        browser.wait_for("#log", "shipped")

        site = console.site
        site.archon("trigger", "set", "copy", "--run", "cat $INPUTS_FILE", "--every", "300d")
        browser.send("url", url=f"{console.url}/triggers/copy")
        browser.wait_for("#connection", "Live")
        browser.type("[action$='/enable'] button", ENTER)
        browser.wait_for("#status", "active")
        browser.type("#fire summary", ENTER)
        browser.type("#more-inputs textarea", "file=notes")
        browser.type("#fire button", ENTER)
        browser.wait_for("#status", "failed")
        site.write("notes", "copied at last")
        browser.send("url", url=f"{console.url}/triggers/copy")
        browser.wait_for("#connection", "Live")
        browser.type("#failures [action$='/retry'] button", ENTER)
        browser.wait_for("#log", "copied at last")

        for path in ("/triggers", "/settings"):
            browser.send("url", url=console.url + path)
            browser.wait_for("html:not([data-by-cookie]) #connection", "Live")
