"""A child run's inputs are shown to every reader, and may come from an output with a secret.

Its plan then has them masked, and names the file among its parent's that has them exactly.
"""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from archond.blocking.waiting import in_thread
from archond.model.plan import Plan
from archond.model.run import Run
from archond.model.step import Output
from archond.model.values import Inputs, masked_inputs
from archond.workflow.engine.context import Execution
from archond.workflow.engine.outputs import keep_in_file, read_whole


async def without_secrets(parent: Execution, plan: Plan) -> Plan:
    if not parent.masker.secrets:
        return replace(plan, exact_inputs=None)
    mask = parent.masker.mask_text
    inputs, message = masked_inputs(plan.inputs, mask), mask(plan.message)
    if (inputs, message) == (plan.inputs, plan.message):
        return replace(plan, exact_inputs=None)
    file = await keep_in_file(msgspec.json.encode((plan.inputs, plan.message)), parent.files)
    return replace(plan, inputs=inputs, message=message, exact_inputs=file.name)


async def with_secrets(run: Run) -> Run:
    if run.plan.exact_inputs is None or run.parent_id is None:
        return run
    file = Path(run.files_path).with_name(run.parent_id) / run.plan.exact_inputs
    text = await in_thread(lambda: read_whole(Output(file=str(file))))
    inputs, message = msgspec.json.decode(text, type=tuple[Inputs, str])
    return replace(run, plan=replace(run.plan, inputs=inputs, message=message))
