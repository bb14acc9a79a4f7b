import pytest

from archond.config.home import Home


@pytest.fixture
def bare_home(tmp_path):
    return Home(tmp_path)
