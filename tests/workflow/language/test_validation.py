"""Finding workflows, what is reported about them, and what preparation accepts."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.errors import ConfigError, Invalid, NotFound
from archond.model.values import as_text
from archond.workflow.language.bundle import thaw
from archond.workflow.preparation import capture

STEP = [{"id": "a", "bash": ":"}]


def test_every_error_is_reported_with_its_line_and_fix(shop):
    problems = shop.problems("""
        nodes:
          - id: build
            bash: make
            timeout: soon
            retry: {max_attempts: 9}
          - id: test
            bash: echo $biuld.output
            depends_on: [buidl]
          - id: both
            bash: a
            prompt: b
          - id: after
            command: absent
            depends_on: [both]
            when: $build.output = 1
            trigger_rul: all_done
    """)
    found = sorted((p.line, p.level, p.node_id, p.field) for p in problems)
    assert found == [
        (6, "error", "build", "timeout"),
        (7, "error", "build", "retry.max_attempts"),
        (9, "error", "test", "bash"),
        (10, "error", "test", "depends_on.0"),
        (11, "error", "both", ""),
        (15, "error", "after", "command"),
        (17, "error", "after", "when"),
        (18, "error", "after", "trigger_rul"),
    ]
    assert all(problem.hint and problem.file.endswith("main.yaml") for problem in problems)
    assert [problem.hint for problem in problems].count("did you mean 'build'?") == 2


ERRORS = {
    "nodes: []": "at least one node",
    "steps: [a]": "old format",
    "nodes: [{bash: a}]": "`id` is missing",
    "nodes: [{id: INPUTS, bash: a}]": "`id` can't be",
    "nodes: [{id: ../a, bash: a}]": "`id` can't be",
    "nodes: [{id: a, bash: ' '}]": "`bash` can't be",
    "nodes: [{id: a, bash: true}]": "`bash` can't be true",
    "nodes: [{id: a, bash: a}, {id: a, bash: a}]": "another node has this id",
    "nodes: [{id: a, bash: a, depends_on: [b]}, {id: b, bash: a, depends_on: [a]}]": "a → b → a",
    "nodes: [{id: a, script: x = 1}]": "`runtime` is missing",
    "nodes: [{id: a, script: absent, runtime: uv}]": "no script 'absent'",
    "nodes: [{id: a, script: 'f\"{$INPUTS.x}\"', runtime: uv}]": "f-string",
    "nodes: [{id: a, bash: a, fan_out: {items: '[]'}}]": "can't have `fan_out`",
    "nodes: [{id: a, bash: a, with: {x: {y: 1}}}]": "not a binding",
    "nodes: [{id: a, prompt: a, output_format: {type: text}}]": "not a JSON Schema",
    "nodes: [{id: a, prompt: a, context: {resume: a}}]": "no conversation",
    "nodes: [{id: a, prompt: a}, {id: b, bash: a, depends_on: [a], when: $a.output == 1}]": "free",
    "nodes: [{id: a, loop: {prompt: a, max_iterations: 1}}]": "nothing ends the loop",
    "nodes: [{id: a, loop: {prompt: a, max_iterations: 1, until_field: x}}]": "required boolean",
    "nodes: [{id: a, wait: {event: x}}]": "go together",
    "nodes: [{id: a, wait: {duration_ms: 1, attention: a}}]": "one condition",
    "nodes: [{id: a, wait: {duration_ms: 1, jitter: 1}}]": "unknown key",
    "nodes: [{id: a, wait: {until: '2027-01-01 09:00'}}]": "with a zone",
    "nodes: [{id: a, wait: {attention: a, form: select}}]": "`options` goes with",
    "nodes: [{id: a, approval: {message: a, decisions: [{id: Yes}]}}]": "`id` can't be",
    "nodes: [{id: a, include: main}]": "main → main",
    "nodes: [{id: a, workflow: absent}]": "no workflow 'absent'",
    "nodes: [{id: a, workflow: strict}]": "requires the input 'x'",
    "nodes: [{id: a, workflow: strict, with: {x: 1, y: 1}}]": "not declare the input 'y'",
    "nodes: [{id: a, include: broken}]": "'broken' has errors",
    "nodes: [{id: a, include: deep3}]": "nested more than 3",
    "inputs: {a-b: {}, a_b: {}}\nnodes: [{id: a, bash: a}]": "both be $INPUTS_A_B",
    "returns: b\nnodes: [{id: a, bash: a}]": "unknown node 'b'",
    "returns: a\noutcome_field: ok\nnodes: [{id: a, bash: a}]": "required boolean",
}
WARNINGS = {
    "nodes: [{id: a, bash: 'eval \"$INPUTS_X\"'}]": "reaches the name of a command",
    "nodes: [{id: a, bash: \"sh -c 'echo $INPUTS.x'\"}]": "code that sh runs",
    "nodes: [{id: a, bash: \"trap 'rm $INPUTS.x' EXIT\"}]": "code that trap runs",
    "nodes: [{id: a, bash: 'sudo /bin/sh -ec \"rm $INPUTS.x\"'}]": "code that sh runs",
    "nodes: [{id: a, bash: 'python3 -c \"print($INPUTS_X)\"'}]": "code that python3 runs",
    r'nodes: [{id: a, bash: "python3 - <<E\nf($INPUTS.x)\nE"}]': "code that python3 runs",
    r'nodes: [{id: a, bash: "ssh host <<E\nrm ${INPUTS_X}\nE"}]': "code that ssh runs",
    "nodes: [{id: a, bash: 'echo $((INPUTS_X + 1))'}]": "$INPUTS_X reaches arithmetic",
    "nodes: [{id: a, bash: '[[ ${INPUTS_X} -gt 1 ]]'}]": "$INPUTS_X reaches arithmetic",
    "nodes: [{id: a, bash: a}, {id: b, bash: echo $a.output}]": "read too early",
    "nodes: [{id: a, bash: a, model: opus}]": "no effect",
    "inputs: {x: {type: list}}\nnodes: [{id: a, bash: a}]": "is not checked",
    "inputs: {}\nnodes: [{id: a, cancel: $INPUTS.x}]": "not declared",
}
REFUSALS = {
    "nodes: [{id: a, include: deep0, deniedTools: [Bash]}]": "can't be honoured",
    "nodes: [{id: a, include: deep0, denied_tools: [Bash]}]": "can't be honoured",
    "budget: {max_work_units: 1}\nnodes: [{id: a, bash: a}]": "work units",
    "nodes: [{id: a, bash: a, sandbox: {enabled: true}}]": "can't be honoured",
}
LEVELS = {"error": ERRORS, "warning": WARNINGS, "refusal": REFUSALS}


@pytest.mark.parametrize(
    ("level", "body"), [(level, body) for level in LEVELS for body in LEVELS[level]]
)
def test_problems(shop, level, body):
    shop.workflow("inputs: {x: {required: true}}\nnodes: [{id: a, bash: a}]", "strict")
    shop.workflow("nodes: [", "broken")
    shop.workflow(STEP, "deep0")
    for depth in (1, 2, 3):
        shop.workflow([{"id": "a", "include": f"deep{depth - 1}"}], f"deep{depth}")
    problems = shop.problems(body)
    assert (problems[0].level, LEVELS[level][body] in problems[0].message) == (level, True), (
        problems
    )
    assert problems[0].hint
    if level == "warning":
        shop.prepare()
    else:
        with pytest.raises(Invalid, match=r"main\.yaml:\d"):
            shop.prepare()


def test_a_shell_variable_that_looks_like_a_reference_is_told_its_fix(shop):
    (problem,) = shop.problems("nodes: [{id: a, bash: cp $file.output b}]")
    assert "write ${file}.output" in problem.hint


def test_safe_uses_draw_no_warning(shop):
    assert not shop.problems("""
        inputs: {x: {type: string}, n: {type: integer}}
        nodes:
          - {id: a, bash: 'sh -c ''echo "$1" "$INPUTS_X"'' _ $INPUTS.x'}
          - {id: n, bash: 'echo $(($INPUTS.n + INPUTS_N))'}
          - {id: meant, bash: eval $INPUTS.x, runs_values: true}
          - {id: b, prompt: 'Write `$node.output` to use an output.'}
          - id: c
            bash: |
              python3 -c "import os; print(os.environ['INPUTS_X'])"
              bash <<'EOF'
              echo "$INPUTS_X"
              EOF
              python3 report.py <<EOF
              $INPUTS.x
              EOF
    """)


EVERYTHING = {
    "name": "main",
    "description": "d",
    "inputs": {"x": {"default": 1}},
    "returns": {"node": "a", "outcome": "ok"},
    "resource": {"name": "r", "capacity": 2},
    "nodes": [
        {"id": "a", "prompt": "p", "hooks": {"Stop": [{"response": {}}]}, "context": "fresh",
         "output_format": {"required": ["ok"], "properties": {"ok": {"type": "boolean"}}}},
        {"id": "b", "depends_on": ["a"], "when": "$a.ok == true", "script": "f($a.output)",
         "runtime": "uv", "with": {"y": {"from": "$a.output"}}, "retry": {"max_attempts": 1}},
        {"id": "c", "loop_group": {"max_iterations": 1, "until_bash": "t $d.output", "nodes": [
         {"id": "d", "wait": {"attention": "a", "form": "select", "options": [{"id": "o"}]}}]}},
        {"id": "e", "include": "other", "fan_out": {"items": "[]", "as": "i"}},
        {"id": "f", "approval": {"message": "m", "on_reject": {"prompt": "p"}}},
    ],
}  # fmt: skip
JUNK = [
    None,
    True,
    -1,
    1.5,
    10**30,
    "",
    "a",
    "$a.output",
    "\0",
    "<<'",
    [],
    [[]],
    [None],
    {},
    {"id": {}},
]


def places(value, place=()):
    yield place
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*place, key))


@settings(max_examples=300)
@given(st.sampled_from(list(places(EVERYTHING))[2:]), st.sampled_from(JUNK))
def test_any_wrong_value_is_reported_or_else_survives_freezing(shop, place, junk):
    shop.workflow(STEP, "other")
    document = holder = copy.deepcopy(EVERYTHING)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = junk
    shop.write(".archon/workflows/main.yaml", json.dumps(document))
    if not any(problem.level == "error" for problem in shop.problems()):
        assert "main" in thaw(capture(shop.home, str(shop.project), "main").snapshot).workflows


def test_names_match_exactly_then_loosely(shop):
    for name in ("deploy", "Deploy-site", "archon-assist", "assist-me", "review-a", "review-b"):
        shop.workflow(STEP, name)
    shop.workflow("nodes: [", "broken")
    found = [
        shop.prepare(name)[0].workflow_name for name in ("deploy", "DEPLOY-SITE", "assist", "t-m")
    ]
    assert found == ["deploy", "Deploy-site", "archon-assist", "assist-me"]
    with pytest.raises(Invalid, match="review-a, review-b"):
        shop.prepare("review")
    with pytest.raises(NotFound, match="did you mean 'deploy'"):
        shop.prepare("depoly")
    with pytest.raises(ConfigError, match=r"broken\.yaml:\d: bad YAML"):
        shop.prepare("broken")
    with pytest.raises(NotFound, match=r"can't be read: .*broken\.yaml"):
        shop.prepare("named-inside-it")


async def test_the_project_overrides_the_home_by_file_name(shop):
    shop.workflow([{"id": "a", "bash": "echo home"}]).parent.rename(shop.home.path / "workflows")
    assert (await shop.run()).ending.result == "home"
    file = shop.workflow([{"id": "a", "bash": "echo project"}])
    assert (await shop.run()).ending.result == "project"
    shop.write(".archon/workflows/more/twin.yml", file.read_text())
    with pytest.raises(ConfigError, match="is also called 'main'"):
        shop.prepare()


async def test_a_packaged_workflow_sees_only_its_own_files(shop):
    head = "name: main\ndescription: d\nnodes: "
    shop.write(".archon/commands/outside.md", "Hello")
    file = shop.write(".archon/workflows/pack/one/w.yaml", head + "[{id: a, command: outside}]")
    assert "no command 'outside'" in shop.problems()[0].message
    shop.write(".archon/workflows/pack/.shared/data", "shared")
    shop.write(".archon/workflows/pack/one/commands/settings.yaml", "not: a workflow")
    file.write_text(head + "[{id: a, bash: cat $PACK_DIR/.shared/data}]")
    assert (await shop.run()).ending.result == "shared"


def test_a_source_is_reused_until_a_file_behind_it_changes(shop):
    shop.workflow(STEP, "block")
    shop.workflow([{"id": "a", "include": "block"}])
    source = shop.prepare()[1]
    assert shop.prepare()[1] is source
    shop.workflow([{"id": "a", "bash": "changed"}], "block")
    assert shop.prepare()[1].digest != source.digest


def test_inputs_are_checked_against_the_declaration(shop):
    shop.workflow("""
        resource: {name: db, capacity: 2}
        inputs: {need: {required: true}, fixed: {default: [1]}, none: {default: null}, free: }
        nodes: [{id: a, bash: a}]
    """)
    plan, _ = shop.prepare(inputs={"need": "literal"}, event_inputs={"need": "event"})
    given = {name: as_text(value) for name, value in plan.inputs.items()}
    assert given == {"need": "event", "fixed": "[1]", "none": "null"}
    assert (plan.resource, plan.capacity) == ("db", 2)
    with pytest.raises(Invalid, match="requires the input 'need'"):
        shop.prepare()
    with pytest.raises(Invalid, match="does not declare the input 'typo'"):
        shop.prepare(inputs={"need": 1, "typo": 1})


def test_event_data_needs_a_declaration(shop):
    shop.workflow(STEP)
    assert "x" in shop.prepare(inputs={"x": 1})[0].inputs
    with pytest.raises(Invalid, match="takes no event data"):
        shop.prepare(event_inputs={"x": 1})


async def test_a_command_is_a_workflow_that_takes_any_input(shop):
    run = await shop.run(command='echo "$INPUTS_REF"', event_inputs={"ref": "$(x)"})
    assert (run.ending.result, run.run.plan.checkout) == ("$(x)", None)


async def test_a_command_is_ordinary_shell(shop, monkeypatch):
    monkeypatch.setenv("STATE_DIR", "/var/mine")
    monkeypatch.delenv("LOG_DIR", raising=False)
    command = """
        f=a BASE_BRANCH=b
        echo $f.output '$DOCS_DIR' $BASE_BRANCH $STATE_DIR.bak ${LOG_DIR-none} $((1 + $INPUTS.n))
    """
    run = await shop.run(command=command, inputs={"n": 2})
    assert run.ending.result == "a.output $DOCS_DIR b /var/mine.bak none 3"
