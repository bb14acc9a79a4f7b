"""The shape of the workflow that a run was started from."""

from archond.journal import requests, runs
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.plan import Snapshot
from archond.model.run import Run
from archond.operations.base import ById, Context, operation


class GraphNode(View, frozen=True):
    id: str
    kind: str
    depends_on: list[str]


class Graph(View, frozen=True):
    description: str
    layers: list[list[GraphNode]]
    """Each node is in the first layer after all that it depends on."""


@operation("run.graph", "read")
async def run_graph(context: Context, request: ById) -> Graph:
    """A run's nodes and their dependencies, as frozen when it was prepared."""
    from archond.workflow.language.bundle import thaw
    from archond.workflow.language.graph import layers

    def look(tx: Transaction) -> tuple[Run, Snapshot]:
        run = runs.get(tx, request.id)
        return run, requests.snapshot(tx, run.plan.snapshot)

    run, snapshot = await context.runtime.read(look)
    workflow = thaw(snapshot).workflows[run.plan.workflow_name].workflow
    description = workflow.description.strip()  # For a binding's `run`, that is the command.
    if not context.caller.may_see_secrets:
        from archond.operations.runs.masked_inputs import mask_for

        description = (await mask_for(context, run.plan, run.user_id))(description)
    return Graph(
        description,
        [
            [GraphNode(node.id, node.kind, node.depends_on) for node in layer]
            for layer in layers(workflow.nodes)
        ],
    )
