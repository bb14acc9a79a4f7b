"""Fixtures for the services that notices go to."""

import pytest

from tests.support.notices import Pigeon
from tests.support.push import PushService
from tests.support.slack import Slack
from tests.support.telegram import Telegram


@pytest.fixture
def push():
    with PushService() as service:
        yield service


@pytest.fixture
def slack():
    with Slack() as service:
        yield service


@pytest.fixture
def telegram():
    with Telegram() as service:
        yield service


@pytest.fixture
def pigeon(site):
    """The foreign plugin, installed."""
    plugin = Pigeon(site.folder)
    site.archon("plugin", "add", plugin.executable)
    return plugin
