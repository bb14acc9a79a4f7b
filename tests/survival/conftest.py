import pytest

from tests.core.conftest import held  # noqa: F401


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
