"""What bash and script nodes share: carrying values to a process, and taking its output."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial

from archond.errors import Invalid
from archond.keeper.protocol import Exit
from archond.model.step import Output
from archond.model.values import text_in_pieces
from archond.workflow.engine.context import LongValue, Visit
from archond.workflow.engine.endings import Failure, Skipped
from archond.workflow.engine.nodes.work import conform, with_retries
from archond.workflow.engine.outputs import MAX_INLINE_BYTES, SPOOLED_BYTES, keep_printed
from archond.workflow.engine.variables import variables_of
from archond.workflow.language.inputs import variable_for
from archond.workflow.language.schema import Code

MAX_ARGUMENT_BYTES = 128 * 1024 - 1
"""Linux's limit on one argument, or one variable with its name."""
_MAX_VALUES_BYTES = min(os.sysconf("SC_ARG_MAX") // 2, 2**20)
_PIECE_LENGTH = 64 * 1024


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
    inputs = {
        variable_for(name): value if isinstance(value, LongValue) else value.text
        for name, value in visit.inputs.items()
    }
    variables = variables_of(visit)
    if visit.frame.linked.is_command:
        # A script written for cron means its own $LOG_DIR, and may well delete what is there.
        ours = variables.keys() - environment.keys() - {"LOG_DIR"}
        variables = {name: variables[name] for name in ours}
    values: dict[str, str | LongValue] = {**variables, **inputs, **extra}
    room, long = _MAX_VALUES_BYTES, []
    for name, text in values.items():
        if isinstance(text, str) and len(text) <= MAX_ARGUMENT_BYTES:
            size = len(name) + 1 + len(text if text.isascii() else _as_bytes(text))
            if size <= min(room, MAX_ARGUMENT_BYTES) and "\0" not in text:
                room -= size
                environment[name] = _for_process(text)
                continue
        if f"{name}_FILE" in values:
            raise Invalid(f"${name} needs ${name}_FILE, which is another input", hint="rename it")
        environment.pop(name, None)
        environment[f"{name}_FILE"] = private_file(visit, text)
        if not any("\0" in piece for piece in _pieces(text)):
            long.append(name)
    return environment, long


def private_file(visit: Visit, text: str | LongValue) -> str:
    """A file that lasts until the step ends. A daemon that takes over comes to the same name."""
    folder, digest = visit.execution.files, hashlib.sha256(visit.path.encode())
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    staged = folder / f"{digest.hexdigest()[:32]}.new"
    with staged.open("wb") as file:
        for piece in map(_as_bytes, _pieces(text)):
            digest.update(piece)
            file.write(piece)
    path = folder / digest.hexdigest()[:32]
    visit.cleanup.callback(path.unlink, missing_ok=True)
    return str(staged.replace(path))


def _pieces(text: str | LongValue) -> Iterable[str]:
    if isinstance(text, LongValue):
        return text_in_pieces(text.raw)
    return (text[at : at + _PIECE_LENGTH] for at in range(0, len(text), _PIECE_LENGTH))


def fits_an_argument(code: str) -> bool:
    return len(code.encode()) <= MAX_ARGUMENT_BYTES


async def run_code(
    visit: Visit, node: Code, argv: list[str], environment: dict[str, str], stdin: bytes = b""
) -> Output:
    execution = visit.execution
    run: Callable[..., Awaitable[Exit]] = execution.processes.run
    if execution.run.plan.container:
        from archond.workflow.engine.container import run_inside

        run = partial(run_inside, visit)

    async def attempt(attempt_id: str) -> Output:
        spool = execution.files / f"{attempt_id}.spool"
        ended = await run(
            [*map(_for_process, argv)],
            cwd=execution.run.plan.working_path,
            env=environment,
            attempt=attempt_id,
            stdin=stdin,
            timeout=node.timeout and node.timeout / 1000,
            keep=MAX_INLINE_BYTES,
            spool=spool,
            spool_limit=SPOOLED_BYTES,
            logged_as=visit.path,
            leaves_background=visit.frame.linked.is_command,
        )
        if attempt_id in execution.processes.started:
            visit.ended_at = ended.ended_at
        if ended.timed_out:
            raise Failure(
                ended.with_last_words(f"timed out after {node.timeout:.0f} ms"), "transient"
            )
        if ended.code != 0:
            raise Failure(f"{argv[0]} {ended.reason}")
        output = await keep_printed(ended, spool, execution.masker)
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
