"""A key that is plainly meant as one of ours is an error with its fix. Any other only warns."""

import pytest

from archond.errors import Invalid

LOOP = "prompt: a, until: A, max_iterations: 1"
ERRORS = {
    "bash: a, depends-on: [ask]": "did you mean 'depends_on'?",
    "bash: a, dependsOn: [ask]": "did you mean 'depends_on'?",
    "bash: a, dependes_om: [ask]": "did you mean 'depends_on'?",
    "bash: a, timout: 5": "did you mean 'timeout'?",
    "bash: a, When: x": "did you mean 'when'?",
    "prompt: a, deniedTools: [Bash]": "did you mean 'denied_tools'?",
    "prompt: a, max_budget_usd: 1": "did you mean 'maxBudgetUsd'?",
    "prompt: a, agents: {b: {description: b, prompt: b, disallowed_tools: [x]}}": "disallowedTools",
    "prompt: a, hooks: {Stop: [{response: {}, macher: x}]}": "did you mean 'matcher'?",
    "approval: {message: a, on-reject: {prompt: b}}": "did you mean 'on_reject'?",
    "bash: a, needs: [ask]": "write `depends_on: [node]`",
    "bash: a, requires: [ask]": "write `depends_on: [node]`",
    "bash: a, deps: [ask]": "write `depends_on: [node]`",
    "bash: a, if: x": "write `when: ",
    "bash: a, retries: 3": "write `retry: {max_attempts: 2}`",
    "bash: a, retry: {max_attempts: 1, delay: 5}": "write `delay_ms: ",
    "bash: a, timeout-minutes: 3": "write `timeout: MILLISECONDS`",
    "bash: a, working-directory: b": "write `cd FOLDER` in the script",
    "cwd: b, run: make": "instead of `run`, write `bash: COMMAND`",
    "Bash: make": "instead of `Bash`, write `bash`",
    "approval: {message: a, depends_on: [ask]}": "level with `id`",
    "approval: {message: a, depends-on: [ask]}": "level with `id`",
    f"loop: {{{LOOP}}}, interactive: true": "indent it under `loop`",
    "bash: a, max_attempts: 2": "indent it under `retry`",
}


def with_node(keys):
    return f"nodes: [{{id: ask, approval: {{message: Go}}}}, {{id: it, {keys}}}]"


@pytest.mark.parametrize("keys", ERRORS)
def test_a_node_with_a_slip_never_runs(shop, keys):
    (problem,) = shop.problems(with_node(keys))
    assert (problem.level, problem.node_id) == ("error", "it")
    assert ERRORS[keys] in problem.hint
    with pytest.raises(Invalid, match="has errors"):
        shop.prepare()


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("mutates-checkout: false", "error"),
        ("inputs: {x: {requried: true}}", "error"),
        ("concurrency: deploy", "error"),
        ("timeout: 1000", "error"),
        ("requires: [github]", "warning"),
        ("agent: build", "warning"),
        ("x-defaults: {a: 1}", "warning"),
    ],
)
def test_keys_of_the_workflow(shop, line, level):
    assert [each.level for each in shop.problems(f"{line}\n{with_node('bash: a')}")] == [level]


@pytest.mark.parametrize(
    "keys", ["bash: a, name: Build", "prompt: a, agent: build", "prompt: a, timeout: 5"]
)
def test_other_keys_of_a_node_only_warn(shop, keys):
    assert [each.level for each in shop.problems(with_node(keys))] == ["warning"]


def test_a_key_of_archons_that_does_nothing_here_is_named_as_such(shop):
    (problem,) = shop.problems(f"requires: [github]\n{with_node('bash: a')}")
    assert problem.message == "`requires` is not supported, and is ignored"
