"""The rules that a workflow must keep, beyond the shape of its keys."""

from archond.errors import Invalid
from archond.model.pointer import KeyPath
from archond.model.values import as_value
from archond.workflow.language import structured
from archond.workflow.language.graph import layers
from archond.workflow.language.inputs import TYPES, check_names, in_its_type, type_of
from archond.workflow.language.problems import Problems, suggest
from archond.workflow.language.reference_checks import check_references
from archond.workflow.language.references import find, whole
from archond.workflow.language.schema import (
    AnyNode,
    Approval,
    Call,
    Child,
    Choice,
    Include,
    JsonSchema,
    Loop,
    LoopGroup,
    Node,
    Rounds,
    Script,
    Wait,
    WaitCondition,
    WithValues,
    Work,
    Workflow,
    parse_time,
    walk,
)


def check_workflow(workflow: Workflow, problems: Problems) -> None:
    _check_graph(workflow.nodes, ("nodes",), set(), problems)
    for place, node in walk(workflow.nodes):
        _check_node(node, place, problems)
    check_references(workflow, problems)
    _check_inputs(workflow, problems)
    _check_result(workflow, problems)
    if workflow.claim and workflow.claim.name.startswith(("provider:", "run:")):
        problems.error(("resource",), "the resource has a reserved prefix", "choose another name")
    if workflow.budget.max_work_units:
        place = ("budget", "max_work_units")
        problems.add("refusal", place, "archond can't count work units", "use max_spend_usd")
    if workflow.deprecated:
        problems.warn(("deprecated",), "the workflow is deprecated", workflow.deprecated.message)


def _check_graph(nodes: list[AnyNode], place: KeyPath, outer: set[str], problems: Problems) -> None:
    ids, seen = {node.id for node in nodes}, set()
    blocks = tuple(f"{node.id}__" for node in nodes if isinstance(node, Include))
    blocks += tuple(f"{node.id}." for node in nodes if isinstance(node, LoopGroup))
    for index, node in enumerate(nodes):
        here = (*place, index)
        if node.id in seen or node.id in outer:
            problems.error((*here, "id"), "another node has this id", "rename one")
        elif node.id.startswith(blocks):
            problems.error(
                (*here, "id"), "an include or a loop group uses ids like this", "rename it"
            )
        seen.add(node.id)
        for at, name in enumerate(node.depends_on):
            if name not in ids:
                hint = suggest(name, ids, "name a node in the same list")
                hint = "let the loop group depend on it" if name in outer else hint
                problems.error((*here, "depends_on", at), f"depends on unknown node {name!r}", hint)
        if isinstance(node, LoopGroup):
            _check_graph(
                node.loop_group.nodes, (*here, "loop_group", "nodes"), outer | ids, problems
            )
        if isinstance(node, Child) and outer:
            problems.error(here, "a loop group can't start a child workflow", "use `include`")
    if len(ids) == len(nodes) and (cycle := _find_cycle(nodes)):
        index = next(at for at, node in enumerate(nodes) if node.id == cycle[0])
        problem = f"the dependencies form a cycle: {' → '.join(cycle)}"
        problems.error((*place, index, "depends_on"), problem, "remove one, or use a loop_group")


def _find_cycle(nodes: list[AnyNode]) -> list[str]:
    placed = {node.id for layer in layers(nodes) for node in layer}
    stuck = {node.id: node for node in nodes if node.id not in placed}
    trail: dict[str, int] = {}
    name = next(iter(stuck), None)
    while name is not None and name not in trail:
        trail[name] = len(trail)
        name = next(other for other in stuck[name].depends_on if other in stuck)
    return [] if name is None else [*list(trail)[trail[name] :], name]


def _check_node(node: Node, place: KeyPath, problems: Problems) -> None:
    own = (*place, node.kind)
    if isinstance(node, WithValues) and node.with_:
        _check_bindings(node, (*place, "with"), problems)
    schema = node.output_format if isinstance(node, Work) else None
    if schema is not None and (fault := structured.fault_in(schema)):
        problems.error((*place, "output_format"), f"not a JSON Schema: {fault}", "correct it")
    if isinstance(node, Call):
        _check_call(node, place, problems)
    match node:
        case Script(runtime="bun", deps=[_, *_]):
            problems.warn(
                (*place, "deps"), "`deps` is only for uv", "bun installs what is imported"
            )
        case Loop(loop=loop):
            _check_rounds(loop, loop.until_field, own, problems)
            if (loop.prompt is None) == (loop.command is None):
                problems.error(
                    own, "a loop needs one of `prompt` and `command`", "give exactly one"
                )
            if loop.until_field:
                _check_flag(loop.until_field, node.output_format, (*own, "until_field"), problems)
        case LoopGroup():
            _check_rounds(node.loop_group, None, own, problems)
        case Approval(approval=gate) if gate.decisions:
            _check_choices(gate.decisions, (*own, "decisions"), problems)
            if gate.on_reject:
                hint = "act on the decision with `when` in a later node"
                problems.error((*own, "on_reject"), "`decisions` excludes `on_reject`", hint)
        case Wait():
            _check_wait(node.wait, own, problems)
            if node.always_run:
                problems.error((*place, "always_run"), "a wait can't always run", "remove it")


