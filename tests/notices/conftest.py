import pytest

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
