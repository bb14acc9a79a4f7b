"""Chromium, and what a person does in it."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import need, need_package

PHONE = {"width": 360, "height": 740}
_FAULTS = """async () => (await axe.run({ resultTypes: ["violations"] }))
    .violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id} at ${target}`))"""


@contextmanager
def chromium():
    quiet = ("quic", "background-networking", "component-update", "sync", "gpu")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=need("chromium"),
            args=[f"--disable-{each}" for each in quiet],
            env={"PATH": os.environ["PATH"]},
        )
        yield browser
        browser.close()


def sign_in(page, console, *options, at=None):
    page.goto(console.link(*options))
    expect(page.locator("#connection")).to_have_text("Live")
    if at:
        visit(page, console, at)


def visit(page, console, path):
    page.goto(console.url + path)
    expect(page.locator("#connection")).to_have_text("Live")


def press(within, name):
    """By the keyboard, since a button that has just appeared or moved takes no tap."""
    within.get_by_role("button", name=name).press("Enter")


def accessibility_faults(page):
    """All that axe-core finds, in either theme."""
    page.evaluate(Path(need_package("axe-core"), "axe.min.js").read_text())
    faults = []
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        faults += [f"{theme}: {each}" for each in page.evaluate(_FAULTS)]
    return faults


def card_of(page, run_id):
    return page.locator(".question", has=page.locator(f"header a[href$='/runs/{run_id}']"))
