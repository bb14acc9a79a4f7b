"""What bash and script nodes share: carrying values to a process, and taking its output."""

import os
from collections.abc import Mapping
from functools import partial

from archond.errors import Invalid
from archond.model.base import new_id
from archond.model.step import Output
from archond.workflow.engine.context import Visit
from archond.workflow.engine.endings import Failure, Skipped
from archond.workflow.engine.nodes.work import conform, with_retries
from archond.workflow.engine.outputs import Spool
from archond.workflow.engine.variables import variables_of
from archond.workflow.language.inputs import variable_for
from archond.workflow.language.schema import Code

MAX_ARGUMENT_BYTES = 128 * 1024 - 1
"""Linux's limit on one argument, or one variable with its name."""
_MAX_VALUES_BYTES = min(os.sysconf("SC_ARG_MAX") // 2, 2**20)


def environment_for(
    visit: Visit, extra: Mapping[str, str] = {}
) -> tuple[dict[str, str], list[str]]:
    """The step's environment, and the names of the values that were too long for it.

    A value that the environment can't hold is in the file that `<NAME>_FILE` names.
    """
    environment = dict(visit.execution.environment)
    for name in visit.frame.linked.workflow.inputs or {}:
        # A step that runs `archon` must not lend its own inputs to a run that omits them.
        environment.pop(variable_for(name), None)
        environment.pop(f"{variable_for(name)}_FILE", None)
    inputs = {variable_for(name): value.text for name, value in visit.inputs.items()}
    variables = variables_of(visit)
    if visit.frame.linked.is_command:
        # A script written for cron means its own $LOG_DIR, and may well delete what is there.
        ours = variables.keys() - environment.keys() - {"LOG_DIR"}
        variables = {name: variables[name] for name in ours}
    values = {**variables, **inputs, **extra}
    room, long = _MAX_VALUES_BYTES, []
    for name, text in values.items():
        size = len(name) + 1 + len(text if text.isascii() else _as_bytes(text))
        if size <= min(room, MAX_ARGUMENT_BYTES) and "\0" not in text:
            room -= size
            environment[name] = _for_process(text)
            continue
        if f"{name}_FILE" in values:
            raise Invalid(f"${name} needs ${name}_FILE, which is another input", hint="rename it")
        environment.pop(name, None)
        environment[f"{name}_FILE"] = private_file(visit, text)
        if "\0" not in text:
            long.append(name)
    return environment, long


def private_file(visit: Visit, text: str) -> str:
    """A file that lasts until the step ends."""
    visit.execution.files.mkdir(mode=0o700, exist_ok=True)
    path = visit.execution.files / new_id()
    visit.cleanup.callback(path.unlink, missing_ok=True)
    path.write_bytes(_as_bytes(text))
    return str(path)


def fits_an_argument(code: str) -> bool:
    return len(code.encode()) <= MAX_ARGUMENT_BYTES


async def run_code(
    visit: Visit, node: Code, argv: list[str], environment: dict[str, str], stdin: bytes = b""
) -> Output:
    async def attempt() -> Output:
        await visit.commit()
        with Spool(visit.execution.files) as spool:

            def on_stdout(chunk: bytes) -> None:
                spool.write(chunk)
                visit.log.stream("stdout", chunk)

            ended = await visit.execution.processes.run(
                [*map(_for_process, argv)],
                cwd=visit.execution.run.plan.working_path,
                env=environment,
                stdin=stdin,
                timeout=node.timeout and node.timeout / 1000,
                on_stdout=on_stdout,
                on_stderr=partial(visit.log.stream, "stderr"),
                keep=0,
            )
            if ended.timed_out:
                raise Failure(f"timed out after {node.timeout:.0f} ms", "transient")
            if ended.code != 0:
                raise Failure(f"{argv[0]} {ended.reason}")
            output = await spool.finish(drop_newline=True)
        return await conform(visit, output, node.output_format)

    try:
        return await with_retries(visit, node.retry, attempt)
    except Failure as failure:
        if failure.kind == "transient" and node.on_timeout == "skip":
            visit.memo.timed_out = True
            raise Skipped(failure.message) from failure
        raise


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _for_process(text: str) -> str:
    """The string that reaches a process as this text in UTF-8, whatever our own locale is."""
    return text if text.isascii() else os.fsdecode(_as_bytes(text))
