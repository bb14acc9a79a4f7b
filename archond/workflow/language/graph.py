"""The order in which nodes run, and whether they do."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from archond.workflow.language.schema import Node, TriggerRule

N = TypeVar("N", bound=Node)

RULES: dict[TriggerRule, Callable[[set[str]], bool]] = {
    "all_success": lambda states: states == {"completed"},
    "one_success": lambda states: "completed" in states,
    "none_failed_min_one_success": lambda states: states - {"skipped"} == {"completed"},
    "all_done": lambda states: True,
}
"""Whether a node runs, given the states that its dependencies ended in."""


def layers(nodes: Sequence[N]) -> list[list[N]]:
    """Each node in the first layer after all of its dependencies, in file order.

    Nodes on a cycle, or behind one, are left out. Unknown dependencies are ignored.
    """
    index = {node.id: at for at, node in enumerate(nodes)}
    dependants: list[list[int]] = [[] for _ in nodes]
    waiting = [0] * len(nodes)
    for at, node in enumerate(nodes):
        for dependency in node.depends_on:
            if dependency in index:
                dependants[index[dependency]].append(at)
                waiting[at] += 1
    found = []
    ready = [at for at, count in enumerate(waiting) if not count]
    while ready:
        found.append([nodes[at] for at in ready])
        freed = []
        for at in ready:
            for dependant in dependants[at]:
                waiting[dependant] -= 1
                if not waiting[dependant]:
                    freed.append(dependant)
        ready = sorted(freed)
    return found


def sinks(nodes: Sequence[N]) -> list[N]:
    """The nodes that nothing depends on, in file order."""
    needed = {dependency for node in nodes for dependency in node.depends_on}
    return [node for node in nodes if node.id not in needed]
