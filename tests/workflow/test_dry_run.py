import pytest

from archond.model.dry_run import Rehearsal
from archond.workflow.dry_run import dry_run, scaffold
from archond.workflow.preparation import capture

WORKFLOW = """
    provider: copilot
    evidence_policy: {required: true}
    nodes:
      - id: sort
        prompt: Sort $ARGUMENTS
        output_format: {required: [kind], properties: {kind: {enum: [bug, idea]}}}
      - {id: bug, bash: touch $sort.output.kind, depends_on: [sort], when: $sort.kind == 'bug'}
      - {id: idea, workflow: kid, depends_on: [sort], when: $sort.kind == 'idea'}
      - {id: gate, approval: {message: Go?}, depends_on: [bug, idea], trigger_rule: one_success}
      - {id: nap, wait: {duration_ms: 86400000}, depends_on: [gate]}
      - id: again
        depends_on: [nap]
        loop_group: {max_iterations: 9, until: DONE, nodes: [{id: block, include: kid}]}
"""


@pytest.fixture
def captured(shop):
    shop.workflow([{"id": "a", "prompt": "hi"}], "kid")
    shop.workflow(WORKFLOW)
    return capture(shop.home, str(shop.project), "main")


async def rehearse(shop, captured, **options):
    result = await dry_run(shop.home, captured, str(shop.project), {}, "this", Rehearsal(**options))
    return result, {entry.node_id: entry for entry in result.trace}


async def test_placeholders_lead_through_without_running_anything(shop, captured):
    result, trace = await rehearse(shop, captured)
    assert result.outcome == "completed"
    assert {path: entry.state for path, entry in trace.items()} == {
        "sort": "stubbed",
        "bug": "stubbed",
        "idea": "skipped",
        "gate": "completed",
        "nap": "completed",
        "again.block__a": "stubbed",
        "again.block": "completed",
        "again": "completed",
    }
    assert (trace["sort"].resolved_text, trace["bug"].resolved_text) == ("Sort this", "touch bug")
    assert not (shop.project / "bug").exists()
    assert not list(shop.home.workspaces.iterdir())


async def test_stubs_steer_and_are_accounted_for(shop, captured):
    stubs = {"sort": {"kind": "idea"}, "bug": "unused"}
    result, _ = await rehearse(shop, captured, stubs=stubs, default_stubs=False)
    assert (result.outcome, result.missing_stubs, result.unused_stubs) == (
        "failed",
        ["idea"],
        ["bug"],
    )
    _, trace = await rehearse(shop, captured, stubs={"sort": {"kind": "other"}})
    assert "does not fit output_format" in trace["sort"].reason


async def test_code_runs_and_gates_pause_on_request(shop, captured):
    result, trace = await rehearse(shop, captured, exec_code=True, pause_at_gates=True)
    assert (result.outcome, trace["gate"].state) == ("paused", "paused")
    assert (shop.project / "bug").exists()


async def test_the_scaffold_is_a_complete_set_of_stubs(shop, captured):
    stubs = scaffold(captured)
    assert list(stubs) == ["sort", "bug", "idea", "again.block__a"]
    assert (await rehearse(shop, captured, stubs=stubs, default_stubs=False))[
        0
    ].outcome == "completed"


async def test_a_placeholder_without_a_schema_has_the_fields_that_are_read(shop):
    reader = {"id": "b", "prompt": "$a.output.x", "depends_on": ["a"], "when": "$a.y != ''"}
    shop.workflow([{"id": "a", "bash": "false"}, reader])
    result, trace = await rehearse(shop, capture(shop.home, str(shop.project), "main"))
    assert (result.outcome, trace["a"].output) == ("completed", '{"x":"stub","y":"stub"}')
