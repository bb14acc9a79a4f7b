import pytest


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
