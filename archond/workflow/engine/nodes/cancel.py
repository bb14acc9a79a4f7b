"""`cancel`: ends the run, with a reason."""

from archond.model.step import Output
from archond.workflow.engine.context import Visit
from archond.workflow.engine.endings import Halt
from archond.workflow.engine.resolution import fill
from archond.workflow.language.schema import Cancel


async def perform(visit: Visit, node: Cancel) -> Output:
    reason = await visit.keep(fill(visit, node.cancel).strip())
    raise Halt(reason.text)
