"""A workflow's control flow, on the real engine, with stubs in place of programs and people."""

import tempfile
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from archond import clock
from archond.config.home import Home, project_root
from archond.errors import Invalid
from archond.keeper.links import own_keeper
from archond.keeper.processes import Processes
from archond.model.base import new_id
from archond.model.dry_run import DryRun, Rehearsal, Traced
from archond.model.pause import Answer
from archond.model.plan import Plan, Snapshot
from archond.model.run import Ending, Run
from archond.model.step import Output, Step
from archond.model.values import Inputs, as_value
from archond.workflow.engine.context import Value, Visit
from archond.workflow.engine.endings import Paused
from archond.workflow.engine.execute import PERFORMERS, execute_workflow
from archond.workflow.engine.ledger import ClaimedRun
from archond.workflow.engine.nodes.prompt import prompt_of
from archond.workflow.engine.nodes.script import code_of
from archond.workflow.engine.nodes.work import conform
from archond.workflow.engine.resolution import as_prose, fill, resolve
from archond.workflow.language import conditions, inputs
from archond.workflow.language.bash import template
from archond.workflow.language.bundle import Bundle, Linked, freeze, result_format, thaw
from archond.workflow.language.quoting.syntax import edited
from archond.workflow.language.references import find
from archond.workflow.language.schema import (
    AgentNode,
    AnyNode,
    Approval,
    Bash,
    Call,
    Child,
    Code,
    Command,
    Evidence,
    Include,
    Loop,
    LoopGroup,
    Node,
    Prompt,
    Script,
    Wait,
    Work,
    walk,
)
from archond.workflow.language.structured import placeholder
from archond.workflow.preparation import Captured, wants_container


async def dry_run(
    home: Home, captured: Captured, cwd: str, given: Inputs, message: str, rehearsal: Rehearsal
) -> DryRun:
    """Nothing is recorded, and only with `exec_code` does any step's code run, in `cwd`."""
    name, runner = captured.workflow.name, _StubRunner(rehearsal)
    if rehearsal.exec_code and wants_container(
        home, captured.workflow, str(project_root(Path(cwd)))
    ):
        hint = "run it for real, and discard its changes"
        raise Invalid("--exec-code would run its steps outside their container", hint=hint)
    with tempfile.TemporaryDirectory(prefix="archon-dry-run-") as scratch:
        plan = Plan(
            workflow_name=name,
            snapshot=captured.snapshot.digest,
            project=str(project_root(Path(cwd))),
            cwd=cwd,
            working_path=cwd,
            output_root=scratch,
            inputs=inputs.complete(captured.workflow, given, as_value),
            message=message,
        )
        now = clock.now()
        run = Run(
            id=new_id(),
            status="running",
            user_id="dry-run",
            plan=plan,
            home="",
            resource="",
            started_at=now,
            last_activity_at=now,
        )
        snapshot = _without_evidence(captured)
        async with own_keeper() as keeper:
            processes = Processes(keeper, run.execution_name, run.id)
            claimed = ClaimedRun(home, run, snapshot, {}, runner, processes, trio.Event())
            ending = await execute_workflow(claimed, dict.fromkeys(PERFORMERS, runner.perform))
            processes.release()
    unused = [path for path in rehearsal.stubs if path not in runner.stubbed]
    summary = ending.error or ending.result or None
    return DryRun(name, ending.status, runner.trace, runner.missing, unused, summary)


def scaffold(captured: Captured) -> dict[str, object]:
    """A placeholder for each step that can be stubbed, by path."""
    bundle = thaw(captured.snapshot)

    def stubs(linked: Linked, nodes: list[AnyNode], prefix: str) -> dict[str, object]:
        found: dict[str, object] = {}
        for node in nodes:
            path = prefix + node.id
            if isinstance(node, LoopGroup):
                found |= stubs(linked, node.loop_group.nodes, f"{path}.")
            elif isinstance(node, Work | Child) or (isinstance(node, Include) and node.fan_out):
                found[path] = _default_stub(bundle, linked, node)
            elif isinstance(node, Include):
                block = bundle.called(linked, node)
                found |= stubs(block, block.workflow.nodes, f"{path}__")
        return found

    linked = bundle.workflows[captured.workflow.name]
    return stubs(linked, linked.workflow.nodes, "")


