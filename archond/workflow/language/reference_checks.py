"""Whether each reference in a workflow can be resolved where it stands."""

from collections.abc import Iterator

from msgspec import Struct

from archond.errors import Invalid
from archond.model.pointer import KeyPath
from archond.workflow.language import conditions, structured
from archond.workflow.language.bash import template
from archond.workflow.language.graph import layers
from archond.workflow.language.problems import Problems, suggest
from archond.workflow.language.quoting import scripts
from archond.workflow.language.references import Reference, find
from archond.workflow.language.schema import (
    AgentNode,
    AnyNode,
    Approval,
    Bash,
    Call,
    Cancel,
    Child,
    Fork,
    Loop,
    LoopGroup,
    Node,
    Prompt,
    Script,
    Wait,
    WithValues,
    Work,
    Workflow,
)

Known = dict[str, tuple[Node, float]]
"""The nodes in sight, each with its layer."""


def check_references(workflow: Workflow, problems: Problems) -> None:
    _check_nodes(workflow, workflow.nodes, ("nodes",), {}, problems)


def _check_nodes(
    workflow: Workflow, nodes: list[AnyNode], place: KeyPath, outer: Known, problems: Problems
) -> None:
    layer_of = {node.id: number for number, layer in enumerate(layers(nodes)) for node in layer}
    known = {**outer, **{node.id: (node, layer_of.get(node.id, -1)) for node in nodes}}
    for index, node in enumerate(nodes):
        here, layer = (*place, index), layer_of.get(node.id, float("inf"))
        scope = _Scope(workflow, node, layer, known, problems)
        scope.check_condition((*here, "when"))
        scope.check_context((*here, "context"))
        for keys, text, language in _texts(node):
            scope.check_text(text, language, (*here, *keys))
        if isinstance(node, LoopGroup):
            group = node.loop_group
            around: Known = {
                name: (other, -1 if at < layer else float("inf"))
                for name, (other, at) in known.items()
            }
            _check_nodes(workflow, group.nodes, (*here, "loop_group", "nodes"), around, problems)
            after = around | {inner.id: (inner, -1) for inner in group.nodes}
            scope = _Scope(workflow, node, 0, after, problems)
            scope.check_text(group.until_bash, "bash", (*here, "loop_group", "until_bash"))
            scope.check_text(group.gate_message, "text", (*here, "loop_group", "gate_message"))


def _texts(node: Node) -> Iterator[tuple[KeyPath, object, str]]:
    """Each of a node's values that may hold references, and the language that it is in."""
    match node:
        case Bash():
            yield ("bash",), node.bash, "bash"
        case Script():
            yield ("script",), node.script, node.runtime
        case Prompt():
            yield ("prompt",), node.prompt, "prompt"
        case Cancel():
            yield ("cancel",), node.cancel, "text"
        case Child():
            yield ("input",), node.input, "text"
        case Loop(loop=loop):
            yield ("loop", "prompt"), loop.prompt, "prompt"
            yield ("loop", "until_bash"), loop.until_bash, "bash"
            yield ("loop", "gate_message"), loop.gate_message, "text"
        case Approval(approval=gate):
            yield ("approval", "message"), gate.message, "text"
            yield ("approval", "on_reject"), gate.on_reject and gate.on_reject.prompt, "prompt"
        case Wait():
            for key in ("until", "event", "attention", "options"):
                yield ("wait", key), getattr(node.wait, key), "text"
            for key, label in node.wait.labels.items():
                yield ("wait", "labels", key), label, "text"
    if isinstance(node, WithValues):
        for name, value in node.with_.items():
            yield ("with", name), value.get("from") if isinstance(value, dict) else value, "text"
    if isinstance(node, Call) and node.fan_out:
        yield ("fan_out", "items"), node.fan_out.items, "text"


class _Scope(Struct):
    """One node's view of the others."""

    workflow: Workflow
    node: Node
    layer: float
    known: Known
    problems: Problems

    def check_text(self, text: object, language: str, place: KeyPath) -> None:
        if not isinstance(text, str) or "$" not in text:
            return
        try:
            if language == "bash":
                used = [each.reference for each in template.parse(text, False).expansions]
            elif language in ("bun", "uv"):
                used = [each.reference for each in scripts.parse(text, language)]
            else:
                used = list(find(text))
        except Invalid as error:
            self.problems.error(place, error.message, error.hint)
            return
        for reference in {reference.written: reference for reference in used}.values():
            # A prompt may show a reference as an example, in Markdown's backticks.
            shown = language == "prompt" and _in_backticks(text, reference)
            if not shown or reference.name in self.known:
                self._check(reference, place, in_bash=language == "bash")

    def check_condition(self, place: KeyPath) -> None:
        try:
            alternatives = conditions.parse(self.node.when) if self.node.when else []
        except Invalid as error:
            self.problems.error(place, error.message, error.hint)
            return
        for reference in (test.reference for tests in alternatives for test in tests):
            producer = self._check(reference, place)
            prose = isinstance(producer, AgentNode) and producer.output_format is None
            if not reference.fields and (prose or isinstance(producer, LoopGroup)):
                hint = "compare a field of an output_format, or the output of a bash node"
                self.problems.error(place, f"{reference.written} is free text", hint)

    def check_context(self, place: KeyPath) -> None:
        if isinstance(self.node, AgentNode) and isinstance(self.node.context, Fork):
            name = self.node.context.resume
            giver, layer = self.known.get(name, (None, 0))
            if not isinstance(giver, AgentNode) or layer >= self.layer:
                hint = "name a prompt, command or loop node that this one depends on"
                self.problems.error(place, f"there is no conversation of {name!r} to resume", hint)

    def _check(self, reference: Reference, place: KeyPath, *, in_bash: bool = False) -> Node | None:
        """Report what is wrong with one reference, and give the node that it reads."""
        name, written = reference.name, reference.written
        if reference.kind == "input":
            declared = self.workflow.inputs
            bound = isinstance(self.node, Work) and name in self.node.with_
            if declared is not None and name not in declared and not bound:
                hint = suggest(name, declared, "add it to `inputs`")
                self.problems.warn(place, f"{written} is not declared", hint)
        if reference.kind in ("input", "variable"):
            return None
        if name not in self.known:
            hint = "name a node of this workflow"
            if in_bash and name.isidentifier():
                hint += f", or write ${{{name}}}.output for a shell variable"
            hint = suggest(name, self.known, hint)
            self.problems.error(place, f"{written} refers to an unknown node", hint)
            return None
        producer, layer = self.known[name]
        is_own_reply = producer is self.node and isinstance(producer, Loop)
        if reference.kind == "node" and layer >= self.layer and not is_own_reply:
            self.problems.warn(place, f"{written} is read too early", f"depend on {name!r}")
        fields = structured.declared_fields(getattr(producer, "output_format", None))
        if fields and reference.fields and reference.fields[0] not in fields:
            hint = suggest(reference.fields[0], fields, f"add it to the output_format of {name!r}")
            self.problems.warn(place, f"{written} names an undeclared field, so it will fail", hint)
        return producer


def _in_backticks(text: str, reference: Reference) -> bool:
    before = text[: reference.start]
    return before.count("```") % 2 == 1 or before.rpartition("\n")[2].count("`") % 2 == 1
