"""What all nodes that run a program share: `retry` and `output_format`."""

from collections.abc import Awaitable, Callable

import trio

from archond.model.step import Output
from archond.workflow.engine.context import Visit
from archond.workflow.engine.endings import Failure
from archond.workflow.engine.outputs import read_whole
from archond.workflow.engine.scheduler import describe
from archond.workflow.language import structured
from archond.workflow.language.schema import JsonSchema, Retry

_RETRIED = {
    "transient": {"transient"},
    "schema_unmet": {"transient", "schema"},
    "all": {"transient", "schema", "unknown"},
}


async def with_retries(
    visit: Visit, retry: Retry | None, attempt: Callable[[], Awaitable[Output]]
) -> Output:
    for number in range(retry.max_attempts if retry else 0):
        assert retry is not None
        try:
            return await attempt()
        except Failure as failure:
            if failure.kind not in _RETRIED[retry.on_error]:
                raise
            delay = retry.delay_ms / 1000 * 2**number
            visit.log.say("note", f"{describe(failure)}; trying again in {delay:g} s")
        with trio.move_on_after(delay):
            await visit.execution.stopping.wait()
        visit.pause_if_stopping()
    return await attempt()


async def conform(visit: Visit, output: Output, schema: JsonSchema | None) -> Output:
    """The output as the JSON that its schema asks for."""
    if schema is None:
        return output
    document = structured.find_json(read_whole(output))
    if document is None:
        raise Failure(f"the output is not JSON: {output.text[:200]!r}", "schema")
    if why := await trio.to_thread.run_sync(structured.mismatch, document, schema):
        raise Failure(f"the output does not fit output_format: {why}", "schema")
    return await visit.keep(document, structured.declared_fields(schema))
