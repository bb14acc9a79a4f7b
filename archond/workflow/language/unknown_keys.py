"""What to say of a key that has no meaning where it stands.

Archon ignores such keys, and its files must stay valid, so most are only warnings. But an author
who writes `depends-on` or `needs` counts on its effect, and without it a deploy would run ahead of
its gate. So a key that is plainly meant as one of ours is an error.
"""

from collections.abc import Collection
from functools import cache

from msgspec import Struct

from archond.config.slips import folded, slip_for
from archond.workflow.language.agent_options import AGENT_KEYS, AGENT_LIMITS
from archond.workflow.language.problems import Level, suggest
from archond.workflow.language.schema import (
    KINDS,
    ApprovalGate,
    Cancel,
    Child,
    Code,
    FanOut,
    GroupRounds,
    Include,
    LoopGroup,
    Node,
    PromptRounds,
    Retry,
    Rework,
    Wait,
    WaitCondition,
    Workflow,
)

_NOT_SUPPORTED = {
    *("agent", "persist_session", "persist_sessions"),
    *("pi", "plugins", "requires", "tools"),
}
"""Keys that Archon's files have, and that do nothing here."""
_CONFINING = {"sandbox", "container", "budget"}
_NOT_FOR_KINDS: dict[str, tuple[tuple[type[Node], ...], str]] = {
    "retry": ((LoopGroup, Child, Wait), "put it on a bash, script, prompt, command or loop node"),
    "fan_out": ((Node,), "put it on a workflow or include node"),
    "isolation": ((Node,), "put it on a workflow node"),
    "input": ((Include,), "give the block its values through `with`"),
}
_SECTIONS: dict[str, type[Struct]] = {
    "approval": ApprovalGate,
    "wait": WaitCondition,
    "loop": PromptRounds,
    "loop_group": GroupRounds,
    "retry": Retry,
    "fan_out": FanOut,
    "on_reject": Rework,
}
"""The mappings inside a node, between which a wrong indent moves a key."""
_NODE_CONTROLS = {"depends_on", "when", "trigger_rule", "timeout", "retry"}

_OTHER_TOOLS_WORDS = [
    ("depends_on", "depends_on: [node]", "needs after depends dependencies deps requires upstream"),
    ("depends_on", "depends_on: [node]", "run_after wait_for"),
    ("when", "when: $node.output == 'yes'", "if unless condition only_if run_if skip_if"),
    ("retry", "retry: {max_attempts: 2}", "retries max_retries attempts tries retry_delay"),
    ("timeout", "timeout: MILLISECONDS", "timeout_ms timeout_sec timeout_seconds timeout_minutes"),
    ("timeout", "timeout: MILLISECONDS", "time_limit deadline"),
    ("trigger_rule", "trigger_rule: all_done", "always"),
    ("bash", "bash: COMMAND", "run sh shell cmd cmds commands exec"),
    ("bash", "cd FOLDER", "cwd dir chdir workdir working_dir working_directory"),
    ("bash", "COMMAND || true", "continue_on_error allow_failure ignore_error ignore_errors"),
    ("with", "with: {name: value}", "env environment vars params parameters"),
    ("fan_out", "fan_out: {items: [a, b]}", "matrix for_each with_items"),
    ("include", "include: WORKFLOW", "uses"),
    ("nodes", "nodes: [...]", "jobs tasks steps stages"),
    ("inputs", "inputs: {name: {}}", "params parameters"),
    ("resource", "resource: NAME", "concurrency lock"),
    ("max_attempts", "max_attempts: 2", "attempts retries max_retries tries limit count"),
    ("delay_ms", "delay_ms: MILLISECONDS", "delay backoff"),
    ("max_parallel", "max_parallel: 2", "parallel parallelism concurrency"),
]
"""Where our key is known, these words mean it: the key, what to write, and the words."""


def judge(kind: type[Struct], key: str, known: Collection[str]) -> tuple[Level, str, str]:
    """The level, message and fix for `key` in a mapping that is read as `kind`."""
    is_node = issubclass(kind, Node)
    wrong_kinds, fix = _NOT_FOR_KINDS.get(key, ((), ""))
    if issubclass(kind, wrong_kinds):
        return "error", f"this kind of node can't have `{key}`", fix
    limits = _CONFINING if issubclass(kind, Code | Cancel | Wait) else _CONFINING | AGENT_LIMITS
    if slip_for(key, limits.difference(known)):
        return "refusal", f"`{key}` can't be honoured here", "remove or move it"
    if move := _where_it_belongs(kind, key, known):
        return "error", f"`{key}` is in the wrong place", move
    if instead := _our_word_for(key, known):
        return "error", f"unknown key `{key}`", instead
    if key in _NOT_SUPPORTED:
        return "warning", f"`{key}` is not supported, and is ignored", "remove it"
    if is_node and key in _node_keys():
        return "warning", f"`{key}` has no effect on this kind of node", "remove it"
    if meant := slip_for(key, known):
        return "error", f"unknown key `{key}`", f"did you mean {meant!r}?"
    level: Level = "error" if kind.__struct_config__.forbid_unknown_fields else "warning"
    return level, f"unknown key `{key}`", suggest(key, known, "remove it")


def meant_kind(keys: Collection[str]) -> str | None:
    """For a node that has no kind: the fix, if one of its keys was meant to give it one."""
    for key in keys:
        meant = slip_for(key, KINDS)
        if fix := f"write `{meant}`" if meant else _our_word_for(key, KINDS, only_kinds=True):
            return f"instead of `{key}`, {fix}"
    return None


def _where_it_belongs(kind: type[Struct], key: str, known: Collection[str]) -> str | None:
    if kind is Workflow:
        return "put it on a node" if slip_for(key, _NODE_CONTROLS) else None
    if issubclass(kind, Node):
        for name, section in _SECTIONS.items():
            if name in known and key in section.__struct_encode_fields__:
                return None if key in _node_keys() else f"indent it under `{name}`"
    elif kind in _SECTIONS.values():
        is_for_node = key in _node_keys() - {"description", *KINDS} or slip_for(key, _NODE_CONTROLS)
        if is_for_node and not slip_for(key, known):
            return "put it on the node, level with `id`"
    return None


def _our_word_for(key: str, known: Collection[str], *, only_kinds: bool = False) -> str | None:
    for ours, example, words in _OTHER_TOOLS_WORDS:
        is_wanted = ours in known and (example.startswith(ours) or not only_kinds)
        if is_wanted and folded(key) in map(folded, words.split()):
            return f"write `{example}`" + ("" if example.startswith(ours) else " in the script")
    return None


@cache
def _node_keys() -> frozenset[str]:
    fields = (kind.__struct_encode_fields__ for kind in KINDS.values())
    return AGENT_KEYS.union(*fields) - {"options"}