class _StubRunner:
    """Both the run's ledger, which keeps a trace, and the performer of all its nodes."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        self.trace: list[Traced] = []
        self.missing: list[str] = []
        self.stubbed: set[str] = set()
        self._rehearsal = rehearsal
        self._texts: dict[str, str | None] = {}

    def note(self, step: Step) -> None:
        if step.state == "running":
            return
        is_stub = step.state == "completed" and step.path in self.stubbed
        reason, text = step.error or step.memo.skip_reason, self._texts.pop(step.path, None)
        state = "stubbed" if is_stub else step.state
        self.trace.append(Traced(step.path, step.kind, state, reason, text, step.output))

    def tell(self, path: str, text: str) -> None:
        """Nobody watches."""

    async def commit(self) -> None:
        await trio.lowlevel.checkpoint()

    async def run_child(self, key: str, child_id: str, plan: Plan) -> tuple[str, Ending]:
        raise AssertionError("a dry run stubs every child")

    async def steps_below(self) -> dict[str, list[Step]]:
        return {}

    async def perform(self, visit: Visit, node: Node) -> Output:
        real, rehearsal = PERFORMERS[type(node)], self._rehearsal
        if node is not visit.node:  # A loop's until_bash.
            return await real(visit, node)
        self._texts[visit.path] = _resolved_text(visit, node)
        if visit.path in rehearsal.stubs:
            return await self._stub(visit, node, rehearsal.stubs[visit.path])
        if isinstance(node, AgentNode | Child) or (
            isinstance(node, Code) and not rehearsal.exec_code
        ):
            if not rehearsal.default_stubs:
                self.missing.append(visit.path)
                raise Invalid("it has no stub", hint="add one, or pass --default-stubs")
            stub = _default_stub(visit.execution.bundle, visit.frame.linked, node)
            return await self._stub(visit, node, stub)
        if isinstance(node, LoopGroup):
            return await real(visit, self._unattended(node))
        if isinstance(node, Approval | Wait):
            try:
                return await real(visit, node)
            except Paused as paused:
                self._answer_for_person(visit, paused)
        return await real(visit, node)

    async def _stub(self, visit: Visit, node: Node, stub: object) -> Output:
        self.stubbed.add(visit.path)
        output = await visit.keep(Value.of(stub).text)
        return await conform(visit, output, node.output_format if isinstance(node, Work) else None)

    def _unattended(self, node: LoopGroup) -> LoopGroup:
        """Stubs say the same in every round, so one is enough unless real code decides."""
        group = replace(node.loop_group, interactive=False)
        if not (self._rehearsal.exec_code and group.until_bash):
            group = replace(group, max_iterations=1, on_exhausted="complete", until_bash=None)
        return replace(node, loop_group=group)

    def _answer_for_person(self, visit: Visit, paused: Paused) -> None:
        pause = paused.pause
        self._texts[visit.path] = pause.message
        if pause.needs_person and self._rehearsal.pause_at_gates:
            raise paused
        offered = [option.id for option in pause.options]
        choices = ["approve"] if "approve" in offered else offered[:1]
        visit.pause_at(replace(pause, answer=Answer(clock.now(), "dry-run", choices)))


def _without_evidence(captured: Captured) -> Snapshot:
    """Stubs write no files, so a dry run can't be held to `evidence_policy`."""
    workflows, name = dict(thaw(captured.snapshot).workflows), captured.workflow.name
    workflow = replace(captured.workflow, evidence_policy=Evidence())
    workflows[name] = replace(workflows[name], workflow=workflow)
    return freeze(workflows, captured.snapshot.files)


def _resolved_text(visit: Visit, node: Node) -> str | None:
    """What the node would be given, for a person to read. It is never executed in this form."""
    if isinstance(node, Prompt | Command | Loop):
        return fill(visit, prompt_of(visit, node))
    if isinstance(node, Bash):
        used = [each.reference for each in template.parse(node.bash, False).expansions]
        values = [(r.start, r.end, as_prose(resolve(visit, r), r.written)) for r in used]
        return edited(node.bash, values)
    return code_of(visit, node) if isinstance(node, Script) else None


def _default_stub(bundle: Bundle, linked: Linked, node: Node) -> object:
    if isinstance(node, Call) and node.fan_out:
        return []
    schema = node.output_format if isinstance(node, Work) else None
    if isinstance(node, Call):
        schema = result_format(bundle.called(linked, node).workflow)
    if schema is None and (fields := _fields_read(linked, node)):
        return dict.fromkeys(fields, placeholder(None))
    return placeholder(schema)


def _fields_read(linked: Linked, node: Node) -> list[str]:
    """The fields of a node's output that anything in its workflow refers to."""
    used = list(find(msgspec.json.encode(linked).decode()))
    for _, other in walk(linked.workflow.nodes):
        if other.when:
            used += [test.reference for tests in conditions.parse(other.when) for test in tests]
    return [each.fields[0] for each in used if each.name == node.id and each.fields]
