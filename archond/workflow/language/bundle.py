"""A workflow with all that it names, as a `Snapshot` holds it: parsed, checked and linked."""

import hashlib
from functools import lru_cache

import msgspec

from archond.model.base import Record
from archond.model.plan import Snapshot
from archond.workflow.language.graph import sinks
from archond.workflow.language.references import RUN_VARIABLES
from archond.workflow.language.schema import Call, Include, JsonSchema, Node, Work, Workflow

_MANIFEST = "bundle.json"


class Linked(Record, frozen=True, omit_defaults=True):
    """One workflow, and what the names in it stand for."""

    workflow: Workflow
    commands: dict[str, str] = {}
    """Each command's prompt."""
    scripts: dict[str, str] = {}
    """Each script's path among the snapshot's files."""
    calls: dict[str, str] = {}
    """The exact name of each workflow that it includes or starts."""
    pack: str | None = None
    is_command: bool = False
    """A binding's `run` is ordinary shell, in which only `$INPUTS.name` is a reference."""


class Bundle(Record, frozen=True):
    workflows: dict[str, Linked]
    mentions: list[str]
    """The run variables that appear anywhere. Those that take work to provide are made if so."""

    def called(self, caller: Linked, node: Call) -> Linked:
        return self.workflows[caller.calls[node.target]]

    def always_runs(self, owner: Linked, node: Node) -> bool:
        """An included block is entered again for the sake of any node in it that always runs."""
        if node.always_run or not isinstance(node, Include):
            return node.always_run
        block = self.called(owner, node)
        return any(self.always_runs(block, inner) for inner in block.workflow.nodes)


def freeze(workflows: dict[str, Linked], files: dict[str, bytes]) -> Snapshot:
    texts = [msgspec.json.encode(workflows), *files.values()]
    mentions = [name for name in RUN_VARIABLES if any(name.encode() in text for text in texts)]
    files = files | {_MANIFEST: msgspec.json.encode(Bundle(workflows, mentions))}
    return Snapshot(
        hashlib.sha256(msgspec.msgpack.encode(sorted(files.items()))).hexdigest(), files
    )


def thaw(snapshot: Snapshot) -> Bundle:
    return _decode(snapshot.files[_MANIFEST])


def is_same(one: Snapshot, other: Snapshot) -> bool:
    """By meaning, since another version may have written the same workflow with another digest."""
    no_manifest = {_MANIFEST: b""}
    has_same_files = one.files | no_manifest == other.files | no_manifest
    return has_same_files and thaw(one).workflows == thaw(other).workflows


@lru_cache(maxsize=64)
def _decode(manifest: bytes) -> Bundle:
    return msgspec.json.decode(manifest, type=Bundle)


def result_format(workflow: Workflow) -> JsonSchema | None:
    """The schema of a workflow's result, when only one node can give it and that node has one."""
    named = workflow.result
    givers = [n for n in workflow.nodes if n.id == named.node] if named else sinks(workflow.nodes)
    return givers[0].output_format if len(givers) == 1 and isinstance(givers[0], Work) else None
