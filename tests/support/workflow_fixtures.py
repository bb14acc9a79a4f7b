"""Fixtures that give a test a project with a workflow, a repository, or an engine to run it on."""

import os

import pytest

from tests.support.engine import Workshop
from tests.support.repository import Repository


@pytest.fixture
def held():
    """Gives a site the workflow `held`, whose runs last until the test lets each go."""

    class Held:
        def __init__(self, site):
            self.folder = site.project
            site.workflow(
                "held",
                """
                mutates_checkout: false
                nodes:
                  - id: hold
                    bash: |
                      touch "$WORKFLOW_ID.started"
                      until [ -e "$WORKFLOW_ID.go" ] || [ -e all.go ]; do sleep 0.02; done
                """,
            )

        def has_started(self, run_id):
            return (self.folder / f"{run_id}.started").exists()

        def release(self, run_id="all"):
            (self.folder / f"{run_id}.go").touch()

    return Held


@pytest.fixture
def quick(site):
    """The site, with a workflow `quick` that leaves a line in `ran`, an artifact and a log."""
    site.workflow(
        "quick",
        """
        mutates_checkout: false
        nodes:
          - id: only
            bash: echo "$WORKFLOW_ID" | tee -a ran "$ARTIFACTS_DIR/note"
        """,
    )
    return site


@pytest.fixture
def gated(site):
    """The site, with a workflow `gated` that waits for an approval and then touches `after`."""
    site.workflow(
        "gated",
        """
        mutates_checkout: false
        nodes:
          - {id: gate, approval: {message: "Go on?"}}
          - {id: after, depends_on: [gate], bash: 'touch after; echo done'}
        """,
    )
    return site


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """With a clean environment, so that no real setting or credential reaches an agent."""
    for name in os.environ.keys() - {"PATH", "ARCHON_TEST_NO_SKIPS", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return Repository(tmp_path)


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)
