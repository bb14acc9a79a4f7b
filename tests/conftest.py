import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from archond.config.home import Home
from tests.support.site import Site

pytest_plugins = [
    "tests.support.binary",
    "tests.support.notice_fixtures",
    "tests.support.workflow_fixtures",
]
collect_ignore = ["platforms"]  # Too slow for CI. Each of its files has a `make` target.

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# In-process tests must not find the developer's own installation.
for name in [name for name in os.environ if name.startswith(("ARCHON_", "DATABASE_URL"))]:
    if not name.startswith("ARCHON_TEST_"):
        del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Server

    with closing(Server()) as server:
        yield server


@pytest.fixture
def site(tmp_path):
    """A scratch home on SQLite, and a project."""
    with closing(Site(tmp_path)) as site:
        yield site


@pytest.fixture(params=["sqlite", "postgresql"])
def any_site(request, site):
    """The same, once on each store."""
    if request.param == "postgresql":
        site.env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    return site


@pytest.fixture
def bare_home(tmp_path):
    return Home(tmp_path)
