from contextlib import closing

import pytest

from tests.support.console import Console
from tests.support.site import Site


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """One daemon for a module's tests. It may answer nothing with a 500."""
    with closing(Site(tmp_path_factory.mktemp("console"))) as site:
        site.write(site.home / "config.yaml", "webPush: {allowPrivate: [127.0.0.1]}")
        console = Console(site)
        yield console
        assert console.daemon.events("request_crashed") == []
