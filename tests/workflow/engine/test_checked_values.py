"""A step starts only with values that fit their types and the places that they reach."""

import pytest

from archond.errors import Invalid

TRAP = "a[$(touch pwned)]"
TYPED = """
    inputs: {s: {type: string}, i: {type: integer}, n: {type: number}, b: {type: boolean}}
    nodes: [{id: a, bash: 'true'}]
"""


async def test_every_kind_of_value_is_checked_unless_the_node_means_to_run_it(shop):
    group = {"max_iterations": 1, "nodes": [{"id": "in", "bash": "echo $INPUTS.x"}]}
    nodes = [
        {"id": "input", "bash": "touch began\n((INPUTS_X))"},
        {"id": "message", "bash": "((ARGUMENTS))"},
        {"id": "bound", "bash": "((INPUTS_Y))", "with": {"y": "$INPUTS.x"}},
        {"id": "any", "bash": "for n in ${!INPUTS_@}; do ((${!n})); done"},
        {"id": "until", "loop_group": group | {"until_bash": "(($in.output))"}},
        {"id": "meant", "bash": "eval $INPUTS.code", "runs_values": True},
    ]
    run = await shop.run(nodes, inputs={"x": TRAP, "code": "echo ran"}, message=TRAP)
    assert "line 2: $INPUTS_X reaches arithmetic" in run.error("input")
    for node in "message", "bound", "any", "until":
        assert "only a number will pass" in run.error(node)
    assert run.output("meant") == "ran"
    assert not {"began", "pwned"} & {path.name for path in shop.project.iterdir()}


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        *(("s", 12, '"12"'), ("s", {"a": [1]}, '"{\\"a\\":[1]}"'), ("s", "a", '"a"')),
        *(("i", 5, "5"), ("i", " +007", "7"), ("i", -2.0, "-2"), ("i", "0", "0")),
        *(("n", "-0.50", "-0.50"), ("n", "1E3", "1e3"), ("b", "True", "true"), ("b", None, '""')),
    ],
)
def test_an_input_gets_its_type(shop, name, given, stored):
    shop.workflow(TYPED)
    assert bytes(shop.prepare(event_inputs={name: given})[0].inputs[name]).decode() == stored


@pytest.mark.parametrize(("name", "given"), [("i", 1.5), ("i", True), ("n", "NaN"), ("b", 1)])
def test_an_input_of_another_type_is_rejected(shop, name, given):
    shop.workflow(TYPED)
    with pytest.raises(Invalid, match=f"The input '{name}' must be .*, and is '"):
        shop.prepare(event_inputs={name: given})


async def test_a_called_workflow_has_its_types_too(shop):
    shop.workflow(TYPED, "typed")
    given = {"with": {"i": "$INPUTS.x"}}
    nodes = [{"id": "a", "include": "typed", **given}, {"id": "b", "workflow": "typed", **given}]
    run = await shop.run(nodes, inputs={"x": "five"})
    assert all("must be an integer" in run.error(node) for node in "ab")
    assert (await shop.run(nodes, inputs={"x": "5"})).status == "completed"
