"""The shape of the workflow that a run was started from."""

from archond.journal import requests, runs
from archond.journal.transaction import Transaction
from archond.model.base import View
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

    def look(tx: Transaction) -> Graph:
        plan = runs.get(tx, request.id).plan
        workflow = thaw(requests.snapshot(tx, plan.snapshot)).workflows[plan.workflow_name].workflow
        return Graph(
            workflow.description.strip(),
            [
                [GraphNode(node.id, node.kind, node.depends_on) for node in layer]
                for layer in layers(workflow.nodes)
            ],
        )

    return await context.runtime.read(look)
