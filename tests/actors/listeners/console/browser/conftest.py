import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A fresh profile, in which no script may fail or break the content security policy."""
    problems = []
    with browser.new_context(permissions=["notifications"], reduced_motion="reduce") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and problems.append(said))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert problems == []
