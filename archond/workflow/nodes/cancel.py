"""`cancel`: ends the run, with a reason."""

from archond.workflow.context import Visit
from archond.workflow.endings import Halt
from archond.workflow.outputs import Output
from archond.workflow.resolution import fill
from archond.workflow.schema import Cancel


async def perform(visit: Visit, node: Cancel) -> Output:
    reason = await visit.keep(fill(visit, node.cancel).strip())
    raise Halt(reason.text)
