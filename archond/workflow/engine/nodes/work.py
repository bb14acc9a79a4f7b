"""What all nodes that run a program share: `retry` and `output_format`."""

from collections.abc import Awaitable, Callable

import trio

from archond.blocking.waiting import in_thread
from archond.model.base import new_id
from archond.model.step import Attempt, Output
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
    visit: Visit, retry: Retry | None, perform: Callable[[str], Awaitable[Output]]
) -> Output:
    """Commit each attempt before `perform` is given its id. The first may be one taken over."""
    execution, memo = visit.execution, visit.memo
    attempt = memo.attempt or Attempt(new_id(), 0, visit.cost_usd)
    try:
        while True:
            if execution.obstacle and attempt.id not in execution.processes.started:
                raise execution.obstacle
            memo.attempt, visit.cost_usd = attempt, attempt.cost_before
            await visit.commit()
            try:
                if execution.run.plan.container:
                    from archond.workflow.engine.container import alone_in_container

                    async with alone_in_container(visit, attempt.id):
                        return await perform(attempt.id)
                return await perform(attempt.id)
            except Failure as failure:
                is_last = retry is None or attempt.number >= retry.max_attempts
                if retry is None or is_last or failure.kind not in _RETRIED[retry.on_error]:
                    raise
                delay = retry.delay_ms / 1000 * 2**attempt.number
                note = f"{describe(failure)}; trying again in {delay:g} s"
                visit.log("note", note, key=attempt.id)
            with trio.move_on_after(delay):
                await execution.stopping.wait()
            visit.pause_if_stopping()
            attempt, visit.ended_at = Attempt(new_id(), attempt.number + 1, visit.cost_usd), None
    finally:
        # The recorded step keeps it until the node's next record, which has the result.
        memo.attempt = None


async def conform(visit: Visit, output: Output, schema: JsonSchema | None) -> Output:
    """The output as the JSON that its schema asks for."""
    if schema is None:
        return output
    document = await in_thread(lambda: structured.find_json(read_whole(output)))
    if document is None:
        raise Failure(f"the output is not JSON: {output.text[:200]!r}", "schema")
    if why := await in_thread(lambda: structured.mismatch(document, schema)):
        raise Failure(f"the output does not fit output_format: {why}", "schema")
    return await visit.keep(document, structured.declared_fields(schema))
