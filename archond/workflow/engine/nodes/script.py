"""`script`: TypeScript under bun or Python under uv, inline or from a frozen file."""

from functools import partial

from archond.model.step import Output
from archond.workflow.engine.context import Visit
from archond.workflow.engine.nodes.code import environment_for, fits_an_argument, run_code
from archond.workflow.engine.resolution import resolve
from archond.workflow.engine.variables import frozen_files
from archond.workflow.language.quoting.scripts import render
from archond.workflow.language.references import Reference
from archond.workflow.language.schema import Script
from archond.workflow.language.structured import as_json


async def perform(visit: Visit, node: Script) -> Output:
    if node.runtime == "bun":
        runner = ["bun", "--no-env-file"]
        as_file, as_argument, as_stdin = ["run"], ["-e"], ["run", "-"]
    else:
        runner = ["uv", "run", *(f"--with={dependency}" for dependency in node.deps)]
        as_file, as_argument, as_stdin = [], ["python", "-c"], ["python", "-"]
    environment, _ = await visit.with_values(partial(environment_for, visit))
    if node.name:
        path = frozen_files(visit.execution) / visit.frame.linked.scripts[node.name]
        return await run_code(visit, node, [*runner, *as_file, str(path)], environment)
    code = await visit.with_values(partial(code_of, visit, node))
    if fits_an_argument(code):
        return await run_code(visit, node, [*runner, *as_argument, code], environment)
    return await run_code(visit, node, [*runner, *as_stdin], environment, code.encode())


def code_of(visit: Visit, node: Script) -> str:
    return render(node.script, node.runtime, partial(_value, visit))


def _value(visit: Visit, reference: Reference) -> tuple[str, bool]:
    """A whole output has no type of its own, so it counts as JSON if it reads as JSON."""
    value = resolve(visit, reference)
    text, is_json = value.text, value.is_json
    is_whole_output = reference.kind in ("node", "previous") and not reference.fields
    return text, is_json or (is_whole_output and as_json(text) is not None)
