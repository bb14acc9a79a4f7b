"""The probe that every daemon of these tests runs under must itself be seen to work."""

import json

import pytest

from tests.support.site import MEASURING

OFFENDER = """
    import os, time

    class Source:
        def receive(self, delivery):
            os.path.exists({outside!r})
            open({linked!r}).close()
            os.path.exists({plain!r})
            end = time.thread_time() + 0.6
            while time.thread_time() < end:
                pass
            raise ValueError("enough")

    def create_source(context):
        return Source()
"""


@pytest.mark.skipif(bool(MEASURING), reason="the probe is off")
def test_it_notes_planted_offences(site):
    site.archon("init")
    outside, linked = site.write("outside", ""), site.home / "linked"
    linked.symlink_to(outside)
    paths = {"outside": str(outside), "linked": str(linked), "plain": str(site.home / "home-id")}
    module = site.write("offender.py", OFFENDER.format(**paths))
    sources = {"version": 1, "sources": [{"sourceInstanceId": "orders", "module": str(module)}]}
    site.env["ARCHON_WEBHOOK_SOURCES"] = str(site.write("sources.json", json.dumps(sources)))
    daemon = site.serve()
    assert daemon.deliver().status_code == 500
    daemon.stop()

    noted = site.loop_report.read_text()
    site.loop_report.unlink()
    assert f"{outside}, which is outside the home" in noted
    assert f"{linked}, which is not a plain file" in noted
    assert "s of CPU in one step" in noted
    assert "home-id" not in noted
    assert f"{module}:6 in receive" in noted


def test_the_largest_output_passes_between_steps_without_offence(site):
    site.workflow(
        "large",
        """
        nodes:
          - id: make
            bash: printf '{"n":7,"pad":"'; head -c 60000000 /dev/zero | tr '\\0' x; printf '"}'
            output_type: report
          - id: use
            depends_on: [make]
            when: $make.output.n == '7'
            bash: touch "$NODE_SCRATCH_DIR/left"; echo $make.output.n; v="$make.output.pad"
        """,
    )
    site.source(site.binding("large"))
    site.serve().deliver()
    site.wait_for_runs(1)
    assert site.sql("SELECT output FROM steps WHERE path = 'use'") == [("7",)]
    assert not site.loop_report.exists()
