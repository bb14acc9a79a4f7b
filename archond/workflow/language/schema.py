"""What a workflow file may say. Field names are the YAML keys, and durations are milliseconds."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from msgspec import UNSET, Meta, field

from archond import clock
from archond.errors import Invalid
from archond.model.base import Name, Record
from archond.model.binding import Capacity
from archond.model.container import WriteBackMode
from archond.model.pause import Form
from archond.model.pointer import KeyPath
from archond.workflow.language.agent_options import AgentOptions

MAX_WAIT_MS = 1000 * 365 * 24 * 3600 * 1000

# A description is shown as the fix when a value does not fit.
Text = Annotated[str, Meta(pattern=r"\S", description="write some text, in quotes if need be")]
NodeId = Annotated[
    str,
    Meta(
        pattern=r"^(?!INPUTS\Z|LOOP_PREV\Z)[^\x00-\x1f\x7f/\[\]#]{1,128}\Z",
        description="use up to 128 letters, digits, - and _; INPUTS and LOOP_PREV are reserved",
    ),
]
Slug = Annotated[
    str, Meta(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*\Z", description="write it like needs-work")
]
Milliseconds = Annotated[
    float, Meta(gt=0, le=MAX_WAIT_MS, description="write a number of milliseconds, unquoted")
]
Count = Annotated[int, Meta(ge=1, description="write a whole number from 1 up")]
JsonSchema = dict[str, Any]
TriggerRule = Literal["all_success", "one_success", "none_failed_min_one_success", "all_done"]


class Section(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A mapping in a workflow file."""


class Retry(Section, frozen=True, kw_only=True):
    max_attempts: Annotated[int, Meta(ge=1, le=5, description="write 1 to 5 extra tries")]
    delay_ms: Annotated[float, Meta(ge=1000, le=60_000, description="write 1000 to 60000")] = 3000
    on_error: Literal["transient", "schema_unmet", "all"] = "transient"
    """On a bash or script node that does not give it, parsing makes it `all`."""


class Choice(Section, frozen=True, kw_only=True):
    id: Slug
    label: Text | None = None


Choices = Annotated[list[Choice], Meta(min_length=1, description="list at least one {id, label}")]


class Rework(Section, frozen=True, kw_only=True):
    prompt: Text
    max_attempts: Annotated[int, Meta(ge=1, le=10, description="write 1 to 10")] = 3


class ApprovalGate(Section, frozen=True, kw_only=True):
    message: Text
    decisions: Choices | None = None
    capture_response: bool = False
    on_reject: Rework | None = None


class WaitCondition(Section, frozen=True, kw_only=True, forbid_unknown_fields=True):
    duration_ms: Milliseconds | None = None
    until: Text | None = None
    event: Text | None = None
    deadline_ms: Milliseconds | None = None
    attention: Text | None = None
    form: Form = "message"
    options: Choices | Text | None = None
    labels: dict[str, str] = {}


class Rounds(Section, frozen=True, kw_only=True):
    max_iterations: Count
    until: Text | None = None
    until_bash: Text | None = None
    on_exhausted: Literal["fail", "complete"] = "fail"
    fresh_context: bool = False
    interactive: bool = False
    gate_message: Text | None = None
    signal_completes: bool = False


class PromptRounds(Rounds, frozen=True, kw_only=True):
    prompt: Text | None = None
    command: Text | None = None
    until_field: Text | None = None


class GroupRounds(Rounds, frozen=True, kw_only=True):
    nodes: list["AnyNode"]


class FanOut(Section, frozen=True, kw_only=True):
    items: Text | list[Any]
    as_: Text | None = field(default=None, name="as")
    max_parallel: Count | Literal["all"] = 5
    join: Literal["all_done", "all_success"] = "all_done"


class Fork(Section, frozen=True, kw_only=True):
    resume: Text


class Node(Section, frozen=True, kw_only=True, tag_field="kind", tag="unreadable"):
    """What all kinds share. By itself, it holds the place of a node that has errors."""

    id: NodeId
    description: str = ""
    depends_on: list[str] = []
    when: Text | None = None
    trigger_rule: TriggerRule = "all_success"
    always_run: bool = False
    output_type: Text | None = None
    mutates_checkout: bool = True
    runs_values: bool = False
    """Its `bash` or `until_bash` may run a value as code, so none is checked."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class WithValues(Node, frozen=True, kw_only=True):
    with_: dict[str, Any] = field(default={}, name="with")


class Work(WithValues, frozen=True, kw_only=True):
    """A node that runs a program and takes its answer as the output."""

    output_format: JsonSchema | None = None
    retry: Retry | None = None


class Code(Work, frozen=True, kw_only=True):
    timeout: Milliseconds | None = None
    on_timeout: Literal["fail", "skip"] = "fail"


class Bash(Code, frozen=True, kw_only=True, tag="bash"):
    bash: Text


class Script(Code, frozen=True, kw_only=True, tag="script"):
    script: Text
    runtime: Literal["bun", "uv"]
    deps: list[Text] = []

    @property
    def name(self) -> str | None:
        """The script file that it names, or None when the code is inline."""
        text = self.script.strip()
        return None if re.search(r"""[\s"'`|;(){}&<>$]""", text) else text