def _check_bindings(node: WithValues, place: KeyPath, problems: Problems) -> None:
    try:
        check_names(node.with_)
    except Invalid as error:
        problems.error(place, error.message, error.hint)
    for name, value in node.with_.items():
        if isinstance(value, dict) and (isinstance(node, Work) or "from" in value):
            source = whole(str(value.get("from")))
            if not source or source.kind != "node" or value.keys() - {"from", "if_skipped"}:
                hint = "write {from: $a.output.x, if_skipped: 0}"
                problems.error((*place, name), f"the mapping for {name!r} is not a binding", hint)


def _check_call(node: Call, place: KeyPath, problems: Problems) -> None:
    if isinstance(node, Child) and node.input is not None and node.with_:
        problems.error((*place, "input"), "`input` excludes `with`", "keep one")
    if node.fan_out is None:
        return
    if node.fan_out.as_ in node.with_:
        problems.error((*place, "fan_out", "as"), "`with` sets this input too", "rename one")
    if node.fan_out.as_ is None and isinstance(node, Include):
        hint = "add `as`, naming the input that takes each item"
        problems.error((*place, "fan_out"), "the block can't see its item", hint)


def _check_rounds(
    rounds: Rounds, until_field: str | None, place: KeyPath, problems: Problems
) -> None:
    if not (rounds.until or rounds.until_bash or until_field or rounds.on_exhausted == "complete"):
        problems.error(place, "nothing ends the loop", "add `until` or `until_bash`")
    if rounds.interactive and not rounds.gate_message:
        problems.error((*place, "interactive"), "the loop has nothing to ask", "add `gate_message`")


def _check_wait(wait: WaitCondition, place: KeyPath, problems: Problems) -> None:
    conditions = wait.duration_ms, wait.until, wait.event, wait.attention
    if sum(condition is not None for condition in conditions) != 1:
        hint = "give exactly one of duration_ms, until, event and attention"
        problems.error(place, "a wait has one condition", hint)
    if (wait.event is None) != (wait.deadline_ms is None):
        problems.error(place, "`event` and `deadline_ms` go together", "give both or neither")
    if wait.until and not find(wait.until):
        try:
            parse_time(wait.until)
        except Invalid as error:
            problems.error((*place, "until"), error.message, error.hint)
    if wait.attention is None and (wait.form != "message" or wait.labels):
        problems.error(place, "only an attention wait has `form` or `labels`", "remove them")
    if (wait.options is None) == (wait.form in ("select", "multi_select")):
        hint = "give both or neither"
        problems.error(place, "`options` goes with the forms select and multi_select", hint)
    if isinstance(wait.options, list):
        _check_choices(wait.options, (*place, "options"), problems)
    elif wait.options and not whole(wait.options):
        hint = "write a list, or one reference such as $plan.output.choices"
        problems.error((*place, "options"), "`options` is neither a list nor a reference", hint)
    for key in wait.labels:
        if "=" in key or key.split() != [key]:
            problems.error(
                (*place, "labels", key), f"{key!r} can't name a label", "drop = and spaces"
            )


def _check_choices(choices: list[Choice], place: KeyPath, problems: Problems) -> None:
    if len({choice.id for choice in choices}) < len(choices):
        problems.error(place, "two choices have one id", "rename one")


def _check_flag(name: str, schema: JsonSchema | None, place: KeyPath, problems: Problems) -> None:
    if structured.required_field(schema, name).get("type") != "boolean":
        hint = f"give the node an output_format that requires {name!r}, with `type: boolean`"
        problems.error(place, f"{name!r} is not a required boolean of the node's output", hint)


def _check_inputs(workflow: Workflow, problems: Problems) -> None:
    try:
        check_names(workflow.inputs or {})
    except Invalid as error:
        problems.error(("inputs",), error.message, error.hint)
    for name, spec in (workflow.inputs or {}).items():
        if spec.required and spec.has_default:
            problems.warn(
                ("inputs", name), f"{name!r} has a default, so it is optional", "keep one"
            )
        if spec.type is not None and type_of(spec) is None:
            hint = f"write one of {', '.join(TYPES)}"
            problems.warn(("inputs", name, "type"), f"the type of {name!r} is not checked", hint)
        try:
            if spec.has_default:
                in_its_type(name, spec, as_value(spec.default))
        except Invalid as error:
            problems.error(("inputs", name, "default"), error.message, error.hint)


def _check_result(workflow: Workflow, problems: Problems) -> None:
    if (result := workflow.result) is None:
        if workflow.outcome_field:
            problems.error(("outcome_field",), "`outcome_field` needs `returns`", "name the node")
        return
    nodes = {node.id: node for node in workflow.nodes}
    if (node := nodes.get(result.node)) is None:
        hint = suggest(result.node, nodes, "name a top-level node")
        problems.error(("returns",), f"`returns` names unknown node {result.node!r}", hint)
    elif result.outcome and not (isinstance(node, Call) and node.fan_out is None):
        schema = getattr(node, "output_format", None)
        if workflow.outcome_field:
            _check_flag(result.outcome, schema, ("outcome_field",), problems)
        elif "enum" not in structured.required_field(schema, result.outcome):
            _check_flag(result.outcome, schema, ("returns", "outcome"), problems)
