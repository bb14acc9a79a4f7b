"""`bash`: a script for `bash -c`, whose references are variables."""

import re

from archond.errors import Invalid
from archond.model.step import Output
from archond.workflow.engine.context import Visit
from archond.workflow.engine.nodes.code import (
    environment_for,
    fits_an_argument,
    private_file,
    run_code,
)
from archond.workflow.engine.resolution import resolve
from archond.workflow.language.quoting.bash import Expansion, parse
from archond.workflow.language.schema import Bash

_INTEGER = re.compile(r"[ \t]*[-+]?[0-9]+[ \t]*")
# `read` takes a file as it is, where $(...) would drop its last newlines.
_LOAD = """LC_ALL=C IFS= read -r -d '' {0} <"${0}_FILE" || :; """


async def perform(visit: Visit, node: Bash) -> Output:
    return await run_code(visit, node, *await visit.with_values(lambda: _command(visit, node)))


def _command(visit: Visit, node: Bash) -> tuple[list[str], dict[str, str]]:
    template = parse(node.bash, inputs_only=visit.frame.linked.is_command)
    values = {expansion.variable: _value(visit, expansion) for expansion in template.expansions}
    environment, long = environment_for(visit, values)
    # On the script's first line, so that bash's line numbers stay the author's.
    code = "".join(map(_LOAD.format, long)) + template.code
    argv = ["bash", "-c", code] if fits_an_argument(code) else ["bash", private_file(visit, code)]
    return argv, environment


def _value(visit: Visit, expansion: Expansion) -> str:
    text, written = resolve(visit, expansion.reference).text, expansion.reference.written
    if expansion.integer and not _INTEGER.fullmatch(text):
        problem = f"{written} stands where bash evaluates it, but is not an integer: {text[:60]!r}"
        raise Invalid(problem, hint="keep text out of arithmetic, and fill an array with a=(...)")
    if "\0" in text:
        problem = f"{written} holds a NUL byte, which bash can't"
        raise Invalid(problem, hint="encode it, or pass it as a file")
    return text
