from contextlib import closing

import pytest

from tests.support.console import Console, chromium
from tests.support.site import Site


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """One daemon for a module's tests. It may answer nothing with a 500."""
    with closing(Site(tmp_path_factory.mktemp("console"))) as site:
        site.write(site.home / "config.yaml", "webPush: {allowPrivate: [127.0.0.1]}")
        console = Console(site)
        yield console
        assert console.daemon.events("request_crashed") == []


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A fresh profile, in which no script may fail or break the content security policy."""
    problems = []
    with browser.new_context(permissions=["notifications"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and problems.append(said))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert problems == []
