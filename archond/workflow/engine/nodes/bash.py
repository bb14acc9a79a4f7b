"""`bash`: a script for `bash -c`, whose references are variables."""

from functools import partial

from archond.blocking.waiting import in_thread
from archond.errors import Invalid
from archond.model.step import Output
from archond.workflow.engine.context import Value, Visit
from archond.workflow.engine.nodes.code import (
    environment_for,
    fits_an_argument,
    private_file,
    run_code,
)
from archond.workflow.engine.resolution import resolve
from archond.workflow.engine.variables import variables_of
from archond.workflow.language.bash.template import Template, parse
from archond.workflow.language.inputs import variable_for
from archond.workflow.language.references import RUN_VARIABLES, VALUE_VARIABLES, Reference
from archond.workflow.language.schema import Bash

# `read` takes a file as it is, where $(...) would drop its last newlines.
_LOAD = """LC_ALL=C IFS= read -r -d '' {0} <"${0}_FILE" || :; """
_LONG_SCRIPT = 8 * 1024
"""Checking a longer one would hold up the loop."""
_SHOWN = 60


async def perform(visit: Visit, node: Bash) -> Output:
    parsed = partial(parse, node.bash, visit.frame.linked.is_command)
    template = await in_thread(parsed) if len(node.bash) > _LONG_SCRIPT else parsed()
    return await run_code(visit, node, *await visit.with_values(lambda: _command(visit, template)))


def _command(visit: Visit, template: Template) -> tuple[list[str], dict[str, str]]:
    values = {each.variable: _value(visit, each.reference) for each in template.expansions}
    if template.demands and not _runs_values(visit):
        _check(visit, template, values)
    environment, long = environment_for(visit, values)
    # On the script's first line, so that bash's line numbers stay the author's.
    code = "".join(map(_LOAD.format, long)) + template.code
    argv = ["bash", "-c", code] if fits_an_argument(code) else ["bash", private_file(visit, code)]
    return argv, environment


def _value(visit: Visit, reference: Reference) -> str:
    if "\0" in (text := resolve(visit, reference).text):
        problem = f"{reference.written} holds a NUL byte, which bash can't"
        raise Invalid(problem, hint="encode it, or pass it as a file")
    return text


def _runs_values(visit: Visit) -> bool:
    """For `until_bash`, the visit's node is the loop."""
    if visit.frame.linked.is_command:
        return visit.execution.run.controls.runs_values
    return visit.node.runs_values


def _check(visit: Visit, template: Template, referred: dict[str, str]) -> None:
    """Refuse to start with a value that is not plain enough for a place that it can reach."""
    texts = {name: text for name, text in variables_of(visit).items() if name in VALUE_VARIABLES}
    texts |= {name: text for name, text in referred.items() if name not in RUN_VARIABLES}
    values = {name: Value(text) for name, text in texts.items()}
    values |= {variable_for(name): value for name, value in visit.inputs.items()}
    for demand in template.demands:
        for variable in demand.variables_among(values):
            if not demand.place.plainness.allows(text := values[variable].text):
                # Masked before it is cut, or the start of a secret would show.
                shown = (visit.execution.masker.mask_text(text[:4096]) or "")[:_SHOWN]
                problem = demand.problem(template.name_of(variable))
                raise Invalid(f"{problem}, and it is {shown!r}", hint=demand.hint)