class AgentNode(Work, frozen=True, kw_only=True):
    options: AgentOptions = AgentOptions()
    """Gathered from the node's own keys, here and wherever else this field appears."""
    context: Literal["fresh", "shared", "same"] | Fork | None = None


class Prompt(AgentNode, frozen=True, kw_only=True, tag="prompt"):
    prompt: Text


class Command(AgentNode, frozen=True, kw_only=True, tag="command"):
    command: Text


class Loop(AgentNode, frozen=True, kw_only=True, tag="loop"):
    loop: PromptRounds


class LoopGroup(Node, frozen=True, kw_only=True, tag="loop_group"):
    loop_group: GroupRounds
    options: AgentOptions = AgentOptions()


class Approval(Node, frozen=True, kw_only=True, tag="approval"):
    approval: ApprovalGate
    options: AgentOptions = AgentOptions()


class Wait(Node, frozen=True, kw_only=True, tag="wait"):
    wait: WaitCondition


class Cancel(Node, frozen=True, kw_only=True, tag="cancel"):
    cancel: Text


class Call(WithValues, frozen=True, kw_only=True):
    """A node that runs another workflow."""

    fan_out: FanOut | None = None

    @property
    def target(self) -> str:
        return str(getattr(self, self.kind))


class Include(Call, frozen=True, kw_only=True, tag="include"):
    include: Text


class Child(Call, frozen=True, kw_only=True, tag="workflow"):
    workflow: Text
    input: str | None = None
    isolation: Literal["inherit", "worktree"] = "inherit"


AnyNode = (
    Bash | Script | Prompt | Command | Loop | LoopGroup | Approval | Wait | Cancel | Include | Child
)
KINDS: dict[str, type[Node]] = {kind.__struct_config__.tag: kind for kind in get_args(AnyNode)}
"""By the key that gives a node its kind."""


class Input(Section, frozen=True, kw_only=True):
    type: Any = None
    """One of `inputs.TYPES`. Archon takes anything here, so another is only warned of."""
    required: bool = False
    default: Any = UNSET
    description: str = ""

    @property
    def has_default(self) -> bool:
        return self.default is not UNSET


class Returns(Section, frozen=True, kw_only=True):
    node: Text
    outcome: Text | None = None


class Resource(Section, frozen=True, kw_only=True):
    name: Name
    capacity: Capacity = 1


class Switch(Section, frozen=True, kw_only=True):
    enabled: bool | None = None


class ContainerPolicy(Section, frozen=True, kw_only=True, forbid_unknown_fields=True):
    enabled: bool | None = None
    write_back: WriteBackMode = "approve"


class Evidence(Section, frozen=True, kw_only=True):
    required: bool = False


class Budget(Section, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_spend_usd: Annotated[float, Meta(gt=0, description="write dollars, such as 2.5")] | None = (
        None
    )
    max_work_units: Count | None = None


class Deprecation(Section, frozen=True, kw_only=True):
    message: Text


class Workflow(Section, frozen=True, kw_only=True):
    name: Name
    description: Text
    nodes: list[AnyNode]
    options: AgentOptions = AgentOptions()
    inputs: dict[str, Input] | None = None
    returns: Text | Returns | None = None
    outcome_field: Text | None = None
    worktree: Switch = Switch()
    container: ContainerPolicy = ContainerPolicy()
    mutates_checkout: bool = True
    resource: Name | Resource | None = None
    budget: Budget = Budget()
    evidence_policy: Evidence = Evidence()
    tags: list[str] = []
    interactive: bool = False
    deprecated: Deprecation | None = None

    @property
    def result(self) -> Returns | None:
        """`returns` and `outcome_field`, however they were written."""
        if isinstance(self.returns, str):
            return Returns(node=self.returns, outcome=self.outcome_field)
        if self.returns is None:
            return None
        return Returns(node=self.returns.node, outcome=self.returns.outcome or self.outcome_field)

    @property
    def claim(self) -> Resource | None:
        return Resource(name=self.resource) if isinstance(self.resource, str) else self.resource


def walk(nodes: list[AnyNode], place: KeyPath = ("nodes",)) -> Iterator[tuple[KeyPath, AnyNode]]:
    """Every node with its place, those in loop groups too."""
    for index, node in enumerate(nodes):
        yield (*place, index), node
        if isinstance(node, LoopGroup):
            yield from walk(node.loop_group.nodes, (*place, index, "loop_group", "nodes"))


def parse_time(text: str) -> clock.Timestamp:
    """A time that a wait names."""
    try:
        moment = datetime.fromisoformat(text.strip())
        if moment.tzinfo is not None:
            return clock.stamp(moment.timestamp())
    except (ValueError, OverflowError):
        pass
    raise Invalid(f"{text[:60]!r} is not a time with a zone", hint="write 2027-01-31T09:00:00Z")
