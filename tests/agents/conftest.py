import os

import pytest

from tests.support.workshop import Workshop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """With a clean environment, so that no real setting or credential reaches an agent."""
    for name in os.environ.keys() - {"PATH", "ARCHON_TEST_NO_SKIPS", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return Workshop(tmp_path)
